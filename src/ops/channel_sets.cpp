#include "ops/channel_sets.hpp"

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "primitive/apply_map.hpp"

namespace nd::detail {

NDArray SetOrigin::scaled(const NDArray& values) const {
    return units.defined() ? values * units : values;
}

NDArray SetOrigin::unscaled(const NDArray& values) const {
    return units.defined() ? values / units : values;
}

NDArray pooled(const NDArray& mine, RankSum overRanks) {
    if (overRanks == nullptr) {
        return mine;
    }
    NDArray all = mine.dup();
    overRanks(all);
    return all;
}

NDArray ChannelSets::asFourAxes() const {
    return reshape(x_, {groups_, layout_.outer, layout_.channels, layout_.inner});
}

// With these, the squares of the largest distance and of the smallest both stay within 2^±950.
NDArray ChannelSets::unitsFor(double least, RankSum overRanks) const {
    NDArray largest = full(shapeOfSets(), least, DType::Float64, x_.device());
    if (x_.size() > 0) {
        const NDArray x = asFourAxes();
        largest = ravel(maximum(maximum(max(x, {1, 3}), -min(x, {1, 3})), least));
    }
    largest = pooled(largest, overRanks);
    return where(largest > 0x1p400, 0x1p-600, where(largest < 0x1p-400, 0x1p600, 1.0));
}

// One pass is enough for float32. The pivot is an element, and so within sqrt(count) deviations of
// the mean, and float64 has the digits for what then cancels. Equal elements give exactly 0.
SetMoments ChannelSets::moments(double least, RankSum overRanks) const {
    const bool isWidest = x_.dtype() == DType::Float64;
    SetOrigin origin{isWidest ? unitsFor(least, overRanks) : NDArray{}};
    origin.pivots = x_.size() == 0
                        ? zeros(shapeOfSets(), DType::Float64, x_.device())
                        : origin.scaled(ravel(compactCopy(op_, asFourAxes()(Slice{}, 0, Slice{}, 0),
                                                          DType::Float64)));
    auto count = static_cast<double>(layout_.setSize());
    if (overRanks != nullptr) {
        const NDArray mine = full({1}, count, DType::Float64, x_.device());
        const NDArray all = pooled(concatenate({mine, origin.pivots * count}), overRanks);
        count = all[0].item<double>();
        origin.pivots = all[Slice{1}] / count;
    }
    const auto findMeans = [&] { return pooled(sums(origin), overRanks) / count; };
    if (isWidest) {
        origin.pivots = origin.pivots + findMeans()[0];
    }
    const NDArray means = findMeans();
    return {origin, means[0], maximum(means[1] - square(means[0]), 0), count};
}

const double* ChannelSets::valuesIn(const NDArray& ofSets, std::int64_t group) const {
    return ofSets.defined()
               ? reinterpret_cast<const double*>(readData(op_, ofSets)) + group * layout_.channels
               : nullptr;
}

std::size_t ChannelSets::byteOffsetOf(std::int64_t group) const {
    return static_cast<std::size_t>(group * layout_.channels * layout_.setSize()) *
           itemSize(x_.dtype());
}

ChannelCall ChannelSets::callFor(const SetOrigin& origin, const NDArray& gradient,
                                 std::int64_t group) const {
    return {
        .dtype = x_.dtype(),
        .layout = layout_,
        .in = readData(op_, x_) + byteOffsetOf(group),
        .gradient = gradient.defined() ? readData(op_, gradient) + byteOffsetOf(group) : nullptr,
        .units = valuesIn(origin.units, group),
        .pivots = valuesIn(origin.pivots, group)};
}

NDArray ChannelSets::sums(const SetOrigin& origin, const NDArray& gradient) const {
    if (x_.size() == 0) {
        return zeros({2, shapeOfSets()[0]}, DType::Float64, x_.device());
    }
    NDArray result = allocate(op_, {2 * groups_, layout_.channels}, DType::Float64, x_.device());
    for (std::int64_t group = 0; group < groups_; ++group) {
        OpScratch scratch{op_, x_};
        backendOf(x_).sumChannels(
            callFor(origin, gradient, group),
            reinterpret_cast<double*>(writeData(op_, result)) + 2 * group * layout_.channels,
            scratch);
    }
    return groups_ == 1 ? result
                        : reshape(swapAxes(reshape(result, {groups_, 2, -1}), 0, 1), {2, -1});
}

NDArray ChannelSets::map(const SetOrigin& origin, const NDArray& slopes,
                         const NDArray& intercepts) const {
    return mapGradient(origin, slopes, intercepts, {}, {});
}

NDArray ChannelSets::mapGradient(const SetOrigin& origin, const NDArray& slopes,
                                 const NDArray& intercepts, const NDArray& gradient,
                                 const NDArray& factors) const {
    NDArray out = gradient.defined() && canHoldResult(gradient) ? gradient : allocateLike(op_, x_);
    for (std::int64_t group = 0; group < groups_ && x_.size() > 0; ++group) {
        backendOf(x_).mapChannels(
            callFor(origin, gradient, group),
            {valuesIn(slopes, group), valuesIn(intercepts, group), valuesIn(factors, group),
             writeData(op_, out) + byteOffsetOf(group)});
    }
    return out;
}

}  // namespace nd::detail
