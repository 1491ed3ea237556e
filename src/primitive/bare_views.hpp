#pragma once

// Views for the inside of a gradient. They check nothing, and neither the tape nor a tracer hears
// of them, so they cost a tenth of the ops that they are named after.

#include <utility>

#include "array/access.hpp"
#include "core/shapes.hpp"

namespace nd::detail::bare {

/// `0 <= begin <= end <= length`
inline NDArray slice(const NDArray& x, std::size_t axis, std::int64_t begin, std::int64_t end) {
    Layout layout = layoutOf(x);
    layout.shape[axis] = end - begin;
    layout.offset += x.size() == 0 ? 0 : begin * layout.strides[axis];
    return viewOf(x, layout);
}

/// One position of an axis, without that axis.
inline NDArray at(const NDArray& x, std::int64_t position, std::size_t axis = 0) {
    Layout layout{
        {}, {}, ArrayAccess::offset(x) + (x.size() == 0 ? 0 : position * x.strides()[axis])};
    for (std::size_t kept = 0; kept < x.ndim(); ++kept) {
        if (kept != axis) {
            layout.append(x.shape()[kept], x.strides()[kept]);
        }
    }
    return viewOf(x, layout);
}

/// With a first axis of length 1.
inline NDArray expanded(const NDArray& x) {
    Layout layout{{1}, {x.size()}, ArrayAccess::offset(x)};
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        layout.append(x.shape()[axis], x.strides()[axis]);
    }
    return viewOf(x, layout);
}

/// With its first two axes swapped.
inline NDArray swapped(const NDArray& x) {
    Layout layout = layoutOf(x);
    std::swap(layout.shape[0], layout.shape[1]);
    std::swap(layout.strides[0], layout.strides[1]);
    return viewOf(x, layout);
}

inline NDArray flipped(const NDArray& x, std::size_t axis) {
    Layout layout = layoutOf(x);
    layout.offset += x.size() == 0 ? 0 : (layout.shape[axis] - 1) * layout.strides[axis];
    layout.strides[axis] = -layout.strides[axis];
    return viewOf(x, layout);
}

/// Elements of a compact array, from `start` on, in another shape.
inline NDArray reshaped(const NDArray& compact, const Shape& shape, std::int64_t start = 0) {
    return viewOf(compact, {shape, compactStrides(shape), ArrayAccess::offset(compact) + start});
}

}  // namespace nd::detail::bare
