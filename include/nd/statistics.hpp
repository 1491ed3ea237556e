#pragma once

#include <cstdint>
#include <optional>

#include <nd/reduction.hpp>

// Statistics beyond those of <nd/reduction.hpp>. Integers give floats, as in `mean`.

namespace nd {

/// What a quantile is that falls between two elements.
enum class QuantileMethod : std::uint8_t { Linear, Lower, Higher, Nearest, Midpoint };

/// NaN if there is one, or no element.
ND_API NDArray median(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);

/// `q` is from 0 to 1. The axes of an array `q` come first in the result.
ND_API NDArray quantile(const NDArray& x, double q, const ReduceAxes& axes = {},
                        KeepDims keep = KeepDims::No, QuantileMethod method = {});
ND_API NDArray quantile(const NDArray& x, const NDArray& q, const ReduceAxes& axes = {},
                        KeepDims keep = KeepDims::No, QuantileMethod method = {});

/// The mean with weights, which broadcast to `x`. For one axis, a vector of them runs along it.
ND_API NDArray average(const NDArray& x, const NDArray& weights, const ReduceAxes& axes = {},
                       KeepDims keep = KeepDims::No);

/// The last two axes are the variables and their observations.
ND_API NDArray cov(const NDArray& x, double ddof = 1);
ND_API NDArray corrcoef(const NDArray& x);

// These leave out NaN. Over nothing else, a sum is 0, a product 1, and the others are NaN.

ND_API NDArray nansum(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray nanprod(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray nanmean(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray nanmin(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray nanmax(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No);
ND_API NDArray nanvar(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No,
                      double ddof = 0);
ND_API NDArray nanstd(const NDArray& x, const ReduceAxes& axes = {}, KeepDims keep = KeepDims::No,
                      double ddof = 0);
ND_API NDArray nanmedian(const NDArray& x, const ReduceAxes& axes = {},
                         KeepDims keep = KeepDims::No);
ND_API NDArray nanquantile(const NDArray& x, double q, const ReduceAxes& axes = {},
                           KeepDims keep = KeepDims::No, QuantileMethod method = {});
ND_API NDArray nanquantile(const NDArray& x, const NDArray& q, const ReduceAxes& axes = {},
                           KeepDims keep = KeepDims::No, QuantileMethod method = {});

/// These two throw `Error` where there is nothing but NaN.
ND_API NDArray nanargmin(const NDArray& x, const ReduceAxes& axes = {},
                         KeepDims keep = KeepDims::No);
ND_API NDArray nanargmax(const NDArray& x, const ReduceAxes& axes = {},
                         KeepDims keep = KeepDims::No);

/// How often each number from 0 on is in a vector of integers, or the sum of its weights.
ND_API NDArray bincount(const NDArray& x, const NDArray& weights = {}, Index minLength = 0);

/// A bin holds what is from its left edge up to its right one. The last also holds that edge.
struct Histogram {
    NDArray counts;  ///< int64, or sums of the weights
    NDArray edges;
};

struct HistogramRange {
    double low;
    double high;
};

/// Of all elements, in equal bins, by default from the least to the greatest. It leaves out NaN.
ND_API Histogram histogram(const NDArray& x, Index bins = 10,
                           std::optional<HistogramRange> range = {}, const NDArray& weights = {});

/// With given edges, which must not fall.
ND_API Histogram histogram(const NDArray& x, const NDArray& edges, const NDArray& weights = {});

}  // namespace nd
