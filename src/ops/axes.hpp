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

/// The shape with another length for one axis.
inline Shape withLength(Shape shape, std::size_t axis, std::int64_t length) {
    shape[axis] = length;
    return shape;
}

}  // namespace nd::detail
