#include <cmath>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/searching.hpp>
#include <nd/statistics.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

NDArray tally(const char* op, const NDArray& bins, std::int64_t length, const NDArray& weights) {
    if (!weights.defined()) {
        return scatterAdd(zeros({length}, DType::Int64, bins.device()), reshapeAs(op, bins, {-1}),
                          ones({1}, DType::Int64, bins.device()), 0);
    }
    if (weights.shape() != bins.shape()) {
        fail("{}: the weights must have the shape {}, but have {}", op, bins.shape(),
             weights.shape());
    }
    const DType wide = productType(weights.dtype());
    return convert(op,
                   scatterAdd(zeros({length}, wide, bins.device()), reshapeAs(op, bins, {-1}),
                              convert(op, reshapeAs(op, weights, {-1}), wide), 0),
                   totalType(weights.dtype()));
}

/// Two more bins take what lies before and after the edges.
Histogram countBetween(const NDArray& x, const NDArray& edges, const NDArray& weights) {
    const NDArray bins =
        where(x == edges[-1], edges.size() - 1, searchsorted(edges, x, Side::Right));
    return {tally("histogram", bins, edges.size() + 1, weights)[Slice{1, -1}].dup(), edges};
}

HistogramRange rangeOf(const NDArray& x) {
    if (x.size() == 0 || all(isNan(x)).item<bool>()) {
        return {0, 1};
    }
    return {nanmin(stopGradient(x)).item<double>(), nanmax(stopGradient(x)).item<double>()};
}

}  // namespace

NDArray bincount(const NDArray& x, const NDArray& weights, Index minLength) {
    constexpr const char* op = "bincount";
    checkUsable(op, x);
    if (x.ndim() != 1 || isInexact(x.dtype()) || minLength < 0) {
        fail("{}: it needs a vector of integers and a length of 0 or more, but has {} {} and {}",
             op, x.dtype(), x.shape(), +minLength);
    }
    const std::int64_t least = x.size() > 0 ? min(x).item<std::int64_t>() : 0;
    const std::int64_t greatest = x.size() > 0 ? max(x).item<std::int64_t>() : -1;
    if (least < 0 || greatest == INT64_MAX) {
        fail("{}: it cannot count the number {}", op, least < 0 ? least : greatest);
    }
    return tally(op, convert(op, x, DType::Int64), std::max(greatest + 1, +minLength), weights);
}

Histogram histogram(const NDArray& x, Index bins, std::optional<HistogramRange> range,
                    const NDArray& weights) {
    constexpr const char* op = "histogram";
    checkUsable(op, x);
    refuseComplex(op, x.dtype());
    const auto [low, high] = range ? *range : rangeOf(x);
    if (bins < 1 || bins == INT64_MAX || !std::isfinite(low) || !std::isfinite(high) ||
        low > high) {
        fail("{}: it needs from 1 to 2^63 - 2 bins, and a finite range, but has {} and [{}, {}]",
             op, +bins, low, high);
    }
    const double margin = low == high ? 0.5 : 0;
    const DType dtype = isFloating(x.dtype()) ? computeType(x.dtype()) : DType::Float64;
    return countBetween(x, linspace(low - margin, high + margin, bins + 1, dtype, x.device()),
                        weights);
}

Histogram histogram(const NDArray& x, const NDArray& edges, const NDArray& weights) {
    constexpr const char* op = "histogram";
    checkUsable(op, edges);
    if (edges.ndim() != 1 || edges.size() < 2 ||
        !all(edges[Slice{0, -1}] <= edges[Slice{1}]).item<bool>()) {
        fail("{}: the edges must be a vector of 2 or more that does not fall, but are {}", op,
             toString(edges));
    }
    return countBetween(x, edges, weights);
}

}  // namespace nd
