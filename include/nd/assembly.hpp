#pragma once

#include <cstdint>
#include <vector>

#include <nd/ndarray.hpp>

// Ops that build a new array from copies of others.

namespace nd {

/// Joins arrays along an axis that they have, in their promoted dtype.
ND_API NDArray concatenate(ArrayList arrays, Index axis = 0);

/// Joins arrays of one shape along a new axis.
ND_API NDArray stack(ArrayList arrays, Index axis = 0);

/// Joins along the second axis, or for vectors and single numbers, along the first.
ND_API NDArray hstack(ArrayList arrays);

/// Joins along the first axis. A vector or a single number counts as one row.
ND_API NDArray vstack(ArrayList arrays);

/// What `pad` puts beyond the ends of a b c d.
enum class PadMode : std::uint8_t {
    Constant,  ///< the given value
    Edge,      ///< a a | a b c d | d d
    Reflect,   ///< c b | a b c d | c b
    Wrap,      ///< c d | a b c d | a b
};

/// Adds `before[i]` and `after[i]` elements to axis i. A single width stands for all axes.
ND_API NDArray pad(const NDArray& x, const Shape& before, const Shape& after,
                   PadMode mode = PadMode::Constant, Scalar value = 0);

/// Repeats the whole array `repeats[i]` times along axis i. The two are aligned at their last axes.
ND_API NDArray tile(const NDArray& x, const Shape& repeats);

/// Repeats each element along an axis.
ND_API NDArray repeat(const NDArray& x, Index repeats, Index axis);

/// With a count for each position along the axis.
ND_API NDArray repeat(const NDArray& x, const NDArray& repeats, Index axis);

/// The same two through the flattened array.
ND_API NDArray repeat(const NDArray& x, Index repeats);
ND_API NDArray repeat(const NDArray& x, const NDArray& repeats);

/// Shifts elements toward the end of an axis; those that fall off come in at its start.
/// For several axes, there is one shift or as many.
ND_API NDArray roll(const NDArray& x, const Shape& shifts, const Axes& axes);

/// The same through the flattened array, which then gets its shape back.
ND_API NDArray roll(const NDArray& x, Index shift);

/// For a vector, the matrix with it as the diagonal `offset`. For a matrix, that diagonal.
ND_API NDArray diag(const NDArray& x, Index offset = 0);

/// With `Xy`, the first vector runs along the columns and the second along the rows.
enum class GridOrder : std::uint8_t { Xy, Ij };

/// For each vector, its element at each point of the grid that they span.
ND_API std::vector<NDArray> meshgrid(ArrayList vectors, GridOrder order = GridOrder::Xy);

/// Zeroes what lies above (`tril`) or below (`triu`) the diagonal `offset` of the last two axes.
ND_API NDArray tril(const NDArray& x, Index offset = 0);
ND_API NDArray triu(const NDArray& x, Index offset = 0);

}  // namespace nd
