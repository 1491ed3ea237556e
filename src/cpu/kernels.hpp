#pragma once

#include "backend/backend.hpp"

/// The host's kernel families. `Backend` states the contract of each.
namespace nd::detail::cpu {

void copy(Extents shape, Strided in, Strided out);
void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in, const Strided& out);
void chain(const ChainCall& call, Scratch& scratch);
void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
            Scratch& scratch);
void scan(Lanes lanes, Compact in, void* out, Scratch& scratch);
void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
             std::int64_t* out, Scratch& scratch);
void gather(Extents shape, const Indexed& source, Strided out);
void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target);
void matmul(const MatmulCall& call, Scratch& scratch);
void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out);
void softmaxGradient(const SoftmaxGradientCall& call);
void normalize(const NormCall& call);
void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch);
void mapChannels(const ChannelCall& call, const ChannelMap& map);
void convolve(const ConvolutionCall& call, Scratch& scratch);
void pool(const PoolCall& call);
std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing);
void packWeights(const ConvolutionShape& shape, WeightPacking packing, const PlainWeights& weights,
                 std::byte* packed);
void convolvePacked(const PackedCall& call, Scratch& scratch);
void recur(Directions directions, Scratch& scratch);
void recurBackward(const RecurrentGradientCall& call);
void attend(const AttentionCall& call, Scratch& scratch);
void random(const RandomCall& call);
void update(const UpdateCall& call);

/// `softmax` for some lanes of an array, with the bits that they would get in the whole.
void softmaxOfPart(SoftmaxKind kind, Lanes lanes, std::int64_t allOuter, Compact in, void* out);

/// Fills in `blasKernel` and `largeMatmul`.
void describeMatmul(SystemInfo& info);

}  // namespace nd::detail::cpu
