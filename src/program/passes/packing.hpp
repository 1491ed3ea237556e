#pragma once

#include "program/passes/weights.hpp"

// In which format weights are packed.

namespace nd::detail {

/// The packing that keeps narrow weights as they are, unless the kernels have none for them, or the
/// precision asks for another. A window whose results are rounded to 16 bits anyway gets none, so
/// that it may use Winograd's method.
std::optional<WeightPacking> exactPacking(const Weights& weights, const ConvolutionShape& shape,
                                          Precision precision, Device device, bool inputHasLevels);

/// That which rounds weights to the precision.
WeightPacking packingFor(Precision precision);

/// Float32 weights as (outputs, inputs and taps), which may be costly to hold all at once.
struct FloatRows {
    std::function<NDArray(std::int64_t first, std::int64_t count)> get;
    std::int64_t fewest = INT64_MAX;  ///< the count that is worth a call; by default all
};

/// They stay float32 if the wanted format gains nothing, or they do not fit it.
PackedWeights packFloats(const FloatRows& rows, const ConvolutionShape& shape, WeightPacking wanted,
                         Device device);

/// For the host.
PackedWeights packLevels(const Weights::Levels& levels, const ConvolutionShape& shape,
                         WeightPacking packing);

}  // namespace nd::detail
