#pragma once

#include <vector>

#include "compile/listing.hpp"
#include "workspace/backlog/backlog.hpp"

namespace nd::detail {

/// The back end of a compiled function, which writes each kernel call down.
class CommandBacklog : public Backlog {
public:
    void copy(Extents shape, Strided in, Strided out) const final;
    void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
             const Strided& out) const final;
    void chain(const ChainCall& call, Scratch& scratch) const final;
    void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
                Scratch& scratch) const final;
    void scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const final;
    void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                 std::int64_t* out, Scratch& scratch) const final;
    void gather(Extents shape, const Indexed& source, Strided out) const final;
    void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                 Scratch& scratch) const final;
    void matmul(const MatmulCall& call, Scratch& scratch) const final;
    void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const final;
    void softmaxGradient(const SoftmaxGradientCall& call) const final;
    void normalize(const NormCall& call) const final;
    void convolve(const ConvolutionCall& call, Scratch& scratch) const final;
    void pool(const PoolCall& call) const final;
    std::int64_t packedSize(const ConvolutionShape& shape) const final;
    void packWeights(const ConvolutionShape& shape, const float* weights,
                     float* packed) const final;
    void convolvePacked(const PackedCall& call, Scratch& scratch) const final;
    void recur(Directions directions, Scratch& scratch) const final;
    void attend(const AttentionCall& call, Scratch& scratch) const final;
    void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch) const final;
    void mapChannels(const ChannelCall& call, const ChannelMap& map) const final;
    void random(const RandomCall& call) const final;
    void adam(const AdamCall& call) const final;

protected:
    CommandBacklog() = default;
    ~CommandBacklog() = default;

    /// As `Backlog::run`. The key starts with the commands' words, and has the slots' facts too.
    virtual void runRecorded(const Recorded& recorded, std::span<const Word> key,
                             std::span<Slot> slots, Flush& flush) = 0;

private:
    struct Naming;

    template <class C>
    void record(C command) const;

    void run(std::span<Slot> slots, Flush& flush) final;

    WordList words_;
    WordList numbers_;
    std::vector<const char*> ops_;
    std::vector<SlotFacts> facts_;
};

}  // namespace nd::detail
