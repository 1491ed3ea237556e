// The reductions that leave out NaN.

#include <cmath>

#include <nd/autograd.hpp>
#include <nd/complex.hpp>
#include <nd/elementwise.hpp>
#include <nd/statistics.hpp>

#include "core/fail.hpp"
#include "ops/reduce.hpp"

namespace nd {

using namespace detail;

namespace {

/// `x` with a number in the place of each NaN.
NDArray filledIn(const char* op, const NDArray& x, double number) {
    checkUsable(op, x);
    return isInexact(x.dtype()) ? where(isNan(x), number, x) : x;
}

NDArray nanExtreme(const char* op, decltype(&min) extreme, double never, const NDArray& x,
                   const ReduceAxes& axes, KeepDims keep) {
    const NDArray found = extreme(filledIn(op, x, never), axes, keep);
    return isFloating(x.dtype()) ? where(all(isNan(x), axes, keep), NAN, found) : found;
}

// An infinite extreme may have a NaN before it, so the place is found by its value.
NDArray nanPosition(const char* op, decltype(&min) extreme, double never, const NDArray& x,
                    const ReduceAxes& axes, KeepDims keep) {
    const NoGrad noGrad;
    const NDArray found = nanExtreme(op, extreme, never, x, axes, KeepDims::Yes);
    if (any(isNan(found)).item<bool>()) {
        fail("{}: along those axes there is nothing but NaN", op);
    }
    return argmax(x == found, axes, keep);
}

/// In 64 bits, in which sums of narrower numbers cannot overflow.
NDArray wideMean(const char* op, const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    const NDArray wide = convert(op, x, promoteTypes(x.dtype(), DType::Float64));
    return mean(filledIn(op, wide, 0), axes, keep) /
           mean(convert(op, ~isNan(x), DType::Float64), axes, keep);
}

NDArray wideVariance(const char* op, const NDArray& x, const ReduceAxes& axes, KeepDims keep,
                     double ddof) {
    const NDArray distances = where(isNan(x), 0, x - wideMean(op, x, axes, KeepDims::Yes));
    const NDArray freedom = sum(~isNan(x), axes, keep) - ddof;
    return where(freedom > 0, sum(real(distances * conj(distances)), axes, keep) / freedom, NAN);
}

}  // namespace

NDArray nansum(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return sum(filledIn("nansum", x, 0), axes, keep);
}

NDArray nanprod(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return prod(filledIn("nanprod", x, 1), axes, keep);
}

NDArray nanmean(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return convert("nanmean", wideMean("nanmean", x, axes, keep), floatingType(x.dtype()));
}

NDArray nanvar(const NDArray& x, const ReduceAxes& axes, KeepDims keep, double ddof) {
    return convert("nanvar", wideVariance("nanvar", x, axes, keep, ddof),
                   realType(floatingType(x.dtype())));
}

NDArray nanstd(const NDArray& x, const ReduceAxes& axes, KeepDims keep, double ddof) {
    return convert("nanstd", sqrt(wideVariance("nanstd", x, axes, keep, ddof)),
                   realType(floatingType(x.dtype())));
}

NDArray nanmin(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return nanExtreme("nanmin", min, HUGE_VAL, x, axes, keep);
}

NDArray nanmax(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return nanExtreme("nanmax", max, -HUGE_VAL, x, axes, keep);
}

NDArray nanargmin(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return nanPosition("nanargmin", min, HUGE_VAL, x, axes, keep);
}

NDArray nanargmax(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return nanPosition("nanargmax", max, -HUGE_VAL, x, axes, keep);
}

}  // namespace nd
