#pragma once

#include <array>

#include <nd/linalg.hpp>

#include "primitive/compose.hpp"

namespace nd::detail {

/// One call of `nd::linalg`. It computes in at least 32 bits, and rounds only its results.
class MatrixCall {
public:
    /// Throws unless `a` has two axes or more. `b` takes part in the dtype, if it is defined.
    MatrixCall(const char* name, const NDArray& a, const NDArray& b = {});

    NDArray widened(const NDArray& x) const { return convert(op, x, computeType(dtype_)); }
    NDArray rounded(const NDArray& result) const;

    /// Results that are `unwanted`, as bits, may be left undefined.
    std::array<NDArray, 3> decompose(const prim::Decompose& how, const NDArray& a,
                                     unsigned unwanted = 0) const;

    const char* op;

private:
    DType dtype_;
};

/// The conjugate transpose.
NDArray adjoint(const NDArray& a);

/// Throws unless the matrices are square.
void checkSquare(const char* op, const NDArray& a);

/// Throws unless `b` is a vector or matrices with as many rows as `a`.
void checkRightSide(const char* op, const NDArray& a, const NDArray& b);

/// Throws if the matrices are complex and require a gradient.
void refuseComplexGradient(const char* op, const NDArray& a);

/// An identity matrix in the shape, dtype and device of each of `a`, which is square.
NDArray identityLike(const char* op, const NDArray& a);

}  // namespace nd::detail
