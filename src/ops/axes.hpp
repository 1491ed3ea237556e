#pragma once

#include "array/access.hpp"

// Pieces for ops that are composed of others. They report errors under the name of the user's call.

namespace nd::detail {

/// Axis i of the result is axis `order[i]`.
Layout permuted(const Layout& layout, const Axes& order);

/// Throws, naming `op`, if its result would have too many dimensions.
void checkRank(const char* op, std::size_t rank);

/// `reshape`, to a shape that is known to have the right size.
NDArray reshapeAs(const char* op, const NDArray& x, const Shape& shape);

/// `astype`
NDArray convert(const char* op, const NDArray& x, DType dtype);

/// A compact array of this shape, as lanes along one axis.
inline Lanes lanesAlong(const Shape& shape, std::size_t axis) {
    Lanes lanes{.length = shape[axis]};
    for (std::size_t other = 0; other < shape.size(); ++other) {
        if (other != axis) {
            (other < axis ? lanes.outer : lanes.inner) *= shape[other];
        }
    }
    return lanes;
}

/// The shape with another length for one axis.
inline Shape withLength(Shape shape, std::size_t axis, std::int64_t length) {
    shape[axis] = length;
    return shape;
}

}  // namespace nd::detail
