#pragma once

#include <string_view>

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

/// A view with the last two axes swapped.
ND_API NDArray matrixTranspose(const NDArray& x);

/// The sum of `conj(a) * b` along an axis of each. The others broadcast.
ND_API NDArray vecdot(const NDArray& a, const NDArray& b, Index axis = -1);

/// Sums the products over the last `count` axes of `a` and the first of `b`, or over the given
/// ones.
ND_API NDArray tensordot(const NDArray& a, const NDArray& b, Index count = 2);
ND_API NDArray tensordot(const NDArray& a, const NDArray& b, const Axes& ofA, const Axes& ofB);

/// Sums the products over the last axis of each. A single number multiplies.
ND_API NDArray inner(const NDArray& a, const NDArray& b);

/// A block for each element of `a`, which is that element times `b`.
ND_API NDArray kron(const NDArray& a, const NDArray& b);

/// NumPy's, as in `einsum("bij,bjk->bik", {a, b})`, for up to 32 arrays. It chooses the order of
/// the products. The result may be a view of a lone operand.
ND_API NDArray einsum(std::string_view equation, ArrayList operands);

}  // namespace nd
