// Normalization by channels. In training, batch normalization passes over the array twice, forward
// and backward: once to sum, and once to write. All else is arithmetic on one value for each
// channel.

#include "ops/channel_norm.hpp"

#include <cmath>
#include <utility>

#include <nd/assembly.hpp>
#include <nd/elementwise.hpp>
#include <nd/normalization.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "autograd/pass.hpp"
#include "core/fail.hpp"
#include "ops/channel_sets.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

/// An element is standardized as `(distance - mean) * inverseDeviation`.
struct Standardization {
    SetOrigin origin;
    NDArray mean;
    NDArray inverseDeviation;
};

/// What forward and backward know of a call, beside its arrays.
struct ChannelNorm {
    const char* op;
    ChannelLayout layout;
    DType dtype;       ///< of the result
    double count = 0;  ///< of a set
    RankSum overRanks = nullptr;
    std::int64_t groups = 1;
    double epsilon = 0;

    ChannelSets setsOf(const NDArray& x) const {
        return {op, compactAs(op, stopGradient(x), computeType(dtype)), layout, groups};
    }
};

void checkPerChannel(const char* op, const char* name, const NDArray& values, const NDArray& x,
                     std::size_t axis) {
    checkUsable(op, values);
    checkSameDevice(op, x, values);
    if (values.shape() != Shape{x.shape()[axis]}) {
        fail(
            "{}: the shape {} has {} channels along axis {}, but the {} has the shape {}. Are the "
            "channels on another axis?",
            op, x.shape(), x.shape()[axis], axis, name, values.shape());
    }
}

/// Checks what the two ops have in common.
ChannelNorm channelNormOf(const char* op, const NDArray& x, const NDArray& scale,
                          const NDArray& shift, std::size_t axis) {
    DType dtype = x.dtype();
    for (const auto& [name, values] : {std::pair{"scale", &scale}, {"shift", &shift}}) {
        if (values->defined()) {
            checkPerChannel(op, name, *values, x, axis);
            dtype = promoteTypes(dtype, values->dtype());
        }
    }
    const Lanes lanes = lanesAlong(x.shape(), axis);
    refuseComplex(op, dtype);
    return {op, {lanes.outer, lanes.length, lanes.inner}, floatingType(dtype)};
}

Standardization standardizationBy(const SetMoments& moments, double epsilon) {
    const NDArray& units = moments.origin.units;
    // Beside huge elements the scaled epsilon underflows, but its root does not.
    NDArray deviation = units.defined() ? maximum(sqrt(moments.variance + units * epsilon * units),
                                                  units * std::sqrt(epsilon))
                                        : sqrt(moments.variance + epsilon);
    return {moments.origin, moments.mean, reciprocal(std::move(deviation))};
}

/// The op in other ops, without its shift and without other ranks.
NDArray channelNormFormula(const ChannelNorm& norm, const NDArray& x, const NDArray& scale) {
    const auto [outer, channels, inner] = norm.layout;
    const NDArray sets = reshapeAs(norm.op, convert(norm.op, x, computeType(norm.dtype)),
                                   {norm.groups, outer, channels, inner});
    NDArray y = (sets - mean(sets, {1, 3}, KeepDims::Yes)) /
                sqrt(var(sets, {1, 3}, KeepDims::Yes) + norm.epsilon);
    y = scale.defined() ? y * reshapeAs(norm.op, scale, {norm.groups, 1, channels, 1}) : y;
    return reshapeAs(norm.op, y, x.shape());
}

void channelNormBackward(const ChannelNorm& norm, const Backward& backward) {
    Pass& pass = Pass::of(backward);
    const NDArray& scale = backward.saved(1);
    if (Pass::isRecorded() && norm.overRanks == nullptr) {
        const auto [outer, channels, inner] = norm.layout;
        const NDArray g = convert(norm.op, backward.gradient(), computeType(norm.dtype));
        backward.give(2, ravel(sum(reshape(g, {norm.groups, outer, channels, inner}), {1, 3})));
        pass.continueAt(channelNormFormula(norm, backward.saved(0), scale));
        return;
    }
    const Pass::FirstOrderOnly once{pass, "Use the statistics of each rank by itself"};
    const SetOrigin origin{backward.saved(2), backward.saved(3)};
    const NDArray& mean = backward.saved(4);
    const NDArray& inverseDeviation = backward.saved(5);
    const ChannelSets sets = norm.setsOf(backward.saved(0));
    const NDArray g =
        compactAs(norm.op, std::exchange(pass.gradient(), {}), computeType(norm.dtype));

    // The sum of the gradient's products with the standardized elements.
    const auto along = [&](const NDArray& sums) {
        return chain(sums[1] - chain(sums[0], mean), inverseDeviation);
    };
    const NDArray mine = sets.sums(origin, g);
    if (backward.needs(1)) {
        backward.give(1, along(mine));
    }
    backward.give(2, mine[0]);
    if (!backward.needs(0)) {
        return;
    }
    const NDArray means = pooled(mine, norm.overRanks) / norm.count;
    const NDArray slopes = -chain(along(means), inverseDeviation);
    const NDArray factors =
        origin.scaled(scale.defined() ? chain(inverseDeviation, scale) : inverseDeviation);
    backward.give(0,
                  sets.mapGradient(origin, slopes, -(means[0] + chain(slopes, mean)), g, factors));
}

/// By the statistics of `x` itself, which it writes to `moments`.
NDArray normalizeSets(ChannelNorm norm, const NDArray& x, const NDArray& scale,
                      const NDArray& shift, double epsilon, SetMoments& moments) {
    Standardization standard;
    NDArray y;
    {
        const NoGrad noGrad;
        const ChannelSets sets = norm.setsOf(x);
        moments = sets.moments(std::sqrt(epsilon), norm.overRanks);
        norm.count = moments.count;
        norm.epsilon = epsilon;
        standard = standardizationBy(moments, epsilon);
        const NDArray slopes =
            scale.defined() ? standard.inverseDeviation * scale : standard.inverseDeviation;
        const NDArray missed = chain(standard.mean, slopes);
        y = sets.map(standard.origin, slopes, shift.defined() ? shift - missed : -missed);
    }
    y = withGradient<Derivatives::All>(
        norm.op, std::move(y), {x, scale, shift},
        {x, scale, standard.origin.units, standard.origin.pivots, standard.mean,
         standard.inverseDeviation},
        [norm](const Backward& backward) { channelNormBackward(norm, backward); });
    return convert(norm.op, y, norm.dtype);
}

/// The kernels of batch normalization take the channels where they are, and so save two transposes
/// and, in backward, several passes. But they are no primitive, and need a launch for each example.
bool suitsChannelKernels(const NDArray& x) {
    constexpr std::int64_t leastOfExample = 1 << 12;  // below this, the launches cost more
    return x.device() == Device::cpu() && activeTracer == nullptr && activeDeferral == nullptr &&
           x.size() > 0 && x.size() / x.shape()[0] >= leastOfExample;
}

void checkRunningStatistic(const char* name, const NDArray& values, const NDArray& x,
                           std::size_t axis) {
    checkPerChannel("batchNorm", name, values, x, axis);
    if (!isFloating(values.dtype()) || tracks(values)) {
        fail("batchNorm: the running {} must be floating and collect no gradient, but it is {}{}",
             name, values.dtype(), tracks(values) ? " and collects one" : "");
    }
}

/// The variance is scaled down first, since it may fit only then.
void moveToward(const SetMoments& batch, double momentum, const NDArray& mean,
                const NDArray& variance) {
    const SetOrigin& origin = batch.origin;
    const double unbiased = batch.count / (batch.count - 1);
    const NDArray ofMean = origin.unscaled((origin.pivots + batch.mean) * momentum);
    const NDArray ofVariance =
        origin.unscaled(origin.unscaled(batch.variance * (momentum * unbiased)));
    const NDArray newMean = multiplyAdd(mean, 1 - momentum, ofMean);
    const NDArray newVariance = multiplyAdd(variance, 1 - momentum, ofVariance);
    copyInto("batchNorm", newMean, mean);
    copyInto("batchNorm", newVariance, variance);
}

}  // namespace

double detail::checkedEpsilon(const char* op, double epsilon) {
    if (!std::isfinite(epsilon) || epsilon < 0) {
        fail("{}: epsilon must be 0 or more, but is {}", op, epsilon);
    }
    return epsilon;
}

double detail::checkedMomentum(const char* op, double momentum) {
    if (std::isnan(momentum) || momentum < 0 || momentum > 1) {
        fail("{}: the momentum must lie in [0, 1], but is {}", op, momentum);
    }
    return momentum;
}

NDArray batchNorm(const NDArray& x, const NDArray& scale, const NDArray& shift, const NDArray& mean,
                  const NDArray& variance, const BatchNormOptions& options) {
    constexpr const char* op = "batchNorm";
    checkUsable(op, x);
    const std::size_t axis = checkedAxis(op, options.axis, x.ndim());
    const double epsilon = checkedEpsilon(op, options.epsilon);
    const double momentum = checkedMomentum(op, options.momentum);
    ChannelNorm norm = channelNormOf(op, x, scale, shift, axis);
    checkRunningStatistic("mean", mean, x, axis);
    checkRunningStatistic("variance", variance, x, axis);
    if (!options.training) {
        return apply(
            op, prim::BatchNorm{static_cast<std::int64_t>(axis), epsilon},
            {convert(op, x, norm.dtype), ifDefined(scale), ifDefined(shift), mean, variance});
    }
    norm.overRanks = statisticsOverRanks;
    SetMoments batch;
    NDArray y = normalizeSets(norm, x, scale, shift, epsilon, batch);
    if (batch.count < 2) {
        fail("{}: training needs two values or more for each channel, but the shape is {}", op,
             x.shape());
    }
    moveToward(batch, momentum, mean, variance);
    return y;
}

NDArray instanceNorm(const NDArray& x, const NDArray& scale, const NDArray& shift, Index axis,
                     double epsilon) {
    constexpr const char* op = "instanceNorm";
    checkUsable(op, x);
    checkedEpsilon(op, epsilon);
    const std::size_t along = checkedAxis(op, axis, x.ndim());
    if (x.ndim() < 3 || along == 0) {
        fail(
            "{}: it needs the examples on axis 0, the channels on another, and a third to take "
            "statistics over, but the shape is {} and the channels' axis {}",
            op, x.shape(), along);
    }
    ChannelNorm norm = channelNormOf(op, x, scale, shift, along);
    const DType dtype = norm.dtype;
    if (suitsChannelKernels(x)) {
        const std::int64_t examples = x.shape()[0];
        norm.layout.outer /= examples;
        (along == 1 ? norm.layout.channels : norm.groups) *= examples;
        const auto forEachSet = [&](const NDArray& values) {
            return values.defined() ? tile(values, {examples}) : values;
        };
        SetMoments moments;
        return normalizeSets(norm, x, forEachSet(scale), forEachSet(shift), epsilon, moments);
    }
    const NDArray planes = moveAxis(convert(op, x, computeType(dtype)), along, 1);
    NDArray y = asContiguous(
        moveAxis(apply(op, prim::LayerNorm{2, epsilon}, {asContiguous(planes)}), 1, along));
    if (scale.defined() || shift.defined()) {
        Axes later;
        while (along + 1 + later.size() < x.ndim()) {
            later.append(later.size() + 1);
        }
        const NDArray factors = scale.defined() ? expandDims(scale, later) : scale;
        const NDArray offsets = shift.defined() ? expandDims(shift, later) : shift;
        y = multiplyAdd(std::move(y), scale.defined() ? Operand{factors} : 1,
                        shift.defined() ? Operand{offsets} : 0);
    }
    return convert(op, y, dtype);
}

}  // namespace nd
