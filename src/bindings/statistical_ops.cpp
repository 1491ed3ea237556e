#include <cmath>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/signal.hpp>
#include <nd/statistics.hpp>

#include "bindings/op.hpp"

namespace nd::bindings {
namespace {

template <NDArray (*function)(const NDArray&, const ReduceAxes&, KeepDims)>
NDArray wholeTotal(In x, const ReduceAxes& axes, Maybe<DType> dtype, KeepDims keep) {
    return totalIn(dtype, x, [&](In terms) { return function(terms, axes, keep); });
}

template <NDArray (*function)(const NDArray&, std::optional<Index>, Initial)>
NDArray runningTotal(In x, Maybe<Index> axis, Maybe<DType> dtype, bool hasInitial) {
    return totalIn(dtype, x, [&](In terms) {
        return function(terms, axis, hasInitial ? Initial::Included : Initial::Excluded);
    });
}

template <auto function>
NDArray corrected(In x, const ReduceAxes& axes, double correction, KeepDims keep) {
    // Where NumPy divides by 0, the standard has NaN.
    const NDArray spread = function(x, axes, keep, correction);
    const bool isFree =
        static_cast<double>(x.size()) > correction * static_cast<double>(spread.size());
    return isFree ? spread : spread * NAN;
}

template <NDArray (*function)(const NDArray&, const NDArray&, const ReduceAxes&, KeepDims,
                              QuantileMethod)>
NDArray quantileBy(In x, const ArrayOrNumber& q, const ReduceAxes& axes, KeepDims keep,
                   Text method) {
    return function(x, q.number ? full({}, *q.number, DType::Float64, x.device()) : *q.array, axes,
                    keep,
                    choose<QuantileMethod>("quantile: method", method,
                                           {"linear", "lower", "higher", "nearest", "midpoint"}));
}

template <NDArray (*function)(const NDArray&, const NDArray&, Overlap)>
NDArray sliding(In a, In v, Text mode) {
    return function(a, v, choose<Overlap>("mode", mode, {"full", "same", "valid"}));
}

std::array<NDArray, 2> binned(In x, const ArrayOrNumber& bins, Maybe<double> low,
                              Maybe<double> high, In weights) {
    if (low.has_value() != high.has_value() || (low && !bins.number) ||
        (bins.number && !isInteger(bins.number->dtype()))) {
        throw ArgumentError{
            "histogram: give the edges, or a number of bins with both or neither of low and high"};
    }
    const Histogram found =
        !bins.number  ? histogram(x, *bins.array, weights)
        : low && high ? histogram(x, bins.number->asInteger(), HistogramRange{*low, *high}, weights)
                      : histogram(x, bins.number->asInteger(), {}, weights);
    return {found.counts, found.edges};
}

}  // namespace

// clang-format off
std::vector<Op> statisticalOps() {
    constexpr Text reduction = "x, /, *, axis=None, keepdims=False";
    constexpr Text typed = "x, /, *, axis=None, dtype=None, keepdims=False";
    constexpr Text running = "x, /, *, axis=None, dtype=None, include_initial=False";
    constexpr Text spread = "x, /, *, axis=None, correction=0, keepdims=False";
    constexpr Text ranked = "x, q, /, *, axis=None, keepdims=False, method='linear'";
    return {
        {"sum", typed, "The sum.", wholeTotal<sum>},
        {"prod", typed, "The product.", wholeTotal<prod>},
        {"cumulative_sum", running, "The running sums.", runningTotal<cumsum>},
        {"cumulative_prod", running, "The running products.", runningTotal<cumprod>},
        {"mean", reduction, "The mean.", mean},
        {"var", spread, "The variance. It divides by the count less the correction.", corrected<var>},
        {"std", spread, "The root of the variance.", corrected<stddev>},
        {"min", reduction, "The least element, or NaN if there is one.", min},
        {"max", reduction, "The greatest element, or NaN if there is one.", max},
        {"argmin", reduction, "The position of the first least element.", argmin},
        {"argmax", reduction, "The position of the first greatest element.", argmax},
        {"any", reduction, "Whether any element is true.", any},
        {"all", reduction, "Whether all elements are true.", all},
        {"count_nonzero", reduction, "How many elements are not 0.", countNonzero},
        {"logsumexp", reduction, "log(sum(exp(x))), without overflow.", logsumexp},
        {"median", reduction, "The median.", median},
        {"quantile", ranked, "The quantiles at q, which is from 0 to 1.", quantileBy<quantile>},
        {"average", "x, weights, /, *, axis=None, keepdims=False", "The mean with weights, which broadcast to x.", average},
        {"diff", "x, /, *, axis=-1, n=1, prepend=None, append=None", "Each element less the one before it, n times over.",
         [](In x, Index axis, Index times, In before, In after) { return diff(x, times, axis, before, after); }},
        {"cov", "x, /, *, correction=1", "The covariances of the rows.", cov},
        {"corrcoef", "x, /", "The correlations of the rows.", corrcoef},
        {"bincount", "x, /, weights=None, minlength=0", "How often each number from 0 on is in a vector.", bincount},
        {"histogram", "x, /, bins=10, *, low=None, high=None, weights=None -> counts, edges",
         "The counts in so many equal bins, or between the given edges.", binned},

        {"nansum", reduction, "As sum, without NaN.", nansum},
        {"nanprod", reduction, "As prod, without NaN.", nanprod},
        {"nanmean", reduction, "As mean, without NaN.", nanmean},
        {"nanvar", spread, "As var, without NaN.", corrected<nanvar>},
        {"nanstd", spread, "As std, without NaN.", corrected<nanstd>},
        {"nanmin", reduction, "As min, without NaN.", nanmin},
        {"nanmax", reduction, "As max, without NaN.", nanmax},
        {"nanargmin", reduction, "As argmin, without NaN.", nanargmin},
        {"nanargmax", reduction, "As argmax, without NaN.", nanargmax},
        {"nanmedian", reduction, "As median, without NaN.", nanmedian},
        {"nanquantile", ranked, "As quantile, without NaN.", quantileBy<nanquantile>},

        {"convolve", "a, v, /, mode='full'", "The convolution of two vectors.", sliding<convolve>},
        {"correlate", "a, v, /, mode='valid'", "The correlation of two vectors at each shift.", sliding<correlate>},
        {"polyval", "coefficients, x, /", "A polynomial at x. The coefficient of the highest power comes first.", polyval},
        {"vander", "x, count, /", "The powers of x, from count - 1 down to 0.", vander},
    };
}
// clang-format on

}  // namespace nd::bindings
