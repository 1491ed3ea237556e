#include <cmath>

#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {
namespace {

/// Brings a row's elements to mean 0 and variance 1. It sums in float64, since the squares of a
/// float32 may overflow it.
template <class T>
class Standardizer {
public:
    /// `valuesOf` gives the pack of an item of the row.
    template <class Row, class ValuesOf>
    ND_DEVICE Standardizer(const Row& row, const NormCall& call, const ValuesOf& valuesOf) {
        const auto length = static_cast<double>(call.length);
        mean_ = row.fold(0.0, [&](double& total, const auto& item) {
            ND_UNROLL
            for (const double value : valuesOf(item).items) {
                total += value;
            }
        }) / length;
        const double squares = row.fold(0.0, [&](double& total, const auto& item) {
            ND_UNROLL
            for (const double value : valuesOf(item).items) {
                total += (value - mean_) * (value - mean_);
            }
        });
        factor_ = 1 / std::sqrt(squares / length + call.epsilon);
    }

    ND_DEVICE T operator()(T x) const { return static_cast<T>((x - mean_) * factor_); }
    ND_DEVICE T factor() const { return static_cast<T>(factor_); }

private:
    double mean_;
    double factor_;
};

template <class T, int width>
ND_DEVICE Pack<T, width> scaleAt(const NormCall& call, std::int64_t i) {
    return call.scale != nullptr ? load<Pack<T, width>>(call.scale, i)
                                 : packOf<width>([](int) { return T{1}; });
}

template <class T, int width>
void findResult(const KernelStream& stream, const NormCall& call) {
    using Items = LaneItems<T, width>;
    using Item = typename Items::Item;
    const Items items{{call.rows, call.length, 1}};
    forEachRow(
        stream, items.lanes(), items.teams(), [=] ND_DEVICE(const Team& team, std::int64_t lane) {
            const std::int64_t start = items.startOf(lane);
            const auto row = keepRow<Items::share>(team, items.count(), [&](std::int64_t i) {
                return items.read(call.in.data, start, i);
            });
            const Standardizer<T> standard{row, call, [](const Item& x) { return x; }};
            row.forEach([&](std::int64_t i, const Item& x) {
                const Item scale = scaleAt<T, width>(call, i);
                const Item shift = call.shift != nullptr ? load<Item>(call.shift, i) : Item{};
                items.write(call.out, start, i, packOf<width>([&](int k) {
                                return standard(x.items[k]) * scale.items[k] + shift.items[k];
                            }));
            });
        });
}

template <class T, int width>
void findGradient(const KernelStream& stream, const NormCall& call) {
    using Items = LaneItems<T, width>;
    using Item = typename Items::Item;
    using Pair = WithGradient<Item>;
    constexpr int kept = Items::share * 3 / 4;  // leaves registers for the second array
    const Items items{{call.rows, call.length, 1}};
    forEachRow(stream, items.lanes(), items.teams(kept),
               [=] ND_DEVICE(const Team& team, std::int64_t lane) {
                   const std::int64_t start = items.startOf(lane);
                   const auto row = keepRow<kept>(team, items.count(), [&](std::int64_t i) {
                       return Pair{items.read(call.in.data, start, i),
                                   items.read(call.gradient, start, i)};
                   });
                   const Standardizer<T> standard{row, call, [](const Pair& x) { return x.value; }};
                   // Of the standardized row's gradient, the sum and the product with that row.
                   Pack<T, 2> shares{};
                   row.forEach([&](std::int64_t i, const Pair& x) {
                       const Item scale = scaleAt<T, width>(call, i);
                       const Item terms = packOf<width>(
                           [&](int k) { return x.gradient.items[k] * standard(x.value.items[k]); });
                       ND_UNROLL
                       for (int k = 0; k < width; ++k) {
                           shares = shares + Pack<T, 2>{{x.gradient.items[k] * scale.items[k],
                                                         terms.items[k] * scale.items[k]}};
                       }
                       if (call.scaleTerms != nullptr) {
                           items.write(call.scaleTerms, start, i, terms);
                       }
                   });
                   const Pack<T, 2> sums = team.combine(shares, Pack<T, 2>{}, Plus{});
                   const T mean = sums.items[0] / static_cast<T>(call.length);
                   const T along = sums.items[1] / static_cast<T>(call.length);
                   row.forEach([&](std::int64_t i, const Pair& x) {
                       const Item scale = scaleAt<T, width>(call, i);
                       items.write(call.out, start, i, packOf<width>([&](int k) {
                                       return (x.gradient.items[k] * scale.items[k] - mean -
                                               standard(x.value.items[k]) * along) *
                                              standard.factor();
                                   }));
                   });
               });
}

template <class T, int width>
void normalizeAs(const KernelStream& stream, const NormCall& call) {
    (call.gradient != nullptr ? findGradient<T, width> : findResult<T, width>)(stream, call);
}

}  // namespace

void KernelStream::normalize(const NormCall& call) const {
    const bool isWide = hasQuads({.length = call.length}, call.in.data, call.scale, call.shift,
                                 call.out, call.gradient, call.scaleTerms);
    const auto run = call.in.dtype == DType::Float64 ? normalizeAs<double, 1>
                     : isWide                        ? normalizeAs<float, 4>
                                                     : normalizeAs<float, 1>;
    run(*this, call);
}

}  // namespace nd::detail::cuda
