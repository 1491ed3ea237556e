#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"
#include "cpu/reduction/reduce_leaves.hpp"
#include "cpu/reduction/reduce_work.hpp"

namespace nd::detail::cpu {
namespace {

/// A reduction is a tree, and a node combines up to this many parts one after another. That bounds
/// the error of a sum by a multiple of the tree's depth, and keeps the stack shallow.
constexpr std::int64_t fanOut = 16;

/// The widest strip of columns, and so the size of a row of partial results. A page is long enough
/// for prefetchers.
constexpr std::int64_t stripBytes = pageBytes;

/// The longest row that is a leaf.
constexpr std::int64_t leafBytes = 4 * pageBytes;
static_assert(leafBytes == TermSource::mostBytes);

/// Up to this many elements, setting up the tree would cost more than the arithmetic.
constexpr std::int64_t tinyInput = 1024;

/// The size of the parts of a node that covers `count` items, above leaves of `leaf`.
std::int64_t partSize(std::int64_t count, std::int64_t leaf) {
    std::int64_t part = leaf;
    while (part < partsOf(count, fanOut)) {
        part *= fanOut;
    }
    return part;
}

/// Builds the tree over the leaves, on one thread. It knows elements by their size alone.
class Tree {
public:
    Tree(ReduceLeaves leaves, const ReduceInput& input)
        : leaves_(leaves), input_(input), itemBytes_(input.itemBytes()) {}

    /// `out` is (outer, segments, inner).
    void reducePiece(const Lanes& lanes, const Piece& piece, std::int64_t segments,
                     std::byte* out) {
        const auto outAt = [&](std::int64_t index) {
            const std::int64_t row = index * segments + piece.segment;
            return out + (row * lanes.inner + piece.columns.begin) * itemBytes_;
        };
        const std::int64_t size = lanes.length * lanes.inner;
        if (input_.converts() && piece.outer.size() > 1 && isLeaf(2 * size)) {
            // A conversion has a fixed cost, so small slabs share one.
            const std::int64_t step = ReduceInput::bufferBytes / (size * itemBytes_);
            for (std::int64_t index = piece.outer.begin; index < piece.outer.end; index += step) {
                const Lanes some{std::min(step, piece.outer.end - index), lanes.length,
                                 lanes.inner};
                Tree{leaves_, input_.converted(index * size, some.outer * size)}.reducePiece(
                    some, {{0, some.outer}, piece.rows, piece.columns}, 1, outAt(index));
            }
        } else if (lanes.inner == 1 && !input_.converts() && isLeaf(lanes.length)) {
            leaves_.rows(input_.read(piece.slab(lanes, piece.outer.begin)).data, piece.outer.size(),
                         lanes.length, outAt(piece.outer.begin));
        } else {
            for (std::int64_t index = piece.outer.begin; index < piece.outer.end; ++index) {
                reduceSlab(piece.slab(lanes, index), outAt(index));
            }
        }
    }

    void reduceSlab(const Slab& slab, std::byte* out) {
        // Folding pays once the wide rows fill a group.
        constexpr std::int64_t fold = 16;
        if (slab.stride == 1) {
            reduceRow(slab.offset, slab.rows, out);
        } else if (slab.stride < narrowRow && slab.rows >= fold * ReduceLeaves::groupRows) {
            reduceFolded(slab, fold, out);
        } else {
            reduceStrips(slab, out);
        }
    }

private:
    std::int64_t longestLeaf() const {
        return input_.converts() && !input_.isComputed() ? ReduceInput::bufferBytes : leafBytes;
    }
    bool isLeaf(std::int64_t length) const { return length * itemBytes_ <= longestLeaf(); }

    void reduceRow(std::int64_t offset, std::int64_t length, std::byte* out) {
        if (isLeaf(length)) {
            leaves_.rows(input_.read({offset, 1, length, length}).data, 1, length, out);
            return;
        }
        alignas(64) std::array<std::byte, fanOut * sizeof(double)> partials;
        const std::int64_t part = partSize(length, longestLeaf() / itemBytes_);
        std::int64_t count = 0;
        if (isLeaf(part) && !input_.converts()) {
            count = length / part;
            leaves_.rows(input_.read({offset, count, part, part}).data, count, part,
                         partials.data());
        }
        for (std::int64_t i = count * part; i < length; i += part, ++count) {
            reduceRow(offset + i, std::min(part, length - i), &partials[count * itemBytes_]);
        }
        leaves_.rows(partials.data(), 1, count, out);
    }

    /// Takes each `fold` narrow rows as one wide row, and reduces what results as `fold` rows
    /// again.
    void reduceFolded(const Slab& slab, std::int64_t fold, std::byte* out) {
        alignas(64) std::array<std::byte, stripBytes> wide;
        const std::int64_t rows = slab.rows / fold;
        reduceStrips({slab.offset, rows, fold * slab.width, fold * slab.width}, wide.data());
        leaves_.columns(wide.data(), fold, slab.width, slab.width, out, false);
        reduceLeaf(slab.withRows({rows * fold, slab.rows}), out, true);
    }

    void reduceStrips(const Slab& slab, std::byte* out) {
        constexpr std::int64_t convertedBytes = ReduceInput::bufferBytes / ReduceLeaves::groupRows;
        const std::int64_t bytes = input_.converts() ? convertedBytes : stripBytes;
        if (slab.width * itemBytes_ <= bytes) {
            reduceStrip(slab, out);
            return;
        }
        const std::int64_t width = bytes / itemBytes_;
        for (std::int64_t j = 0; j < slab.width; j += width) {
            reduceStrip(slab.withColumns({j, std::min(j + width, slab.width)}),
                        out + j * itemBytes_);
        }
    }

    void reduceStrip(const Slab& strip, std::byte* out) {
        // The leaf's groups are a level of the tree too. Twice the fan-out saves a level of rows on
        // the stack for most arrays.
        constexpr std::int64_t leafRows = 2 * fanOut * ReduceLeaves::groupRows;
        if (strip.rows <= leafRows) {
            reduceLeaf(strip, out, false);
            return;
        }
        alignas(64) std::array<std::byte, stripBytes> partial;
        const std::int64_t part = partSize(strip.rows, leafRows);
        for (std::int64_t i = 0; i < strip.rows; i += part) {
            reduceStrip(strip.withRows({i, std::min(i + part, strip.rows)}),
                        i == 0 ? out : partial.data());
            if (i > 0) {
                leaves_.columns(partial.data(), 1, 0, strip.width, out, true);
            }
        }
    }

    void reduceLeaf(const Slab& strip, std::byte* out, bool accumulate) {
        constexpr std::int64_t group = ReduceLeaves::groupRows;
        const std::int64_t step = input_.converts() ? ReduceInput::bufferBytes /
                                                          (group * strip.width * itemBytes_) * group
                                                    : strip.rows;
        for (std::int64_t i = 0; i < strip.rows; i += step) {
            const Slab some = strip.withRows({i, std::min(i + step, strip.rows)});
            const auto [data, stride] = input_.read(some);
            leaves_.columns(data, some.rows, stride, some.width, out, accumulate || i > 0);
        }
    }

    ReduceLeaves leaves_;
    ReduceInput input_;
    std::int64_t itemBytes_;
};

void fillWithIdentity(ReduceOp op, std::int64_t count, Compact out) {
    std::int64_t identity = op == ReduceOp::Prod ? 1 : 0;
    const std::int64_t repeat = 0;
    const std::int64_t adjacent = 1;
    copy({&count, 1}, {&identity, DType::Int64, &repeat}, {out.data, out.dtype, &adjacent});
}

void reduceSegments(ReduceLeaves leaves, DType compute, const Lanes& lanes, std::int64_t segments,
                    const Sequence& in, bool squares, void* out) {
    forEachPiece(lanes, segments, [&](const Piece& piece) {
        ReduceInput::Buffer buffer;
        Tree{leaves, {in, compute, buffer, squares}}.reducePiece(lanes, piece, segments,
                                                                 static_cast<std::byte*>(out));
    });
}

/// `first(segments, to)` reduces the input to (outer, segments, inner). Returns whether it got its
/// scratch.
template <class First>
bool reduceInSegments(ReduceLeaves leaves, DType compute, const Lanes& lanes, void* out,
                      Scratch& scratch, const First& first) {
    const std::int64_t segments = segmentsFor(lanes);
    if (segments == 1) {
        first(1, out);
        return true;
    }
    const auto count = static_cast<std::size_t>(lanes.outer * segments * lanes.inner);
    void* const partials = scratch.take(count * itemSize(compute));
    if (partials != nullptr) {
        first(segments, partials);
        reduceSegments(leaves, compute, {lanes.outer, segments, lanes.inner}, 1,
                       {partials, compute}, false, out);
    }
    return partials != nullptr;
}

/// Returns whether it got its scratch.
bool reducePlainly(ReduceOp op, DType compute, Lanes lanes, const Sequence& in, void* out,
                   Scratch& scratch) {
    const bool squares = sumsSquares(op);
    const ReduceLeaves leaves = findReduceLeaves(squares ? ReduceOp::Sum : op, compute);
    if (!squares && in.isAdjacent() && in.dtype == compute && lanes.inner == 1 &&
        lanes.outer * lanes.length <= tinyInput) {
        leaves.rows(in.data, lanes.outer, lanes.length, out);
        return true;
    }
    return reduceInSegments(leaves, compute, lanes, out, scratch,
                            [&](std::int64_t segments, void* to) {
                                reduceSegments(leaves, compute, lanes, segments, in, squares, to);
                            });
}

}  // namespace

Interval findNonzeros(const Lanes& lanes, const Sequence& in, std::int64_t lane,
                      std::span<bool> found) {
    const std::int64_t index = lane / lanes.inner;
    const std::int64_t first = lanes.inner < narrowRow ? 0 : lane % lanes.inner;
    const Piece piece{.rows = {0, lanes.length},
                      .columns = {first, std::min(first + std::ssize(found), lanes.inner)}};
    ReduceInput::Buffer buffer;
    Tree{findReduceLeaves(ReduceOp::Max, DType::Bool), {in, DType::Bool, buffer}}.reduceSlab(
        piece.slab(lanes, index), reinterpret_cast<std::byte*>(found.data()));
    return {index * lanes.inner + first, index * lanes.inner + piece.columns.end};
}

void reduceFrom(Reducer reducer, DType compute, Lanes lanes, const TermSource& source, void* out,
                Scratch& scratch) {
    const ReduceLeaves leaves = findReduceLeaves(reducer.op, compute);
    const auto first = [&](std::int64_t segments, void* to) {
        forEachPiece(lanes, segments, [&](const Piece& piece) {
            alignas(64) std::array<std::byte, TermSource::mostBytes> buffer;
            Tree{leaves, {source, compute, buffer.data()}}.reducePiece(lanes, piece, segments,
                                                                       static_cast<std::byte*>(to));
        });
    };
    if (reduceInSegments(leaves, compute, lanes, out, scratch, first) && givesTotal(reducer.op) &&
        isFloating(compute)) {
        finishTotals(reducer, lanes, {nullptr, compute}, {out, compute}, &source);
    }
}

void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
            Scratch& scratch) {
    const ReduceOp op = reducer.op;
    if (lanes.outer == 0 || lanes.inner == 0) {
        return;
    }
    if (givesPositions(op)) {
        reduceToPositions(op, compute, lanes, in, static_cast<std::int64_t*>(out), scratch);
        return;
    }
    if (lanes.length == 0) {
        fillWithIdentity(op, lanes.outer * lanes.inner, {out, compute});
    } else if (!reducePlainly(op, compute, lanes, in, out, scratch)) {
        return;
    }
    if (givesTotal(op) && isFloating(compute)) {
        finishTotals(reducer, lanes, in, {out, compute});
    }
}

}  // namespace nd::detail::cpu
