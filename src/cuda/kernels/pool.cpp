#include <limits>

#include "cuda/kernels/window.hpp"

namespace nd::detail::cuda {
namespace {

/// What the sum of a window is divided by. Beyond the padding, nothing counts.
ND_DEVICE std::int64_t divisorOf(const PoolCall& call, std::int64_t output) {
    const bool padded = call.kind == Pooling::MeanWithPadding;
    std::int64_t product = 1;
    ND_UNROLL
    for (std::size_t d = 1; d <= Window::rank; ++d) {
        const WindowAxis& axis = call.window.axes[Window::rank - d];
        const std::int64_t first = splitOff(output, axis.out) * axis.stride - axis.before;
        std::int64_t count = 0;
        for (std::int64_t tap = 0; tap < axis.size; ++tap) {
            const std::int64_t at = first + tap * axis.dilation;
            count += (padded ? at < axis.in + axis.after : at >= 0 && at < axis.in) ? 1 : 0;
        }
        product *= count;
    }
    return product;
}

template <class T>
void poolForward(const KernelStream& stream, const PoolCall& call) {
    const T lowest = -std::numeric_limits<T>::infinity();
    forEach(
        stream, call.outer * call.window.outPixels() * call.inner, [=] ND_DEVICE(std::int64_t i) {
            std::int64_t outer = i;
            const std::int64_t inner = splitOff(outer, call.inner);
            const std::int64_t output = splitOff(outer, call.window.outPixels());
            T result = call.kind == Pooling::Max ? lowest : 0;
            std::int64_t position = -1;
            forEachInput(call.window, output, [&](std::int64_t /*tap*/, std::int64_t pixel) {
                const T x =
                    load<T>(call.in, (outer * call.window.inPixels() + pixel) * call.inner + inner);
                if (call.kind != Pooling::Max) {
                    result += x;
                } else if (!isNan(result) && (position < 0 || x > result || isNan(x))) {
                    result = x;
                    position = pixel;
                }
            });
            store(call.out, i,
                  call.kind == Pooling::Max ? result
                                            : result / static_cast<T>(divisorOf(call, output)));
            if (call.positions != nullptr) {
                store(call.positions, i, position);
            }
        });
}

template <class T>
void poolBackward(const KernelStream& stream, const PoolCall& call) {
    forEach(stream, call.outer * call.window.inPixels(), [=] ND_DEVICE(std::int64_t i) {
        std::int64_t outer = i;
        const std::int64_t input = splitOff(outer, call.window.inPixels());
        T sum = 0;
        forEachOutput(call.window, input, [&](std::int64_t /*tap*/, std::int64_t pixel) {
            const std::int64_t at = outer * call.window.outPixels() + pixel;
            if (call.kind != Pooling::Max) {
                sum += load<T>(call.out, at) / static_cast<T>(divisorOf(call, pixel));
            } else if (load<std::int64_t>(call.positions, at) == input) {
                sum += load<T>(call.out, at);
            }
        });
        store(call.in, i, sum);
    });
}

}  // namespace

void KernelStream::pool(const PoolCall& call) const {
    if (call.dtype == DType::Float32) {
        (call.backward ? poolBackward<float> : poolForward<float>)(*this, call);
    } else {
        (call.backward ? poolBackward<double> : poolForward<double>)(*this, call);
    }
}

}  // namespace nd::detail::cuda
