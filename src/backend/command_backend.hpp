#pragma once

#include "backend/commands.hpp"

namespace nd::detail {

/// A back end that hands each kernel call to `Derived::record(command, scratch)`. `Base` is
/// `Backend`, or derives from it. The two functions for packing weights are left to `Derived`.
template <class Derived, class Base = Backend>
class CommandBackend : public Base {
public:
    void copy(Extents shape, Strided in, Strided out) const final {
        pass(command::Copy{shape, in, out});
    }
    void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
             const Strided& out) const final {
        pass(command::Map{op, compute, shape, in, out});
    }
    void chain(const ChainCall& call, Scratch& scratch) const final {
        pass(command::Chain{call}, scratch);
    }
    void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
                Scratch& scratch) const final {
        pass(command::Reduce{reducer, compute, lanes, in, out}, scratch);
    }
    void scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const final {
        pass(command::Scan{lanes, in, out}, scratch);
    }
    void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                 std::int64_t* out, Scratch& scratch) const final {
        pass(command::Argsort{order, lanes, count, in, out}, scratch);
    }
    void gather(Extents shape, const Indexed& source, Strided out) const final {
        pass(command::Gather{shape, source, out});
    }
    void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                 Scratch& scratch) const final {
        pass(command::Scatter{mode, shape, in, target}, scratch);
    }
    void matmul(const MatmulCall& call, Scratch& scratch) const final {
        pass(command::Matmul{call}, scratch);
    }
    void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const final {
        pass(command::Softmax{kind, lanes, in, out});
    }
    void softmaxGradient(const SoftmaxGradientCall& call) const final {
        pass(command::SoftmaxGradient{call});
    }
    void normalize(const NormCall& call) const final { pass(command::Normalize{call}); }
    void convolve(const ConvolutionCall& call, Scratch& scratch) const final {
        pass(command::Convolve{call}, scratch);
    }
    void pool(const PoolCall& call) const final { pass(command::Pool{call}); }
    void convolvePacked(const PackedCall& call, Scratch& scratch) const final {
        pass(command::ConvolvePacked{call}, scratch);
    }
    void recur(Directions directions, Scratch& scratch) const final {
        pass(command::Recur{directions}, scratch);
    }
    void recurBackward(const RecurrentGradientCall& call, Scratch& scratch) const final {
        pass(command::RecurBackward{call}, scratch);
    }
    void attend(const AttentionCall& call, Scratch& scratch) const final {
        pass(command::Attend{call}, scratch);
    }
    void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch) const final {
        pass(command::SumChannels{call, sums}, scratch);
    }
    void mapChannels(const ChannelCall& call, const ChannelMap& map) const final {
        pass(command::MapChannels{call, map});
    }
    void random(const RandomCall& call) const final { pass(command::Random{call}); }
    void update(const UpdateCall& call) const final { pass(command::Update{call}); }

protected:
    ~CommandBackend() = default;

private:
    friend Derived;
    CommandBackend() = default;

    template <class C>
    void pass(const C& command, Scratch& scratch = noScratch) const {
        static_cast<const Derived&>(*this).record(command, scratch);
    }
};

}  // namespace nd::detail
