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

/// The matrices and the right sides of `a x = b`, widened, with one batch. Where one matrix serves
/// several right sides, those become its columns, so that it is factored once and has one gradient.
class LinearSystem {
public:
    /// Throws unless `b` is a vector, or matrices with as many rows as `a` that broadcast.
    LinearSystem(const MatrixCall& call, const NDArray& a, const NDArray& b);

    /// Gives a result with a column for each of `sides` the batch and the columns of `b`.
    NDArray unfolded(const NDArray& x) const;

    NDArray matrices;
    NDArray sides;

private:
    const char* op_;
    bool isVector_;
    Axes shared_;  // of the batch, along which the matrices repeat
    Axes later_;   // where those are moved to: before the columns
    Shape moved_;  // the shape of `b` then
};

/// Throws if the matrices are complex and require a gradient.
void refuseComplexGradient(const char* op, const NDArray& a);

/// An identity matrix in the shape, dtype and device of each of `a`, which is square.
NDArray identityLike(const char* op, const NDArray& a);

}  // namespace nd::detail
