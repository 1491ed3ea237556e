#pragma once

#include "array/access.hpp"
#include "ops/channel_norm.hpp"

// An array as sets of elements that share their statistics; see `ChannelLayout`. A value for each
// set is a compact vector of float64. Nothing here records a gradient.

namespace nd::detail {

/// What the kernels measure an element from: its distance is `x * unit - pivot`.
struct SetOrigin {
    NDArray units;  ///< powers of two that keep the squares of float64 in range; none for float32
    NDArray pivots;

    NDArray scaled(const NDArray& values) const;
    NDArray unscaled(const NDArray& values) const;
};

/// The mean and the variance of the distances in each set.
struct SetMoments {
    SetOrigin origin;
    NDArray mean;
    NDArray variance;
    double count;  ///< of the elements in a set, on all ranks that take part
};

class ChannelSets {
public:
    /// `x` is compact, and float32 or float64. It may be empty. It has the layout
    /// `groups` times in a row, each with sets of its own and a launch of its own.
    ChannelSets(const char* op, NDArray x, const ChannelLayout& layout,
                std::int64_t groups) noexcept
        : op_(op), x_(std::move(x)), layout_(layout), groups_(groups) {}

    /// Over all ranks, unless `overRanks` is null. `least` is the smallest deviation that matters.
    SetMoments moments(double least, RankSum overRanks) const;

    /// (2, sets): the sums of the gradient, and of its products with the distances.
    /// Without a gradient, those of the distances and of their squares.
    NDArray sums(const SetOrigin& origin, const NDArray& gradient = {}) const;

    /// `distance * slope + intercept`
    NDArray map(const SetOrigin& origin, const NDArray& slopes, const NDArray& intercepts) const;

    /// `(distance * slope + intercept + gradient) * factor`, which overwrites a gradient that has
    /// no other handle.
    NDArray mapGradient(const SetOrigin& origin, const NDArray& slopes, const NDArray& intercepts,
                        const NDArray& gradient, const NDArray& factors) const;

private:
    Shape shapeOfSets() const { return {groups_ * layout_.channels}; }
    NDArray asFourAxes() const;
    NDArray unitsFor(double least, RankSum overRanks) const;
    const double* valuesIn(const NDArray& ofSets, std::int64_t group) const;
    std::size_t byteOffsetOf(std::int64_t group) const;
    ChannelCall callFor(const SetOrigin& origin, const NDArray& gradient, std::int64_t group) const;

    const char* op_;
    NDArray x_;
    ChannelLayout layout_;
    std::int64_t groups_;
};

/// The sum of an array of float64 over all ranks, or the array itself if `overRanks` is null.
NDArray pooled(const NDArray& mine, RankSum overRanks);

}  // namespace nd::detail
