// Views that pick some of the elements.

#include <algorithm>
#include <utility>

#include <nd/views.hpp>

#include "core/fail.hpp"
#include "ops/indexing.hpp"

namespace nd {

using namespace detail;

namespace {

/// The inputs of `prim::Slice`.
struct Bounds {
    void add(std::int64_t axis, const Slice& range) {
        const bool isForward = range.step > 0;
        starts.append(range.start.value_or(isForward ? 0 : INT64_MAX));
        stops.append(range.stop.value_or(isForward ? INT64_MAX : INT64_MIN));
        axes.append(axis);
        steps.append(range.step);
    }

    NDArray pick(const char* op, const NDArray& x, const prim::Slice& slice = {}) const {
        return apply(op, slice, {x, starts, stops, axes, steps});
    }

    Shape starts;
    Shape stops;
    Axes axes;
    Shape steps;
};

NDArray sliceAs(const char* op, const NDArray& x, Index axis, const Slice& range) {
    Bounds bounds;
    bounds.add(axis, range);
    return bounds.pick(op, x);
}

}  // namespace

NDArray NDArray::operator()(std::span<const Subscript> subscripts) const {
    using Kind = SubscriptKind;
    constexpr const char* op = "subscript";
    checkUsable(op, *this);
    const auto countOf = [&](Kind kind) {
        return static_cast<std::size_t>(std::ranges::count(subscripts, kind, ArrayAccess::kind));
    };
    const std::size_t named = countOf(Kind::Position) + countOf(Kind::Range);
    if (named > ndim()) {
        fail("{}: {} subscripts are too many for the shape {}", op, named, shape_);
    }
    if (countOf(Kind::Ellipsis) > 1) {
        fail("{}: there can be only one ellipsis", op);
    }
    checkRank(op, ndim() + countOf(Kind::NewAxis) - countOf(Kind::Position));
    prim::Slice slice;
    Bounds bounds;
    std::size_t axis = 0;
    std::size_t kept = 0;
    for (const Subscript& subscript : subscripts) {
        const Kind kind = ArrayAccess::kind(subscript);
        if (kind == Kind::NewAxis) {
            slice.added |= 1U << kept++;
        } else if (kind == Kind::Ellipsis) {
            axis += ndim() - named;
            kept += ndim() - named;
        } else {
            slice.dropped |= kind == Kind::Position ? 1U << axis : 0;
            kept += kind == Kind::Range ? 1 : 0;
            bounds.add(static_cast<std::int64_t>(axis++), ArrayAccess::range(subscript));
        }
    }
    return bounds.pick(op, *this, slice);
}

NDArray slice(const NDArray& x, const Slice& range, Index axis) {
    return sliceAs("slice", x, axis, range);
}

NDArray flip(const NDArray& x) {
    return flip(x, allAxes(x.ndim()));
}

NDArray flip(const NDArray& x, const Axes& axes) {
    Bounds bounds;
    for (const std::int64_t axis : axes) {
        bounds.add(axis, {.step = -1});
    }
    return bounds.pick("flip", x);
}

NDArray diagonal(const NDArray& x, Index offset) {
    return apply("diagonal", prim::Diagonal{offset}, {x});
}

std::vector<NDArray> split(const NDArray& x, Index parts, Index axis) {
    constexpr const char* op = "split";
    checkUsable(op, x);
    const std::int64_t length = x.shape()[checkedAxis(op, axis, x.ndim())];
    if (parts < 1 || length % parts != 0) {
        fail(
            "{}: an axis of length {} does not divide into {} equal parts. For unequal ones, call "
            "splitAt",
            op, length, +parts);
    }
    const std::int64_t each = length / parts;
    std::vector<NDArray> pieces;
    if (static_cast<std::size_t>(parts) > pieces.max_size()) {
        fail("{}: {} parts are too many", op, +parts);
    }
    pieces.reserve(static_cast<std::size_t>(parts));
    for (std::int64_t part = 0; part < parts; ++part) {
        pieces.push_back(sliceAs(op, x, axis, {part * each, (part + 1) * each}));
    }
    return pieces;
}

std::vector<NDArray> splitAt(const NDArray& x, const std::vector<std::int64_t>& positions,
                             Index axis) {
    std::vector<NDArray> pieces;
    pieces.reserve(positions.size() + 1);
    std::int64_t start = 0;
    for (const std::int64_t stop : positions) {
        pieces.push_back(sliceAs("splitAt", x, axis, {std::exchange(start, stop), stop}));
    }
    pieces.push_back(sliceAs("splitAt", x, axis, {start}));
    return pieces;
}

}  // namespace nd
