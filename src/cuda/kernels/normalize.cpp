// Softmax and normalization. A team reads its row several times, but from the memory only once,
// since the caches hold it meanwhile.

#include <limits>

#include "cuda/kernels/functions.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

template <class T>
void softmaxAs(const KernelStream& stream, SoftmaxKind kind, Lanes lanes, const void* in,
               void* out) {
    const T lowest = -std::numeric_limits<T>::infinity();
    forEachRow(
        stream, lanes.outer * lanes.inner, lanes.inner == 1 ? lanes.length : 1,
        [=] ND_DEVICE(const Team& team, std::int64_t outer) {
            const std::int64_t inner = splitOff(outer, lanes.inner);
            const auto at = [&](std::int64_t i) {
                return (outer * lanes.length + i) * lanes.inner + inner;
            };
            const auto x = [&](std::int64_t i) { return load<T>(in, at(i)); };
            const T top =
                team.fold(lanes.length, lowest, x, [](T a, T b) { return maximum(a, b); });
            const T sum =
                team.sum(lanes.length, [&](std::int64_t i) { return std::exp(x(i) - top); });
            const T last = kind == SoftmaxKind::Log ? std::log(sum) : 1 / sum;
            team.forEach(lanes.length, [&](std::int64_t i) {
                store(out, at(i),
                      kind == SoftmaxKind::Log ? x(i) - top - last : std::exp(x(i) - top) * last);
            });
        });
}

// The sums are in float64, since the squares of a float32 may overflow it.
template <class T>
void normalizeAs(const KernelStream& stream, const NormCall& call) {
    forEachRow(stream, call.rows, call.length, [=] ND_DEVICE(const Team& team, std::int64_t row) {
        const auto x = [&](std::int64_t i) {
            return static_cast<double>(load<T>(call.in.data, row * call.length + i));
        };
        const auto length = static_cast<double>(call.length);
        const double mean = team.sum(call.length, x) / length;
        const double squares =
            team.sum(call.length, [&](std::int64_t i) { return (x(i) - mean) * (x(i) - mean); });
        const double factor = 1 / std::sqrt(squares / length + call.epsilon);
        team.forEach(call.length, [&](std::int64_t i) {
            T y = static_cast<T>((x(i) - mean) * factor);
            y = call.scale != nullptr ? y * load<T>(call.scale, i) : y;
            store(call.out, row * call.length + i,
                  call.shift != nullptr ? y + load<T>(call.shift, i) : y);
        });
    });
}

}  // namespace

// It may write over its input.
void KernelStream::softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const {
    (in.dtype == DType::Float32 ? softmaxAs<float> : softmaxAs<double>)(*this, kind, lanes, in.data,
                                                                        out);
}

void KernelStream::normalize(const NormCall& call) const {
    (call.in.dtype == DType::Float32 ? normalizeAs<float> : normalizeAs<double>)(*this, call);
}

}  // namespace nd::detail::cuda
