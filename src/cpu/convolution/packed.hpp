#pragma once

#include <cstdint>
#include <optional>

#include "backend/network_calls.hpp"
#include "cpu/arithmetic.hpp"
#include "cpu/matmul/packed_matrix.hpp"

// The ways to apply packed weights to images whose channels are adjacent. The way follows from the
// weights, strides and dilations alone, since an image's size is not known when they are packed.

namespace nd::detail::cpu {

/// Copies what each pixel's window covers of one group into a row of `patches`.
void gatherPatches(const PackedCall& call, std::int64_t group, Interval pixels, float* patches);

/// Adds the residual to a rectangle of the output, and applies the activation.
void finishPacked(const PackedCall& call, Interval pixels, Interval channels);

/// Applies the activation alone.
void activatePacked(const PackedCall& call, Interval pixels, Interval channels);

/// The activation, if it only bounds the results. Kernels do that in their registers.
std::optional<Clamp> clampOf(const PackedCall& call);

/// For one input and one output to each group. The packed weights are (taps, groups).
void convolveDepthwise(const PackedCall& call);

/// Computes one row of outputs, counted through all images.
using DepthwiseRow = void (*)(const PackedCall& call, std::int64_t row);

/// Null unless the window is a usual one, and the rows and channels fill a tile.
DepthwiseRow findDepthwiseRow(const ConvolutionShape& shape);

/// For Winograd's methods, both counts of channels are multiples of the widest vector.
inline constexpr std::int64_t winogradChannelUnit = 16;
inline constexpr std::int64_t mostWinogradInputs = 1024;

/// Winograd's F(2 x 2, 3 x 3), as in Lavin and Gray (2016): a tile of 4 pixels takes 16 products
/// where it would take 36. Larger tiles save more, but mix into an output some inputs from outside
/// its window, which cancel only up to rounding, and not at all if they are NaN.
namespace winograd {

bool suits(const ConvolutionShape& shape, WeightPacking packing);
std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing);
void pack(const ConvolutionShape& shape, WeightPacking packing, const float* weights,
          std::byte* packed);
void convolvePacked(const PackedCall& call, Scratch& scratch);

}  // namespace winograd

/// The same for a window along the last axis alone, of any size and dilation, in float32.
namespace winograd_line {

bool suits(const ConvolutionShape& shape, WeightPacking packing);
std::int64_t packedBytes(const ConvolutionShape& shape);
void pack(const ConvolutionShape& shape, const float* weights, std::byte* packed);
void convolvePacked(const PackedCall& call, Scratch& scratch);

}  // namespace winograd_line
}  // namespace nd::detail::cpu
