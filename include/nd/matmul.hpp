#pragma once

#include <nd/operand.hpp>

namespace nd {

/// NumPy's `a @ b`: matrix products over the last two axes, with the others broadcast. A vector
/// counts as a row on the left and as a column on the right.
ND_API NDArray matmul(const NDArray& a, const NDArray& b, Out out = {});

/// `matmul(x, weight) + bias` in one pass, for a weight of shape (in, out) and a bias of (out,), if
/// any.
ND_API NDArray linear(const NDArray& x, const NDArray& weight, const NDArray& bias = {});

/// The product of each element of `a` with each of `b`, as a matrix.
ND_API NDArray outer(const NDArray& a, const NDArray& b);

}  // namespace nd
