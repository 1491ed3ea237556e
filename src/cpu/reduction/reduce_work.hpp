#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "backend/backend.hpp"
#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/reduction/reduce_input.hpp"
#include "cpu/threads/team.hpp"

/// What the reductions to values and to positions share: cutting up the input.
namespace nd::detail::cpu {

/// Rows narrower than this leave SIMD lanes idle, so several are taken side by side as one.
inline constexpr std::int64_t narrowRow = 32;

/// The fewest elements that repay waking a thread: about 3 us of work.
inline constexpr std::int64_t reduceGrain = 32768;

/// Into how many segments to cut the reduced axis, where there are too few lanes to share among
/// threads. It depends on the shape alone, so that the order of a sum does too.
inline std::int64_t segmentsFor(const Lanes& lanes) {
    constexpr std::int64_t mostSegments = 64;
    constexpr std::int64_t enoughOuter = 32;
    constexpr std::int64_t enoughInner = 256;
    if (isSolo || lanes.outer >= enoughOuter || lanes.inner >= enoughInner) {
        return 1;
    }
    const std::int64_t worthwhile = lanes.length * lanes.inner / reduceGrain;
    // A power of two comes out even for the usual thread counts.
    const auto even = std::bit_floor(static_cast<std::uint64_t>(worthwhile | 1));
    return std::min(static_cast<std::int64_t>(even), mostSegments);
}

/// A box of the input. Its results go to (outer, segments, inner) at `segment`.
struct Piece {
    Interval outer;
    Interval rows;
    Interval columns;
    std::int64_t segment = 0;

    Slab slab(const Lanes& lanes, std::int64_t index) const {
        return {(index * lanes.length + rows.begin) * lanes.inner + columns.begin, rows.size(),
                lanes.inner, columns.size()};
    }
};

/// Calls `body(piece)`, on as many threads as pay, for pieces that cover the input. Narrow rows are
/// never cut.
template <class Body>
void forEachPiece(const Lanes& lanes, std::int64_t segments, const Body& body) {
    const Team team{lanes.outer * lanes.length * lanes.inner / reduceGrain};
    const Interval rows{0, lanes.length};
    const Interval columns{0, lanes.inner};
    if (segments > 1) {
        team.share(lanes.outer * segments, [&](std::int64_t begin, std::int64_t end, int) {
            for (std::int64_t task = begin; task < end; ++task) {
                const std::int64_t index = task / segments;
                const std::int64_t segment = task % segments;
                body(Piece{{index, index + 1},
                           partOf(lanes.length, 1, segment, segments),
                           columns,
                           segment});
            }
        });
    } else if (team.size() == 1) {
        body(Piece{{0, lanes.outer}, rows, columns});
    } else if (lanes.inner < narrowRow || lanes.outer >= 8 * std::int64_t{team.size()}) {
        team.share(lanes.outer, [&](std::int64_t begin, std::int64_t end, int) {
            body(Piece{{begin, end}, rows, columns});
        });
    } else {
        const std::int64_t strips = partsOf(lanes.inner, narrowRow);
        team.share(lanes.outer * strips, [&](std::int64_t begin, std::int64_t end, int) {
            for (std::int64_t index = begin / strips; index * strips < end; ++index) {
                const std::int64_t first = std::max<std::int64_t>(begin - index * strips, 0);
                const std::int64_t last = end - index * strips;
                body(Piece{{index, index + 1},
                           rows,
                           {first * narrowRow, std::min(last * narrowRow, lanes.inner)}});
            }
        });
    }
}

/// `reduce` for ArgMin and ArgMax.
void reduceToPositions(ReduceOp op, DType compute, Lanes lanes, const Sequence& in,
                       std::int64_t* out, Scratch& scratch);

/// For some neighbouring lanes around this one, which it returns, finds whether each has an element
/// other than 0. There must be room for `narrowRow` of them.
Interval findNonzeros(const Lanes& lanes, const Sequence& in, std::int64_t lane,
                      std::span<bool> found);

/// Turns the plain floating sums or products of `in`, which `out` holds, into the results. With a
/// source, `in` has only the dtype.
void finishTotals(Reducer reducer, const Lanes& lanes, const Sequence& in, Compact out,
                  const TermSource* source = nullptr);

}  // namespace nd::detail::cpu
