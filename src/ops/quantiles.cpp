#include <cmath>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/statistics.hpp>
#include <nd/views.hpp>

#include "ops/indexing.hpp"

namespace nd {

using namespace detail;

namespace {

enum class Nans : std::uint8_t { Count, AreLeftOut };

NDArray rounded(QuantileMethod method, const NDArray& places) {
    switch (method) {
        case QuantileMethod::Linear:
            return places;
        case QuantileMethod::Lower:
            return floor(places);
        case QuantileMethod::Higher:
            return ceil(places);
        case QuantileMethod::Nearest:
            return round(places);
        default:
            return (floor(places) + ceil(places)) / 2;
    }
}

/// `fractions` are float64, and known to be from 0 to 1.
NDArray quantilesOf(const Reduction& reduction, const NDArray& x, const NDArray& fractions,
                    QuantileMethod method, Nans nans) {
    const char* const op = reduction.op;
    refuseComplex(op, x.dtype());
    const DType dtype = floatingType(x.dtype());
    const NDArray lines = reduction.inLines(x);
    const Shape shape = joined(fractions.shape(), {lines.shape()[0]});
    if (lines.size() == 0) {
        return reduction.shaped(full(shape, NAN, dtype, x.device()), x);
    }
    const NDArray order = argsort(lines);
    const NDArray counts = sum(~isNan(lines), -1, KeepDims::Yes);
    const NDArray places = rounded(method, maximum(counts - 1, 0) * reshapeAs(op, fractions, {-1}));
    const auto valuesAt = [&](const NDArray& wholes) {
        const NDArray ranks = convert(op, wholes, DType::Int64);
        return convert(op, gatherUnchecked(op, lines, gatherUnchecked(op, order, ranks, 1), 1),
                       DType::Float64);
    };
    const NDArray low = valuesAt(floor(places));
    const NDArray high = valuesAt(ceil(places));
    const NDArray share = places - floor(places);
    // In this form it neither overflows nor makes NaN of an infinite neighbour.
    NDArray result = where((share == 0) | (low == high), low, low * (1 - share) + high * share);
    result = nans == Nans::Count ? where(counts < lines.shape()[1], NAN, result) : result;
    return reduction.shaped(
        reshapeAs(op, asContiguous(transpose(convert(op, result, dtype))), shape), x);
}

NDArray fractionFor(const Reduction& reduction, const NDArray& x, double q) {
    if (std::isnan(q) || q < 0 || q > 1) {
        fail("{}: q must be from 0 to 1, but is {}", reduction.op, q);
    }
    return full({}, q, x.device());
}

NDArray fractionFor(const Reduction& reduction, const NDArray& x, const NDArray& q) {
    const NDArray fractions = convert(reduction.op, q, DType::Float64);
    if (!all((fractions >= 0) & (fractions <= 1)).item<bool>()) {
        fail("{}: q must be from 0 to 1, but is {}", reduction.op, toString(q));
    }
    return fractions.to(x.device());
}

template <class Fraction>
NDArray quantilesAt(const Reduction& reduction, const NDArray& x, const Fraction& q,
                    QuantileMethod method, Nans nans) {
    return quantilesOf(reduction, x, fractionFor(reduction, x, q), method, nans);
}

}  // namespace

NDArray median(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return quantilesAt({"median", x, axes, keep}, x, 0.5, {}, Nans::Count);
}

NDArray nanmedian(const NDArray& x, const ReduceAxes& axes, KeepDims keep) {
    return quantilesAt({"nanmedian", x, axes, keep}, x, 0.5, {}, Nans::AreLeftOut);
}

NDArray quantile(const NDArray& x, double q, const ReduceAxes& axes, KeepDims keep,
                 QuantileMethod method) {
    return quantilesAt({"quantile", x, axes, keep}, x, q, method, Nans::Count);
}

NDArray quantile(const NDArray& x, const NDArray& q, const ReduceAxes& axes, KeepDims keep,
                 QuantileMethod method) {
    return quantilesAt({"quantile", x, axes, keep}, x, q, method, Nans::Count);
}

NDArray nanquantile(const NDArray& x, double q, const ReduceAxes& axes, KeepDims keep,
                    QuantileMethod method) {
    return quantilesAt({"nanquantile", x, axes, keep}, x, q, method, Nans::AreLeftOut);
}

NDArray nanquantile(const NDArray& x, const NDArray& q, const ReduceAxes& axes, KeepDims keep,
                    QuantileMethod method) {
    return quantilesAt({"nanquantile", x, axes, keep}, x, q, method, Nans::AreLeftOut);
}

}  // namespace nd
