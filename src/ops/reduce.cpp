// The reductions that have a kernel.

#include "ops/reduce.hpp"

#include <nd/complex.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

namespace nd {

using namespace detail;

namespace {

/// Whatever is not 0 is true.
NDArray truthOf(const NDArray& x) {
    return isComplex(x.dtype()) ? x != 0 : x;
}

NDArray reduceAs(ReduceOp kind, const Reduction& reduction, const NDArray& x, DType compute,
                 DType result) {
    return convert(reduction.op, reduction.run(kind, x, compute), result);
}

}  // namespace

Reduction::Reduction(const char* name, const NDArray& x, const ReduceAxes& given, KeepDims keep)
    : op(name),
      axes_(ArrayAccess::axes(given).value_or(allAxes(x.ndim()))),
      keeps_(keep == KeepDims::Yes) {
    checkUsable(op, x);
}

NDArray Reduction::run(ReduceOp kind, const NDArray& x, DType compute,
                       std::optional<prim::Average> average) const {
    return apply(
        op,
        prim::Reduce{kind, compute, givesPositions(kind) ? DType::Int64 : compute, keeps_, average},
        {x, axes_});
}

NDArray Reduction::runOrExtreme(ReduceOp kind, const NDArray& x, DType compute) const {
    return apply(op,
                 prim::Reduce{.op = kind,
                              .compute = compute,
                              .result = compute,
                              .keepsAxes = keeps_,
                              .refusesEmpty = false},
                 {x, axes_});
}

NDArray Reduction::aligned(const NDArray& reduced) const {
    return keeps_ ? reduced : apply(op, prim::Unsqueeze{}, {reduced, axes_});
}

NDArray Reduction::inLines(const NDArray& x) const {
    const AxisSet reduced = checkedAxes(op, axes_, x.ndim());
    Axes order;
    Shape shape{1, 1};
    for (const int part : {0, 1}) {
        for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
            if (contains(reduced, axis) == (part == 1)) {
                order.append(axis);
                shape[part] *= x.shape()[axis];
            }
        }
    }
    return reshapeAs(op, transpose(x, order), shape);
}

NDArray Reduction::shaped(const NDArray& results, const NDArray& x) const {
    const Shape reduced = reducedShape(x.shape(), checkedAxes(op, axes_, x.ndim()), keeps_);
    return reshapeAs(op, results, joined(axesOf(results.shape(), 0, results.ndim() - 1), reduced));
}

NDArray sum(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    if (isComplex(x.dtype())) [[unlikely]] {
        return makeComplex(sum(real(x), axes, keep), sum(imag(x), axes, keep));
    }
    return reduceAs(ReduceOp::Sum, {"sum", x, axes, keep}, x, accumulatorType(x.dtype()),
                    totalType(x.dtype()));
}

NDArray prod(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    if (isComplex(x.dtype())) [[unlikely]] {
        const Reduction reduction{"prod", x, axes, keep};
        const NDArray running = cumprod(reduction.inLines(x), -1, Initial::Included);
        return reduction.shaped(running(ellipsis, -1), x).dup();
    }
    return reduceAs(ReduceOp::Prod, {"prod", x, axes, keep}, x, productType(x.dtype()),
                    totalType(x.dtype()));
}

NDArray min(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return reduceAs(ReduceOp::Min, {"min", x, axes, keep}, x, accumulatorType(x.dtype()),
                    x.dtype());
}

NDArray max(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return reduceAs(ReduceOp::Max, {"max", x, axes, keep}, x, accumulatorType(x.dtype()),
                    x.dtype());
}

NDArray argmin(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return Reduction{"argmin", x, axes, keep}.run(ReduceOp::ArgMin, x, accumulatorType(x.dtype()));
}

NDArray argmax(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return Reduction{"argmax", x, axes, keep}.run(ReduceOp::ArgMax, x, accumulatorType(x.dtype()));
}

NDArray countNonzero(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return Reduction{"countNonzero", x, axes, keep}.run(ReduceOp::Sum, x != 0, DType::Int64);
}

NDArray any(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return Reduction{"any", x, axes, keep}.runOrExtreme(ReduceOp::Max, truthOf(x), DType::Bool);
}

NDArray all(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return Reduction{"all", x, axes, keep}.runOrExtreme(ReduceOp::Min, truthOf(x), DType::Bool);
}

}  // namespace nd
