// Ops that lay arrays out anew, composed of views and copies.

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/searching.hpp>
#include <nd/views.hpp>

#include "array/value_table.hpp"
#include "ops/indexing.hpp"

namespace nd {

using namespace detail;

namespace {

/// Each array first gets leading axes, until it has this rank.
NDArray joinedWithRank(const char* op, ArrayList arrays, std::size_t rank, std::int64_t axis) {
    ValueTable parts{0};
    for (const NDArray& x : arrays) {
        checkUsable(op, x);
        parts.values().push_back(expandDims(x, allAxes(rank - std::min(rank, x.ndim()))));
    }
    return concatenate(parts.values(), axis);
}

}  // namespace

std::vector<NDArray> unstack(const NDArray& x, Index axis) {
    const NDArray front = moveAxis(x, axis, 0);
    std::vector<NDArray> parts;
    parts.reserve(static_cast<std::size_t>(front.shape()[0]));
    for (std::int64_t i = 0; i < front.shape()[0]; ++i) {
        parts.push_back(front[i]);
    }
    return parts;
}

std::vector<NDArray> broadcastArrays(ArrayList arrays) {
    constexpr const char* op = "broadcastArrays";
    Shape shape;
    for (const NDArray& x : arrays) {
        checkUsable(op, x);
        shape = broadcastShapes(op, shape, x.shape());
    }
    std::vector<NDArray> views;
    views.reserve(arrays.size());
    for (const NDArray& x : arrays) {
        views.push_back(broadcastTo(x, shape));
    }
    return views;
}

std::vector<NDArray> meshgrid(ArrayList vectors, GridOrder order) {
    constexpr const char* op = "meshgrid";
    checkRank(op, vectors.size());
    std::vector<NDArray> lines;
    lines.reserve(vectors.size());
    for (std::size_t i = 0; i < vectors.size(); ++i) {
        const std::size_t own = order == GridOrder::Xy && i < 2 && vectors.size() > 1 ? 1 - i : i;
        Shape shape;
        for (std::size_t axis = 0; axis < vectors.size(); ++axis) {
            shape.append(axis == own ? vectors[i].size() : 1);
        }
        lines.push_back(reshapeAs(op, vectors[i], shape));
    }
    std::vector<NDArray> grids = broadcastArrays(lines);
    for (NDArray& grid : grids) {
        grid = grid.dup();
    }
    return grids;
}

NDArray diag(const NDArray& x, Index offset) {
    constexpr const char* op = "diag";
    checkUsable(op, x);
    if (x.ndim() == 2) {
        return diagonal(x, offset);
    }
    constexpr std::int64_t farthest = INT32_MAX;
    if (x.ndim() != 1 || offset < -farthest || offset > farthest) {
        fail("{}: it needs a vector or a matrix, and an offset below 2^31, but has {} and {}", op,
             x.shape(), +offset);
    }
    const std::int64_t side = x.size() + std::abs(+offset);
    const NDArray columns =
        pad(x, {std::max<std::int64_t>(offset, 0)}, {std::max<std::int64_t>(-offset, 0)});
    return where(eye(side, side, offset, DType::Bool, x.device()), columns, false);
}

NDArray repeat(const NDArray& x, const NDArray& repeats, Index axis) {
    constexpr const char* op = "repeat";
    checkUsable(op, x);
    checkUsable(op, repeats);
    const std::int64_t length = x.shape()[checkedAxis(op, axis, x.ndim())];
    if (!isInteger(repeats.dtype()) || repeats.ndim() > 1 ||
        (repeats.size() != length && repeats.size() != 1)) {
        fail("{}: an axis of length {} needs one count or as many, but got {} {}", op, length,
             repeats.dtype(), repeats.shape());
    }
    const NDArray counts = broadcastTo(repeats.to(x.device()), {length});
    if (any(counts < 0).item<bool>() ||
        sum(convert(op, counts, DType::Float64)).item<double>() > 0x1p62) {
        fail("{}: a count is negative, or their sum is too large", op);
    }
    const NDArray ends = cumsum(counts, 0, Initial::Included);
    const NDArray places = arange(ends[-1].item<std::int64_t>(), x.device());
    return take(x, searchsorted(ends, places, Side::Right) - 1, axis);
}

NDArray repeat(const NDArray& x, Index repeats) {
    return repeat(reshapeAs("repeat", x, {-1}), repeats, 0);
}

NDArray repeat(const NDArray& x, const NDArray& repeats) {
    return repeat(reshapeAs("repeat", x, {-1}), repeats, 0);
}

NDArray hstack(ArrayList arrays) {
    return joinedWithRank("hstack", arrays, 1, !arrays.empty() && arrays[0].ndim() > 1 ? 1 : 0);
}

NDArray vstack(ArrayList arrays) {
    return joinedWithRank("vstack", arrays, 2, 0);
}

NDArray roll(const NDArray& x, Index shift) {
    return reshapeAs("roll", roll(reshapeAs("roll", x, {-1}), shift, 0), x.shape());
}

NDArray place(const NDArray& x, const NDArray& mask, const NDArray& values) {
    constexpr const char* op = "place";
    const NDArray rows = rowsUnder(op, mask, x);
    return reshapeAs(op, putAt(rows, {nonzero(reshapeAs(op, mask, {-1}))[0]}, values), x.shape());
}

}  // namespace nd
