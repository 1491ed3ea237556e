#pragma once

#include <cstdint>

#include <nd/ndarray.hpp>

// Ops that find values among sorted ones. As in `sort`, NaN counts as the largest.

namespace nd {

/// Whether a value goes before or after those that equal it.
enum class Side : std::uint8_t { Left, Right };

/// Where each value would go in a rising vector, as int64. `sorter` has the positions that put an
/// unsorted one in that order, as `argsort` gives them.
ND_API NDArray searchsorted(const NDArray& sorted, const NDArray& values, Side side = Side::Left,
                            const NDArray& sorter = {});

/// The positions that sort along the last axis by several keys of one shape. The last key counts
/// most.
ND_API NDArray lexsort(ArrayList keys);

/// Whether each element of `x` equals one of `values`.
ND_API NDArray isin(const NDArray& x, const NDArray& values);

struct Unique {
    NDArray values;   ///< rising. Each NaN is a value of its own
    NDArray indices;  ///< where each is first in the flattened array
    NDArray inverse;  ///< in the array's shape: the place of each element among the values
    NDArray counts;
};

/// The distinct elements. Complex ones go by their real parts, and then by the imaginary.
ND_API Unique unique(const NDArray& x);

/// The line through the points (`xs`, `ys`) at `x`, where `xs` rises. Past its ends it is level.
ND_API NDArray interp(const NDArray& x, const NDArray& xs, const NDArray& ys);

}  // namespace nd
