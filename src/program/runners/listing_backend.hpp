#pragma once

#include "backend/command_backend.hpp"
#include "program/runners/call_list.hpp"

namespace nd::detail {

/// The host's back end, which also adds each call to a list. Whatever an argument points to on its
/// caller's stack, such as strides, is copied.
class ListingBackend final : public CommandBackend<ListingBackend> {
public:
    /// `position` is where the run is at the time of each call.
    ListingBackend(CallList& list, const CallList::Position& position) noexcept
        : list_(list), position_(position) {}

    std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing) const override;
    void packWeights(const ConvolutionShape& shape, WeightPacking packing,
                     const PlainWeights& weights, std::byte* packed) const override;

private:
    friend CommandBackend;

    template <class C>
    void record(const C& command, Scratch& scratch) const;

    CallList& list_;
    const CallList::Position& position_;
};

extern template class CommandBackend<ListingBackend>;

}  // namespace nd::detail
