#pragma once

#include <vector>

#include <nd/ndarray.hpp>

// Ops that return another view on the same buffer wherever they can, so that a write through one
// shows in the other. Slicing is `NDArray::operator()`.

namespace nd {

/// One length may be -1, for whatever is left. Copies only if the strides allow no view.
ND_API NDArray reshape(const NDArray& x, const Shape& shape);

/// `reshape(x, {-1})`
ND_API NDArray ravel(const NDArray& x);

/// Reverses the order of the axes.
ND_API NDArray transpose(const NDArray& x);

/// Axis i of the result is axis `order[i]` of `x`.
ND_API NDArray transpose(const NDArray& x, const Axes& order);

ND_API NDArray swapAxes(const NDArray& x, Index first, Index second);

/// Moves one axis or several. The others keep their order.
ND_API NDArray moveAxis(const NDArray& x, const Axes& source, const Axes& destination);

/// Inserts dimensions of length 1, at these positions of the result.
ND_API NDArray expandDims(const NDArray& x, const Axes& axes);

/// Removes all dimensions of length 1, or the given ones.
ND_API NDArray squeeze(const NDArray& x);
ND_API NDArray squeeze(const NDArray& x, const Axes& axes);

/// If the result repeats elements, writing to it is an `Error`.
ND_API NDArray broadcastTo(const NDArray& x, const Shape& shape);

/// `x[..., start:stop:step]` along one axis.
ND_API NDArray slice(const NDArray& x, const Slice& range, Index axis);

/// Reverses all axes, or the given ones.
ND_API NDArray flip(const NDArray& x);
ND_API NDArray flip(const NDArray& x, const Axes& axes);

/// The diagonal of the last two axes, `offset` places above the main one.
ND_API NDArray diagonal(const NDArray& x, Index offset = 0);

/// Equal parts. Throws `Error` if the axis does not divide evenly.
ND_API std::vector<NDArray> split(const NDArray& x, Index parts, Index axis = 0);

/// The parts before, between and after the given positions.
ND_API std::vector<NDArray> splitAt(const NDArray& x, const std::vector<std::int64_t>& positions,
                                    Index axis = 0);

template <Integer T>
std::vector<NDArray> splitAt(const NDArray& x, const std::vector<T>& positions, Index axis = 0) {
    std::vector<std::int64_t> wide;
    wide.reserve(positions.size());
    for (const Index position : positions) {
        wide.push_back(position);
    }
    return splitAt(x, wide, axis);
}

/// The slices along an axis, without that axis.
ND_API std::vector<NDArray> unstack(const NDArray& x, Index axis = 0);

/// Each array, broadcast to their common shape.
ND_API std::vector<NDArray> broadcastArrays(ArrayList arrays);

/// The array itself if it is contiguous, else a copy that is.
ND_API NDArray asContiguous(const NDArray& x);

/// The array itself if it has the dtype, else a converted copy. Floats become integers by
/// truncation, clamped to the integer's range, with NaN as 0. Integers wrap. A complex array
/// becomes only another, or bool.
ND_API NDArray astype(const NDArray& x, DType dtype);

}  // namespace nd
