#include "device/simulator/libraries.hpp"

#include <cblas.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include <nd/error.hpp>

#include "device/simulator/launch.hpp"

namespace nd::test::simulator {

using namespace detail;
using namespace detail::cuda;

namespace {

void require(bool holds, const char* rule) {
    if (!holds) {
        throw Error{std::string{"a simulated library refused a call: "} + rule};
    }
}

template <class T>
std::span<T> elementsAt(const void* address, std::int64_t count,
                        std::size_t alignment = sizeof(T)) {
    const auto size = static_cast<std::size_t>(count);
    return {reinterpret_cast<T*>(translate(address, size * sizeof(T), alignment)), size};
}

template <class T>
T* matrixOf(const BlasMatrices& x, int number, int rows, int columns) {
    const std::int64_t length = x.transposed ? columns : rows;
    const std::int64_t lines = x.transposed ? rows : columns;
    require(x.leading >= length && x.step >= 0, "a leading dimension or a step is too small");
    return elementsAt<T>(reinterpret_cast<T*>(x.data) + number * x.step,
                         (lines - 1) * x.leading + length)
        .data();
}

template <class T, auto gemm>
void multiplyAs(const Gemm& call) {
    const auto how = [](const BlasMatrices& x) { return x.transposed ? CblasTrans : CblasNoTrans; };
    const std::int64_t each = std::int64_t{call.m} * call.n;
    const std::span<T> c = elementsAt<T>(call.c, call.batch * each);
    const T* const added =
        call.added != nullptr ? elementsAt<T>(call.added, call.batch * each).data() : nullptr;
    const T* const bias = call.bias != nullptr ? elementsAt<T>(call.bias, call.m).data() : nullptr;
    for (std::int64_t i = 0; i < std::ssize(c); ++i) {
        c[i] = (added != nullptr ? added[i] : 0) + (bias != nullptr ? bias[i % call.m] : 0);
    }
    for (int number = 0; number < call.batch; ++number) {
        gemm(CblasColMajor, how(call.a), how(call.b), call.m, call.n, call.k, 1,
             matrixOf<T>(call.a, number, call.m, call.k), call.a.leading,
             matrixOf<T>(call.b, number, call.k, call.n), call.b.leading, 1, &c[number * each],
             call.m);
    }
}

/// The input pixel that a tap of an output pixel reads, or -1.
std::int64_t pixelUnder(const Window& window, std::int64_t output, std::int64_t tap) {
    std::int64_t pixel = 0;
    std::int64_t step = 1;
    for (std::size_t d = Window::rank; d-- > 0;) {
        const WindowAxis& axis = window.axes[d];
        const std::int64_t at =
            output % axis.out * axis.stride + tap % axis.size * axis.dilation - axis.before;
        if (at < 0 || at >= axis.in) {
            return -1;
        }
        pixel += at * step;
        step *= axis.in;
        output /= axis.out;
        tap /= axis.size;
    }
    return pixel;
}

/// An array of (outer, channels, pixels), in either order.
template <class T>
struct Planes {
    Planes(void* data, std::int64_t outer, std::int64_t channels, std::int64_t pixels,
           ChannelOrder order)
        : all(elementsAt<T>(data, outer * channels * pixels, 16)),
          channelStep(order == ChannelOrder::First ? pixels : 1),
          pixelStep(order == ChannelOrder::First ? 1 : channels),
          outerStep(channels * pixels) {}

    T* at(std::int64_t outer, std::int64_t channel, std::int64_t pixel) const {
        return all.data() + outer * outerStep + channel * channelStep + pixel * pixelStep;
    }

    std::span<T> all;
    std::int64_t channelStep;
    std::int64_t pixelStep;
    std::int64_t outerStep;
};

/// By the definition, with the host's BLAS for the loop over a group's inputs.
template <class T, auto dot, auto axpy>
void convolveAs(const ConvolutionCall& call, ChannelOrder order) {
    const FilterShape& shape = call.shape;
    const Window& window = shape.window;
    const Planes<T> in{call.in, call.images, shape.groups * shape.inputs, window.inPixels(), order};
    const Planes<T> weights{call.weights, shape.groups * shape.outputs, shape.inputs, window.taps(),
                            order};
    const Planes<T> out{call.out, call.images, shape.groups * shape.outputs, window.outPixels(),
                        order};
    std::ranges::fill(std::array{out, in, weights}[static_cast<std::size_t>(call.pass)].all, 0);
    for (std::int64_t i = 0; i < window.outPixels() * window.taps(); ++i) {
        const std::int64_t pixel = pixelUnder(window, i / window.taps(), i % window.taps());
        for (std::int64_t k = 0; pixel >= 0 && k < call.images * shape.groups * shape.outputs;
             ++k) {
            const std::int64_t image = k / (shape.groups * shape.outputs);
            const std::int64_t output = k % (shape.groups * shape.outputs);
            T* const x = in.at(image, output / shape.outputs * shape.inputs, pixel);
            T* const w = weights.at(output, 0, i % window.taps());
            T& y = *out.at(image, output, i / window.taps());
            const auto count = static_cast<int>(shape.inputs);
            const auto ofX = static_cast<int>(in.channelStep);
            const auto ofW = static_cast<int>(weights.channelStep);
            if (call.pass == ConvolutionPass::Output) {
                y += dot(count, x, ofX, w, ofW);
            } else if (call.pass == ConvolutionPass::InputGradient) {
                axpy(count, y, w, ofW, x, ofX);
            } else {
                axpy(count, y, x, ofX, w, ofW);
            }
        }
    }
}

}  // namespace

void useWorkArea(const KernelStream& stream, Scratch& scratch) {
    constexpr std::size_t bytes = 10'000;
    submit(stream, [work = takeAligned(scratch, bytes)] {
        std::memset(translate(work, bytes, deviceAlignment), 0xff, bytes);
    });
}

bool takes(const ConvolutionCall& call) {
    return std::ranges::all_of(call.shape.window.axes, [](const WindowAxis& axis) {
        require(axis.out > 0 && axis.wholeWindows() == axis.out, "the output has another size");
        return axis.before == axis.after && (axis.stride == 1 || axis.dilation == 1);
    });
}

void multiply(const Gemm& call) {
    require(std::min({call.batch, call.m, call.n, call.k}) > 0, "a size is zero");
    call.dtype == DType::Float32 ? multiplyAs<float, cblas_sgemm>(call)
                                 : multiplyAs<double, cblas_dgemm>(call);
}

void sort(const PairSort& call) {
    require(call.bits > 0 && call.bits <= 64, "a key cannot have that many bits");
    const std::span keys = elementsAt<std::uint64_t>(call.keys, 2 * call.count);
    const std::span values = elementsAt<std::int64_t>(call.values, 2 * call.count);
    std::vector<std::int64_t> order(static_cast<std::size_t>(call.count));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](std::int64_t i) { return keys[i] << (64 - call.bits); });
    for (std::int64_t i = 0; i < call.count; ++i) {
        keys[call.count + i] = keys[order[i]];
        values[call.count + i] = values[order[i]];
    }
}

void convolve(const ConvolutionCall& call, ChannelOrder order) {
    call.dtype == DType::Float32 ? convolveAs<float, cblas_sdot, cblas_saxpy>(call, order)
                                 : convolveAs<double, cblas_ddot, cblas_daxpy>(call, order);
}

}  // namespace nd::test::simulator
