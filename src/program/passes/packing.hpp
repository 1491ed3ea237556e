#pragma once

#include "program/passes/weights.hpp"

// In which format weights are packed.

namespace nd::detail {

struct PackedWeights {
    NDArray bytes;
    WeightPacking packing;
};

/// The packing that keeps narrow weights as they are, unless the kernels have none for them, or the
/// precision asks for another. A window whose results are rounded to 16 bits anyway gets none, so
/// that it may use Winograd's method.
std::optional<WeightPacking> exactPacking(const Weights& weights, const ConvolutionShape& shape,
                                          Precision precision, Device device, bool inputHasLevels);

/// That which rounds weights to the precision.
WeightPacking packingFor(Precision precision);

/// Packs compact float32. They stay so if the wanted format gains nothing, or they do not fit it.
PackedWeights packFloats(const NDArray& weights, const ConvolutionShape& shape,
                         WeightPacking wanted, Device device);

/// For the host.
PackedWeights packLevels(const Weights::Levels& levels, const ConvolutionShape& shape,
                         WeightPacking packing);

}  // namespace nd::detail
