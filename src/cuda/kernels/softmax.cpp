#include <limits>

#include "cuda/kernels/functions.hpp"
#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {
namespace {

/// A NaN is left out of the maximum, but then reaches the sum.
template <class T, int width>
void softmaxAs(const KernelStream& stream, SoftmaxKind kind, Lanes lanes, const void* in,
               void* out) {
    using Items = LaneItems<T, width>;
    using Item = typename Items::Item;
    const Items items{lanes};
    const T lowest = -std::numeric_limits<T>::infinity();
    forEachRow(
        stream, items.lanes(), items.teams(), [=] ND_DEVICE(const Team& team, std::int64_t lane) {
            const std::int64_t start = items.startOf(lane);
            const auto row = keepRow<Items::share>(
                team, items.count(), [&](std::int64_t i) { return items.read(in, start, i); });
            const auto larger = [](T a, T b) { return std::fmax(a, b); };
            const T top = row.fold(
                lowest,
                [&](T& most, const Item& x) {
                    ND_UNROLL
                    for (const T value : x.items) {
                        most = larger(most, value);
                    }
                },
                larger);
            // The logarithm counts the maxima apart, so that a loss near 0 has its digits.
            const bool isLog = kind == SoftmaxKind::Log;
            const auto sumOf = [&](bool ofMaxima) {
                return row.fold(T{0}, [&](T& total, const Item& x) {
                    ND_UNROLL
                    for (const T value : x.items) {
                        const bool isApart = isLog && value - top == 0;
                        total += isApart != ofMaxima ? 0 : isApart ? 1 : std::exp(value - top);
                    }
                });
            };
            const T sum = sumOf(false);
            const T last = isLog ? std::log1p(sum + (sumOf(true) - 1)) : 1 / sum;
            row.forEach([&](std::int64_t i, const Item& x) {
                items.write(out, start, i, packOf<width>([&](int k) {
                                const T below = x.items[k] - top;
                                return kind == SoftmaxKind::Log ? below - last
                                                                : std::exp(below) * last;
                            }));
            });
        });
}

template <class T, int width>
void pickedGradientAs(const KernelStream& stream, const SoftmaxGradientCall& call) {
    using Items = LaneItems<T, width>;
    const Items items{{call.rows, call.length, 1}};
    forEachRow(stream, items.lanes(), items.teams(),
               [=] ND_DEVICE(const Team& team, std::int64_t lane) {
                   const std::int64_t start = items.startOf(lane);
                   const auto pick = load<std::int64_t>(call.picks, lane);
                   const T g = load<T>(call.gradient, lane * call.pickStride);
                   const auto row = keepRow<Items::share>(team, items.count(), [&](std::int64_t i) {
                       return items.read(call.result.data, start, i);
                   });
                   row.forEach([&](std::int64_t i, const typename Items::Item& y) {
                       items.write(call.out, start, i, packOf<width>([&](int k) {
                                       return (i * width + k == pick ? g : 0) -
                                              chainProductOf(std::exp(y.items[k]), g);
                                   }));
                   });
               });
}

template <class T, int width>
void softmaxGradientAs(const KernelStream& stream, const SoftmaxGradientCall& call) {
    if (call.picks != nullptr) {
        pickedGradientAs<T, width>(stream, call);
        return;
    }
    using Items = LaneItems<T, width>;
    using Pair = WithGradient<typename Items::Item>;
    const Items items{{call.rows, call.length, 1}};
    const bool isLog = call.kind == SoftmaxKind::Log;
    forEachRow(
        stream, items.lanes(), items.teams(), [=] ND_DEVICE(const Team& team, std::int64_t lane) {
            const std::int64_t start = items.startOf(lane);
            const auto row = keepRow<Items::share>(team, items.count(), [&](std::int64_t i) {
                return Pair{items.read(call.result.data, start, i),
                            items.read(call.gradient, start, i)};
            });
            const T sum = row.fold(T{0}, [&](T& total, const Pair& x) {
                ND_UNROLL
                for (int k = 0; k < width; ++k) {
                    total += chainProductOf<T>(x.gradient.items[k], isLog ? 1 : x.value.items[k]);
                }
            });
            row.forEach([&](std::int64_t i, const Pair& x) {
                items.write(call.out, start, i, packOf<width>([&](int k) {
                                const T y = x.value.items[k];
                                return isLog
                                           ? x.gradient.items[k] - chainProductOf(std::exp(y), sum)
                                           : chainProductOf(x.gradient.items[k] - sum, y);
                            }));
            });
        });
}

}  // namespace

void KernelStream::softmaxGradient(const SoftmaxGradientCall& call) const {
    const bool isWide = hasQuads({.length = call.length}, call.result.data,
                                 call.picks == nullptr ? call.gradient : nullptr, call.out);
    const auto run = call.result.dtype == DType::Float64 ? softmaxGradientAs<double, 1>
                     : isWide                            ? softmaxGradientAs<float, 4>
                                                         : softmaxGradientAs<float, 1>;
    run(*this, call);
}

// It may write over its input.
void KernelStream::softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const {
    const auto run = in.dtype == DType::Float64      ? softmaxAs<double, 1>
                     : hasQuads(lanes, in.data, out) ? softmaxAs<float, 4>
                                                     : softmaxAs<float, 1>;
    run(*this, kind, lanes, in.data, out);
}

}  // namespace nd::detail::cuda
