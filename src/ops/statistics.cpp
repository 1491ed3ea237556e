// The reductions that are composed of others.

#include <algorithm>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>

#include "ops/axes.hpp"
#include "ops/reduce.hpp"

namespace nd {

using namespace detail;

namespace {

/// The dtype of the intermediate values: integers need float64 to keep their digits.
DType workingType(const NDArray& x) noexcept {
    return isFloating(x.dtype()) ? computeType(x.dtype()) : DType::Float64;
}

NDArray finish(const Reduction& reduction, const NDArray& x, const NDArray& result) {
    return convert(reduction.op, result, floatingType(x.dtype()));
}

/// Two passes, since the mean of the squares less the squared mean cancels badly.
NDArray variance(const Reduction& reduction, const NDArray& x, Index ddof) {
    const DType working = workingType(x);
    const NDArray center = reduction.aligned(sumAs(reduction, x, working) / reduction.count);
    return sumAs(reduction, square(x - center), working) /
           std::max(static_cast<double>(reduction.count) - static_cast<double>(ddof), 0.0);
}

/// A square root whose gradient at 0 is 0. Where the argument is a sum of squares, all of those
/// have the gradient 0 there, and infinity times that would be NaN.
NDArray rootOfSquares(const char* op, const NDArray& squares) {
    const NDArray root = sqrt(stopGradient(squares));
    return withGradient(op, root, {squares}, {root}, [](const Backward& backward) {
        const NDArray& y = backward.saved(0);
        backward.give(0, where(y == 0, 0, backward.gradient() / (y * 2)));
    });
}

}  // namespace

NDArray mean(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    const Reduction reduction{"mean", x, axes, keep};
    return finish(reduction, x, sumAs(reduction, x, workingType(x)) / reduction.count);
}

NDArray var(const NDArray& x, const ReduceAxes& axes, KeepDims keep, Index ddof) {
    const Reduction reduction{"var", x, axes, keep};
    return finish(reduction, x, variance(reduction, x, ddof));
}

NDArray stddev(const NDArray& x, const ReduceAxes& axes, KeepDims keep, Index ddof) {
    const Reduction reduction{"stddev", x, axes, keep};
    return finish(reduction, x, rootOfSquares(reduction.op, variance(reduction, x, ddof)));
}

NDArray norm(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    const Reduction reduction{"norm", x, axes, keep};
    const DType working = workingType(x);
    const NDArray squares = sumAs(reduction, square(convert(reduction.op, x, working)), working);
    return finish(reduction, x, rootOfSquares(reduction.op, squares));
}

NDArray logsumexp(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    const Reduction reduction{"logsumexp", x, axes, keep};
    const DType working = workingType(x);
    // Any finite shift gives the same value, and the largest element rules out overflow.
    NDArray shift = reduction.count == 0 ? zeros(reduction.resultShape, working, x.device())
                                         : reduction.run(ReduceOp::Max, x, working);
    shift = where(isFinite(shift), shift, 0);
    return finish(reduction, x,
                  log(sumAs(reduction, exp(x - reduction.aligned(shift)), working)) + shift);
}

bool arrayEqual(const NDArray& a, const NDArray& b) {
    checkUsable("arrayEqual", a);
    checkUsable("arrayEqual", b);
    return a.shape() == b.shape() && all(a == b).item<bool>();
}

bool allClose(const NDArray& a, const NDArray& b, double rtol, double atol) {
    constexpr const char* op = "allClose";
    const NoGrad noGrad;
    const NDArray x = convert(op, a, DType::Float64);
    const NDArray y = convert(op, b, DType::Float64);
    broadcastShapes(op, a.shape(), b.shape());
    return all((x == y) | (isFinite(y) & (abs(x - y) <= abs(y) * rtol + atol))).item<bool>();
}

}  // namespace nd
