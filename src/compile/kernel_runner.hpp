#pragma once

#include <vector>

#include "compile/command_reader.hpp"
#include "compile/kernel_program.hpp"
#include "workspace/backlog/backlog.hpp"

namespace nd::detail {

class WorkspaceCore;

/// Runs programs on the buffers of a backlog. It makes no heap call once its lists have grown.
///
/// Temporaries come from a workspace one by one, so that this learns their lifetimes. On a GPU they
/// are all placed before any kernel is launched. If they lie where they did before, one CUDA graph
/// stands for the launches.
class KernelRunner final : Scratch {
public:
    struct Job {
        KernelProgram& program;
        std::span<Backlog::Slot> slots;

        std::span<const Word> numbers;
        Device device;
        WorkspaceCore* workspace;  ///< open, or null for the heap
        bool isOwnThread;          ///< of the backlog
    };

    enum class Outcome : std::uint8_t { Launched, Captured, Replayed, Refused };

    Outcome run(const Job& job);

    /// After a failure, the actions whose kernels have not run.
    std::span<const Timetable::Action> undone() const noexcept { return undone_; }

    /// The most that a kernel has asked for at once.
    std::size_t mostScratch() const noexcept { return mostScratch_; }

    /// Why CUDA would not make a graph.
    const char* refusal() const noexcept { return refusal_; }

private:
    friend class CommandReader<KernelRunner>;

    void bindOlderSlots();
    Ref newTemporary(const char* op, std::size_t bytes) const;
    void placeSlot(SlotId number);
    void dropSlot(SlotId number, bool isHoldingBack) noexcept;
    void launch(const Timetable::Action& action);
    void runStraight();
    void runTimed(const Timetable::Action& action);

    // In kernel_graphs.cpp.
    std::size_t placeAhead();
    bool takeScratchAhead(const KernelProgram::Step& step);
    void launchPlaced(std::size_t count);
    Outcome launchAsGraph();
    KernelProgram::Graph& graphForThisRun();
    void uploadNumbers();

    std::byte* take(std::size_t bytes) override;

    // For the reader.
    void* place(Word word, OperandUse /*use*/) const noexcept {
        return addresses_[operand::slotOf(word)] + operand::offsetOf(word);
    }
    const void* number(Word word, bool /*isTunable*/) const noexcept {
        return &job_->numbers[operand::indexOf(word)];
    }
    const void* numberOnDevice(Word word) const noexcept {
        return deviceNumbers_ != nullptr ? deviceNumbers_ + operand::indexOf(word) : nullptr;
    }

    const Job* job_ = nullptr;
    const Backend* backend_ = nullptr;
    KernelProgram::Step* step_ = nullptr;
    std::span<const Timetable::Action> undone_;
    std::vector<std::byte*> addresses_;
    std::vector<Ref> temporaries_;
    std::vector<Ref> scratch_;
    std::size_t mostScratch_ = 0;
    CommandRoom room_;

    std::vector<Word> conditions_;      // of a graph; they end with what `placeAhead` has placed
    const Word* nextPlaced_ = nullptr;  // among those, while `launchPlaced` runs
    std::size_t firstPlaced_ = 0;
    std::size_t scratchTaken_ = 0;
    const Word* deviceNumbers_ = nullptr;
    const char* refusal_ = nullptr;
};

}  // namespace nd::detail
