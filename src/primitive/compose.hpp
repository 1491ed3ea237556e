#pragma once

// Pieces for ops and gradients. They report errors under the name of the user's call.

#include "primitive/apply.hpp"

namespace nd::detail {

/// `reshape`
NDArray reshapeAs(const char* op, const NDArray& x, const Shape& shape);

/// `astype`
NDArray convert(const char* op, const NDArray& x, DType dtype);

inline NDArray convertIfDefined(const char* op, const NDArray& x, DType dtype) {
    return x.defined() ? convert(op, x, dtype) : x;
}

/// Whether the product of `a` and `b` can go straight into `out`, which has its shape.
bool canMatmulInto(const NDArray& a, const NDArray& b, const NDArray& out);
void matmulInto(const NDArray& a, const NDArray& b, const NDArray& out, bool accumulates = false);

/// `x` as a kernel of a gradient takes it: compact, and not of 16 bits. It may be undefined.
inline NDArray wideCompact(const char* op, const NDArray& x) {
    const DType wide = computeType(x.dtype());
    return !x.defined() || (x.isContiguous() && x.dtype() == wide)
               ? x
               : withHistoryOf(x, compactCopy(op, x, wide));
}

/// Gives `result` the gradient of a view of `whole`, which has this layout if `whole` is compact.
NDArray withGradientOfView(const char* op, NDArray result, const NDArray& whole,
                           const Layout& picked);

/// The gradient of a primitive that only converts or repeats its first input.
inline void passThrough(const Backward& backward) {
    backward.give(0, backward.gradient());
}

/// The gradient of a primitive whose result has copies of elements of its first input, and maybe of
/// a second one. It applies the primitive to the elements' numbers, to learn where each has gone.
void recordMoves(const Primitive& primitive, Application& applied, std::size_t second = SIZE_MAX);

}  // namespace nd::detail
