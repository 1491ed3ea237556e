#pragma once

#include "backend/totals.hpp"
#include "cuda/kernels/rows.hpp"

// A fold says what a partial result is, how an element becomes one, how two combine in any order,
// and how the last is written. A source loads an item, and later folds it.

namespace nd::detail::cuda {

template <class T, class Guarded>
struct FloatTotal {
    using Partial = Guarded;

    ND_DEVICE static Partial identity() { return Partial::identity(); }
    ND_DEVICE static Partial of(T value, std::int64_t /*position*/) { return Partial::of(value); }
    ND_DEVICE Partial operator()(Partial a, Partial b) const { return a.join(b); }

    ND_DEVICE void write(void* out, std::int64_t lane, Partial total) const {
        [[maybe_unused]] const auto divisor = static_cast<T>(reducer.divisor);
        if constexpr (std::is_same_v<Partial, GuardedProduct>) {
            store(out, lane, static_cast<T>(total.value()));
        } else if constexpr (std::is_same_v<Partial, GuardedSquares<T>>) {
            store(out, lane, total.over(divisor, reducer.op == ReduceOp::Norm));
        } else {
            store(out, lane, total.over(divisor));
        }
    }

    Reducer reducer;
};

template <class T, int count>
struct Elements {
    static constexpr int width = count;

    ND_DEVICE Pack<T, width> read(std::int64_t item) const {
        return load<Pack<T, width>>(data, item);
    }

    template <class Fold>
    ND_DEVICE static auto partialOf(const Fold& fold, const Pack<T, width>& x, std::int64_t item) {
        auto partial = fold.of(x.items[0], item * width);
        ND_UNROLL
        for (int k = 1; k < width; ++k) {
            partial = fold(partial, fold.of(x.items[k], item * width + k));
        }
        return partial;
    }

    const void* data;
};

/// One pass of a reduction, as the body for `forEachRow`. A row is a chunk of a lane.
template <class Fold, class Source>
struct FoldPass {
    using Partial = typename Fold::Partial;
    static constexpr int batch = Source::width > 1 || sizeof(Partial) > 8 ? 4 : 8;

    /// A member adds no more items than this in a row, which bounds the error of a sum.
    static constexpr int mostInARow = 64;

    FoldPass(Fold how, Source from, Lanes lanes, void* to)
        : fold(how),
          source(from),
          out(to),
          items(lanes.length / Source::width),
          teams(teamsFor(items, lanes.inner, batch, blockThreads)),
          chunk(teams.size * itemsInARow(lanes.outer * lanes.inner)),
          parts(partsOf(items, chunk)),
          inners(lanes.inner),
          rows(lanes.outer * parts.length() * lanes.inner) {}

    /// Few lanes are cut finer, to give all multiprocessors work.
    int itemsInARow(std::int64_t lanes) const {
        constexpr std::int64_t enoughThreads = 1 << 17;
        const bool isFew = lanes * partsOf(items, mostInARow) < enoughThreads;
        return isFew && items > std::int64_t{teams.size} * mostInARow ? 2 * batch : mostInARow;
    }

    ND_DEVICE void operator()(const Team& team, std::int64_t row) const {
        std::int64_t outer = row;
        const std::int64_t inner = inners.splitOff(outer);
        const std::int64_t begin = parts.splitOff(outer) * chunk;
        const std::int64_t step = Source::width > 1 ? 1 : inners.length();
        const std::int64_t start = (outer * items + begin) * step + inner;
        Partial total = fold.identity();
        forEachItem<batch>(
            team.rank(), items - begin < chunk ? static_cast<int>(items - begin) : chunk,
            team.size(), [&](int i) { return source.read(start + i * step); },
            [&](int i, const auto& x) {
                total = fold(total, source.partialOf(fold, x, begin + i));
            });
        total = team.combine(total, fold.identity(), fold);
        if (team.isFirst()) {
            partials != nullptr ? store(partials, row, total) : fold.write(out, row, total);
        }
    }

    Fold fold;
    Source source;
    void* out;
    std::int64_t items;
    TeamShape teams;
    int chunk;
    Divisor parts;
    Divisor inners;
    std::int64_t rows;
    Partial* partials = nullptr;  ///< one for each row, if a lane has several parts
};

/// The pass that `reduce` makes for sums of float32 whose terms lie apart.
using ColumnSums = FoldPass<FloatTotal<float, GuardedSum<float>>, Elements<float, 1>>;

/// It has no rows if there are no sums.
inline ColumnSums columnSumsOf(const SideSums& sums) {
    return {{ReduceOp::Sum}, {sums.in}, sums.in != nullptr ? sums.lanes : Lanes{0, 1, 1}, sums.out};
}

}  // namespace nd::detail::cuda
