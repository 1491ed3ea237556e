#include <nd/losses.hpp>

#include <algorithm>
#include <cmath>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/normalization.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "ops/reduce.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

void checkCrossEntropy(const char* op, const NDArray& logits, const NDArray& labels,
                       const CrossEntropyOptions& options) {
    checkUsable(op, logits);
    checkUsable(op, labels);
    if (kindOf(labels.dtype()) != Kind::Integer) {
        fail("{}: the labels must be integers, but they are {}", op, labels.dtype());
    }
    if (logits.ndim() != labels.ndim() + 1 ||
        !std::equal(labels.shape().begin(), labels.shape().end(), logits.shape().begin())) {
        fail(
            "{}: the labels need the shape of the logits without the last axis, but the logits "
            "have {} and the labels {}",
            op, logits.shape(), labels.shape());
    }
    if (const NDArray& weights = options.classWeights; weights.defined()) {
        checkUsable(op, weights);
        if (const std::int64_t classes = logits.shape()[labels.ndim()];
            weights.shape() != Shape{classes}) {
            fail("{}: for {} classes the weights must have the shape ({},), but they have {}", op,
                 classes, classes, weights.shape());
        }
    }
    if (const double share = options.labelSmoothing; std::isnan(share) || share < 0 || share > 1) {
        fail("{}: labelSmoothing must lie in [0, 1], but is {}", op, share);
    }
}

/// `weights * values`, where a weight of 0 wins over a value that is not finite. Without weights,
/// the values.
NDArray weighted(const NDArray& weights, const NDArray& values) {
    return weights.defined() ? where(weights == 0, 0, weights * values) : values;
}

/// It has saved the logarithms of all shares, and the picks.
void pickedLogShareBackward(const Backward& backward) {
    constexpr const char* op = "crossEntropy";
    const NDArray& y = backward.saved(0);
    const std::size_t axis = y.ndim() - 1;
    if (Pass::isRecorded()) {
        const NDArray& g = backward.gradient();
        const prim::Scatter addTo{-1, prim::IndexRule::Trusted, true, MapOp::Add};
        backward.give(0, apply(op, addTo, {chain(exp(y), -g), backward.saved(1), g}));
        return;
    }
    // A mean gives all rows one number, which need not be repeated in memory.
    const NDArray given = reshapeAs(op, backward.gradient(), {-1});
    const NDArray g = given.strides()[0] == 0 ? given : asContiguous(given);
    const NDArray rows = asContiguous(y);
    const NDArray picks = asContiguous(backward.saved(1));
    const NDArray out = allocateLike(op, rows);
    backendOf(y).softmaxGradient({.kind = SoftmaxKind::Log,
                                  .rows = picks.size(),
                                  .length = y.shape()[axis],
                                  .result = {readData(op, rows), y.dtype()},
                                  .gradient = readData(op, g),
                                  .out = writeData(op, out),
                                  .picks = readData(op, picks),
                                  .pickStride = g.strides()[0]});
    backward.give(0, out);
}

/// The picked elements of `logShares`, which is `logSoftmax(logits, -1)`. Their gradient goes to
/// the logits in one pass, and not through an array that is 0 except at the picks.
NDArray pickedLogShares(const char* op, const NDArray& logits, const NDArray& logShares,
                        const NDArray& picks) {
    if (!tracks(logits) || logits.size() == 0 || activeTracer != nullptr ||
        activeDeferral != nullptr) {
        return gatherUnchecked(op, logShares, picks, -1);
    }
    return withGradient<Derivatives::All>(op,
                                          gatherUnchecked(op, stopGradient(logShares), picks, -1),
                                          {logits}, {logShares, picks}, pickedLogShareBackward);
}

}  // namespace

NDArray crossEntropy(const NDArray& logits, const NDArray& labels,
                     const CrossEntropyOptions& options) {
    constexpr const char* op = "crossEntropy";
    checkCrossEntropy(op, logits, labels, options);
    const std::size_t axis = labels.ndim();
    const Device device = logits.device();
    refuseComplex(op, logits.dtype());
    const DType dtype = floatingType(logits.dtype());
    const DType compute = computeType(dtype);

    // What belongs to one example keeps an axis of length 1 in the place of the classes.
    NDArray picks = labels;
    NDArray counts;  // 1 or 0, unless all examples count
    if (options.ignoredLabel) {
        const Suspension suspended;  // so that the check need not flush a compiled forward pass
        picks = convert(op, labels, DType::Int64);
        const NDArray isKept = picks != *options.ignoredLabel;
        picks = where(isKept, picks, 0);
        counts = reshapeAs(op, convert(op, isKept, compute).to(device),
                           withLength(logits.shape(), axis, 1));
    }
    checkLabels(op, picks, logits.shape()[axis]);
    picks = reshapeAs(op, convert(op, picks, DType::Int64), withLength(logits.shape(), axis, 1));
    picks = picks.to(device);

    NDArray classWeights;
    NDArray labelWeights;
    if (options.classWeights.defined()) {
        classWeights = convert(op, stopGradient(options.classWeights), compute).to(device);
        labelWeights = lookUp(op, classWeights, picks);
    }

    const NDArray wide = convert(op, logits, compute);
    const NDArray logShares = logSoftmax(wide, -1);
    const double share = options.labelSmoothing;
    NDArray gains = weighted(labelWeights, share > 0 ? gatherUnchecked(op, logShares, picks, axis)
                                                     : pickedLogShares(op, wide, logShares, picks));
    if (share > 0) {
        const NDArray spread = mean(weighted(classWeights, logShares), -1, KeepDims::Yes);
        gains = share < 1 ? gains * (1 - share) + spread * share : spread;
    }
    if (!counts.defined() && !labelWeights.defined()) {
        const Reduction all{op, gains, {}, KeepDims::No};
        return convert(op, all.run(ReduceOp::Sum, gains, compute, prim::Average{.share = -1}),
                       dtype);
    }

    // A ratio of means, since the sums could overflow. The host need not see the divisor.
    const NDArray divisor = mean(labelWeights.defined() ? weighted(counts, labelWeights) : counts);
    const NDArray isVoid = logicalOr(divisor == 0, picks.size() == 0);
    return convert(op, where(isVoid, 0, -mean(weighted(counts, gains)) / divisor), dtype);
}

}  // namespace nd
