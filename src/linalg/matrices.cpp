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

LinearSystem::LinearSystem(const MatrixCall& call, const NDArray& a, const NDArray& b)
    : op_(call.op), isVector_(b.ndim() == 1) {
    checkUsable(op_, b);
    if (b.ndim() == 0 || b.shape()[isVector_ ? 0 : -2] != a.shape()[-2]) {
        fail("{}: the right side of shape {} does not suit matrices of shape {}{}", op_, b.shape(),
             a.shape(),
             b.ndim() + 1 == a.ndim() && b.ndim() > 1
                 ? ". For a batch of vectors, add a last axis of length 1"
                 : "");
    }
    matrices = call.widened(a);
    sides = call.widened(isVector_ ? expandDims(b, -1) : b);
    const auto batchOf = [](const NDArray& x) { return axesOf(x.shape(), 0, x.ndim() - 2); };
    if (batchOf(matrices) == batchOf(sides)) {
        return;
    }
    const Shape batch = broadcastShapes(op_, batchOf(matrices), batchOf(sides));
    matrices = expandDims(matrices, allAxes(batch.size() + 2 - a.ndim()));
    sides = broadcastTo(sides, joined(batch, {sides.shape()[-2], sides.shape()[-1]}));
    for (std::size_t axis = 0; axis < batch.size(); ++axis) {
        if (matrices.shape()[axis] != batch[axis]) {
            shared_.append(axis);
        }
    }
    while (later_.size() < shared_.size()) {
        later_.append(batch.size() + 1 - shared_.size() + later_.size());
    }
    matrices = squeeze(matrices, shared_);
    sides = moveAxis(sides, shared_, later_);
    moved_ = sides.shape();
    const std::size_t columns = matrices.ndim() - 1;
    sides = reshapeAs(
        op_, sides,
        joined(axesOf(moved_, 0, columns), {elementCount(axesOf(moved_, columns, moved_.size()))}));
}

NDArray LinearSystem::unfolded(const NDArray& x) const {
    const NDArray whole =
        shared_.empty() ? x
                        : asContiguous(moveAxis(
                              reshapeAs(op_, x, withLength(moved_, x.ndim() - 2, x.shape()[-2])),
                              later_, shared_));
    return isVector_ ? squeeze(whole, -1) : whole;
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
