#pragma once

#include "backend/backend.hpp"
#include "program/runners/call_list.hpp"

namespace nd::detail {

/// The host's back end, which also adds each call to a list. Whatever an argument points to on its
/// caller's stack, such as strides, is copied.
class ListingBackend final : public Backend {
public:
    /// `position` is where the run is at the time of each call.
    ListingBackend(CallList& list, const CallList::Position& position) noexcept
        : list_(list), position_(position) {}

    void copy(Extents shape, Strided in, Strided out) const override;
    void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
             const Strided& out) const override;
    void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
                Scratch& scratch) const override;
    void scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const override;
    void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                 std::int64_t* out, Scratch& scratch) const override;
    void gather(Extents shape, const Indexed& source, Strided out) const override;
    void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                 Scratch& scratch) const override;
    void matmul(const MatmulCall& call, Scratch& scratch) const override;
    void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const override;
    void normalize(const NormCall& call) const override;
    void convolve(const ConvolutionCall& call, Scratch& scratch) const override;
    void pool(const PoolCall& call) const override;
    void convolvePacked(const PackedCall& call, Scratch& scratch) const override;
    void recur(Directions directions, Scratch& scratch) const override;
    void attend(const AttentionCall& call, Scratch& scratch) const override;
    void mapChannels(const ChannelCall& call, const ChannelMap& map) const override;

    // No primitive calls these. One that did would run whole each time.

    void chain(const ChainCall& call, Scratch& scratch) const override {
        unlisted().chain(call, scratch);
    }
    void softmaxGradient(const SoftmaxGradientCall& call) const override {
        unlisted().softmaxGradient(call);
    }
    std::int64_t packedSize(const ConvolutionShape& shape) const override {
        return unlisted().packedSize(shape);
    }
    void packWeights(const ConvolutionShape& shape, const float* weights,
                     float* packed) const override {
        unlisted().packWeights(shape, weights, packed);
    }
    void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch) const override {
        unlisted().sumChannels(call, sums, scratch);
    }
    void random(const RandomCall& call) const override { unlisted().random(call); }
    void adam(const AdamCall& call) const override { unlisted().adam(call); }

private:
    const Backend& unlisted() const noexcept {
        list_.giveUpStep();
        return cpuBackend;
    }

    /// Lists a call that takes no scratch.
    template <class Call>
    void add(const Call& call) const noexcept {
        list_.add(position_, [call](Scratch& /*scratch*/) { call(); });
    }

    Extents kept(Extents shape) const noexcept;
    Strided kept(Strided operand, std::size_t rank) const noexcept;
    Indexed kept(Indexed operand, std::size_t rank) const noexcept;
    Sequence kept(Sequence operand) const noexcept;

    CallList& list_;
    const CallList::Position& position_;
};

}  // namespace nd::detail
