#include <hwy/targets.h>

#include "cpu/kernels.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"
#include "cpu/narrow/instructions.hpp"

namespace nd::detail {
namespace {

class CpuBackend final : public Backend {
public:
    void copy(Extents shape, Strided in, Strided out) const override { cpu::copy(shape, in, out); }

    void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
             const Strided& out) const override {
        cpu::map(op, compute, shape, in, out);
    }

    void chain(const ChainCall& call, Scratch& scratch) const override {
        cpu::chain(call, scratch);
    }

    void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
                Scratch& scratch) const override {
        cpu::reduce(reducer, compute, lanes, in, out, scratch);
    }

    void scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const override {
        cpu::scan(lanes, in, out, scratch);
    }

    void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                 std::int64_t* out, Scratch& scratch) const override {
        cpu::argsort(order, lanes, count, in, out, scratch);
    }

    void gather(Extents shape, const Indexed& source, Strided out) const override {
        cpu::gather(shape, source, out);
    }

    void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                 Scratch& /*scratch*/) const override {
        cpu::scatter(mode, shape, in, target);
    }

    void matmul(const MatmulCall& call, Scratch& scratch) const override {
        cpu::matmul(call, scratch);
    }

    void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const override {
        cpu::softmax(kind, lanes, in, out);
    }

    void softmaxGradient(const SoftmaxGradientCall& call) const override {
        cpu::softmaxGradient(call);
    }

    void normalize(const NormCall& call) const override { cpu::normalize(call); }

    void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch) const override {
        cpu::sumChannels(call, sums, scratch);
    }

    void mapChannels(const ChannelCall& call, const ChannelMap& map) const override {
        cpu::mapChannels(call, map);
    }

    void convolve(const ConvolutionCall& call, Scratch& scratch) const override {
        cpu::convolve(call, scratch);
    }

    void pool(const PoolCall& call) const override { cpu::pool(call); }

    std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing) const override {
        return cpu::packedBytes(shape, packing);
    }

    void packWeights(const ConvolutionShape& shape, WeightPacking packing,
                     const PlainWeights& weights, std::byte* packed) const override {
        cpu::packWeights(shape, packing, weights, packed);
    }

    void convolvePacked(const PackedCall& call, Scratch& scratch) const override {
        cpu::convolvePacked(call, scratch);
    }

    void recur(Directions directions, Scratch& scratch) const override {
        cpu::recur(directions, scratch);
    }

    void recurBackward(const RecurrentGradientCall& call, Scratch& /*scratch*/) const override {
        cpu::recurBackward(call);
    }

    void attend(const AttentionCall& call, Scratch& scratch) const override {
        cpu::attend(call, scratch);
    }

    void random(const RandomCall& call) const override { cpu::random(call); }
    void update(const UpdateCall& call) const override { cpu::update(call); }
};

constexpr CpuBackend instance;

}  // namespace

constinit const Backend& cpuBackend = instance;

std::int64_t hostPanelWidth() {
    return cpu::gemmPanelWidth();
}

void describeCpu(SystemInfo& info) {
    info.simdTarget = hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
    cpu::describeMatmul(info);
    cpu::describePrecisions(info);
}

}  // namespace nd::detail
