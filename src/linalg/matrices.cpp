#include "linalg/matrices.hpp"

#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "array/grad_mode.hpp"
#include "core/fail.hpp"

namespace nd::detail {

MatrixCall::MatrixCall(const char* name, const NDArray& a, const NDArray& b)
    : op(name), dtype_(floatingType(b.defined() ? promoteTypes(a.dtype(), b.dtype()) : a.dtype())) {
    checkUsable(op, a);
    if (a.ndim() < 2) {
        fail("{}: it needs matrices, but has the shape {}", op, a.shape());
    }
}

NDArray MatrixCall::rounded(const NDArray& result) const {
    return itemSize(dtype_) == 2 && isFloating(result.dtype()) ? convert(op, result, dtype_)
                                                               : result;
}

std::array<NDArray, 3> MatrixCall::decompose(const prim::Decompose& how, const NDArray& a,
                                             unsigned unwanted) const {
    const NDArray wide = widened(a);
    const std::array<Input, 1> inputs{wide};
    std::array<NDArray, 3> results;
    apply(how, {op, inputs, results, unwanted});
    return results;
}

NDArray adjoint(const NDArray& a) {
    return conj(matrixTranspose(a));
}

void checkSquare(const char* op, const NDArray& a) {
    if (a.shape()[-2] != a.shape()[-1]) {
        fail("{}: it needs square matrices, but has the shape {}", op, a.shape());
    }
}

void checkRightSide(const char* op, const NDArray& a, const NDArray& b) {
    if (b.ndim() == 0 || b.shape()[b.ndim() == 1 ? 0 : -2] != a.shape()[-2]) {
        fail("{}: the right side of shape {} does not suit matrices of shape {}{}", op, b.shape(),
             a.shape(),
             b.ndim() + 1 == a.ndim() && b.ndim() > 1
                 ? ". For a batch of vectors, add a last axis of length 1"
                 : "");
    }
}

void refuseComplexGradient(const char* op, const NDArray& a) {
    if (isComplex(a.dtype()) && tracks(a)) {
        fail("{}: an input requires a gradient, but for complex matrices it has none", op);
    }
}

NDArray identityLike(const char* op, const NDArray& a) {
    checkSquare(op, a);
    return broadcastTo(eye(a.shape()[-1], a.dtype(), a.device()), a.shape());
}

}  // namespace nd::detail
