#include <cmath>

#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "linalg/matrices.hpp"
#include "ops/reduce.hpp"

namespace nd::linalg {

using namespace detail;

NDArray vectorNorm(const NDArray& x, double order, const ReduceAxes& axes, KeepDims keep) {
    const Reduction reduction{"vectorNorm", x, axes, keep};
    if (order == 2) {
        return norm(x, axes, keep);
    }
    if (std::isnan(order)) {
        fail("vectorNorm: the order must be a number");
    }
    const DType dtype = floatingType(x.dtype());
    const NDArray sizes = abs(convert(reduction.op, x, computeType(dtype)));
    const auto total = [&](const NDArray& terms) {
        return reduction.run(ReduceOp::Sum, terms, sizes.dtype());
    };
    const auto extreme = [&](const NDArray& terms) {
        const NDArray found =
            reduction.runOrExtreme(order > 0 ? ReduceOp::Max : ReduceOp::Min, terms, sizes.dtype());
        return where(found < 0, 0, found);  // as it is for no elements
    };
    if (order == 0 || order == 1 || std::isinf(order)) {
        return convert(reduction.op,
                       std::isinf(order) ? extreme(sizes) : total(order == 0 ? sizes != 0 : sizes),
                       realType(dtype));
    }
    // In units of the size that counts most, no power can overflow.
    const NDArray largest = extreme(stopGradient(sizes));
    const NDArray unit = where(isFinite(largest) & (largest > 0), largest, 1);
    return convert(reduction.op,
                   power(total(power(sizes / reduction.aligned(unit), order)), 1 / order) * unit,
                   realType(dtype));
}

NDArray matrixNorm(const NDArray& a, MatrixNorm order, KeepDims keep) {
    using enum MatrixNorm;
    const MatrixCall call{"matrixNorm", a};
    if (order == Frobenius) {
        return norm(a, {-2, -1}, keep);
    }
    const NDArray wide = call.widened(a);
    const NDArray terms =
        order <= MinSingularValue ? svdvals(wide) : sum(abs(wide), order <= MinColumnSum ? -2 : -1);
    const bool isLeast = order == MinSingularValue || order == MinColumnSum || order == MinRowSum;
    const NDArray result = order == Nuclear ? sum(terms, -1)
                           : isLeast        ? min(terms, -1)
                                            : vectorNorm(terms, HUGE_VAL, -1);
    return call.rounded(keep == KeepDims::Yes ? expandDims(result, {-2, -1}) : result);
}

NDArray cond(const NDArray& a) {
    const MatrixCall call{"cond", a};
    if (a.shape()[-2] == 0 || a.shape()[-1] == 0) {
        fail("cond: a matrix of the shape {} has no singular values", a.shape());
    }
    const NDArray values = svdvals(call.widened(a));
    const NDArray least = values(ellipsis, -1);
    return call.rounded(where(least == 0, HUGE_VAL, values(ellipsis, 0) / least));
}

}  // namespace nd::linalg
