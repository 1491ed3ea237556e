#pragma once

#include <vector>

#include "backend/command_backend.hpp"
#include "compile/listing.hpp"
#include "workspace/backlog/backlog.hpp"

namespace nd::detail {

/// The back end of a compiled function, which writes each kernel call down.
class CommandBacklog : public CommandBackend<CommandBacklog, Backlog> {
public:
    std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing) const final;
    void packWeights(const ConvolutionShape& shape, WeightPacking packing,
                     const PlainWeights& weights, std::byte* packed) const final;

protected:
    CommandBacklog() = default;
    ~CommandBacklog() = default;

    /// As `Backlog::run`. The key starts with the commands' words, and has the slots' facts too.
    virtual void runRecorded(const Recorded& recorded, std::span<const Word> key,
                             std::span<Slot> slots, Flush& flush) = 0;

private:
    friend CommandBackend;
    struct Naming;

    template <class C>
    void record(C command, Scratch& scratch) const;

    void run(std::span<Slot> slots, Flush& flush) final;

    WordList words_;
    WordList numbers_;
    std::vector<const char*> ops_;
    std::vector<SlotFacts> facts_;
};

extern template class CommandBackend<CommandBacklog, Backlog>;

}  // namespace nd::detail
