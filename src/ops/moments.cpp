// Means with weights, and covariances.

#include <nd/complex.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/statistics.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// Each variable less its mean, in at least 32 bits.
NDArray centred(const char* op, const NDArray& x) {
    const NDArray wide = convert(op, x, computeType(floatingType(x.dtype())));
    if (x.ndim() == 0) {
        fail("{}: the array needs an axis of observations", op);
    }
    const NDArray roughly = wide - mean(wide, -1, KeepDims::Yes);
    return roughly - mean(roughly, -1, KeepDims::Yes);  // which the first has missed by rounding
}

NDArray productsOfRows(const NDArray& x) {
    return matmul(x, conj(x.ndim() > 1 ? matrixTranspose(x) : x));
}

}  // namespace

NDArray average(const NDArray& x, const NDArray& weights, const ReduceAxes& axes, KeepDims keep) {
    constexpr const char* op = "average";
    const DType dtype = floatingType(promoteTypes(x.dtype(), weights.dtype()));
    checkUsable(op, x);
    NDArray aligned = convert(op, weights, computeType(dtype));
    if (const std::optional<Axes>& given = ArrayAccess::axes(axes);
        given && given->size() == 1 && weights.ndim() == 1) {
        aligned = moveAxis(expandDims(aligned, allAxes(std::max<std::size_t>(x.ndim(), 1) - 1)), -1,
                           *given);
    }
    const NDArray spread = broadcastTo(aligned, x.shape());
    return convert(op, sum(x * (spread / sum(spread, axes, KeepDims::Yes)), axes, keep), dtype);
}

NDArray cov(const NDArray& x, double ddof) {
    const NDArray distances = centred("cov", x);
    const double freedom = std::max(static_cast<double>(x.shape()[-1]) - ddof, 0.0);
    return convert("cov", productsOfRows(distances) / freedom, floatingType(x.dtype()));
}

NDArray corrcoef(const NDArray& x) {
    const NDArray distances = centred("corrcoef", x);
    const NDArray cosines = productsOfRows(distances / norm(distances, -1, KeepDims::Yes));
    return convert("corrcoef", isComplex(x.dtype()) ? cosines : clip(cosines, -1, 1),
                   floatingType(x.dtype()));
}

}  // namespace nd
