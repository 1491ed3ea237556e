#pragma once

#include <cstdint>
#include <vector>

#include <nd/ndarray.hpp>

// Ops that address elements through arrays of positions. Positions have any integer dtype, and
// count from the end if negative. One that is out of range is an `Error`. All results are new
// arrays.

namespace nd {

/// Elements of the flattened array, in the shape of `indices`.
ND_API NDArray take(const NDArray& x, const NDArray& indices);

/// Whole slices along an axis, which the dimensions of `indices` replace. With axis 0 this is
/// NumPy's `x[indices]`.
ND_API NDArray take(const NDArray& x, const NDArray& indices, Index axis);

/// NumPy's `take_along_axis`: along axis 1, `result[i][j] = x[i][indices[i][j]]`. The two have the
/// same number of dimensions, and broadcast along the other axes.
ND_API NDArray gather(const NDArray& x, const NDArray& indices, Index axis);

/// A copy of `x` after NumPy's `put_along_axis`: along axis 1, `result[i][indices[i][j]] =
/// values[i][j]`. Of equal indices the last wins.
[[nodiscard]] ND_API NDArray scatter(const NDArray& x, const NDArray& indices,
                                     const NDArray& values, Index axis);

/// As `scatter`, but adds every value to its element.
[[nodiscard]] ND_API NDArray scatterAdd(const NDArray& x, const NDArray& indices,
                                        const NDArray& values, Index axis);

/// NumPy's `x[i, j]`, written `takeAt(x, {i, j})`. The index arrays address neighbouring axes from
/// `axis` on, and the shape to which they broadcast replaces those: `takeAt(x, {i, j}, 1)` is
/// `x[:, i, j]`.
ND_API NDArray takeAt(const NDArray& x, ArrayList indices, Index axis = 0);

/// A copy of `x` after NumPy's `x[i, j] = values`. Of equal positions the last wins.
[[nodiscard]] ND_API NDArray putAt(const NDArray& x, ArrayList indices, const NDArray& values,
                                   Index axis = 0);

/// As `putAt`, but adds every value to its element, as NumPy's `add.at` does.
[[nodiscard]] ND_API NDArray addAt(const NDArray& x, ArrayList indices, const NDArray& values,
                                   Index axis = 0);

/// As `putAt`, but writes into `x`, in a time that follows the values. Like `assign`, it records no
/// gradient.
ND_API void assignAt(const NDArray& x, ArrayList indices, const NDArray& values, Index axis = 0);

/// For each axis, the positions of the elements that are not 0, in row-major order.
ND_API std::vector<NDArray> nonzero(const NDArray& x);

/// NumPy's `x[mask]`: the slices of `x` where a mask over its leading dimensions holds.
ND_API NDArray extract(const NDArray& mask, const NDArray& x);

/// A copy of `x` after NumPy's `x[mask] = values`. The values broadcast to what `extract` gives.
[[nodiscard]] ND_API NDArray place(const NDArray& x, const NDArray& mask, const NDArray& values);

enum class Order : std::uint8_t { Ascending, Descending };

/// Sorting is stable, and NaN counts as the largest value.
[[nodiscard]] ND_API NDArray sort(const NDArray& x, Index axis = -1,
                                  Order order = Order::Ascending);
ND_API NDArray argsort(const NDArray& x, Index axis = -1, Order order = Order::Ascending);

struct TopK {
    NDArray values;
    NDArray indices;
};

/// The first `k` elements in sorted order, by default the largest, and their positions.
ND_API TopK topk(const NDArray& x, Index k, Index axis = -1, Order order = Order::Descending);

}  // namespace nd
