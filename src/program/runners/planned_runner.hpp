#pragma once

#include "program/runners/listing_backend.hpp"
#include "program/runners/memory_plan.hpp"
#include "program/runners/program_runner.hpp"

namespace nd::detail {

/// Runs a program in memory that was planned for it. No call but the constructor uses the heap.
///
/// While the inputs keep their shapes and addresses, each primitive would make the same kernel
/// calls again. So the second such run lists the calls, and later ones make them from the list. A
/// step whose own code touches elements that may change, as in checking indices, still runs whole.
class PlannedRunner final : public ProgramRunner {
public:
    PlannedRunner(const Program& program, MemoryPlan plan)
        : ProgramRunner(program), plan_(std::move(plan)), calls_(program.steps.size()) {}

    const MemoryPlan& plan() const noexcept { return plan_; }

    /// Says why the last call failed.
    Message& message() noexcept { return message_; }

    /// The bytes of the frame and of the list of calls.
    std::size_t tableBytes() noexcept { return frame().bytes() + calls_.bytes(); }

    /// To be called before any input in the frame changes, other than in its elements.
    void forgetCalls() noexcept { stage_ = Stage::New; }

    /// Whether the inputs, which the caller has put in the frame, fit the model.
    bool checkInputs() noexcept;

    /// `block` has the plan's bytes, and `carried` its carried bytes, which a run that fails
    /// may leave half advanced.
    void useMemory(std::byte* block, CarriedState carried) noexcept;

    bool run() noexcept;

    bool isPlanned() const override { return true; }
    void beginStep(std::size_t number) override;
    void endStep() override;
    void noteHostAccess(ValueId value) override;
    std::byte* take(std::size_t bytes) override;
    std::byte* takeOnHost(std::size_t bytes) override;
    std::byte* allocate(ValueId value, std::size_t bytes) override;
    void alias(ValueId value, ValueId source) override;
    void drop(ValueId /*value*/) override {}
    CarriedState carriedState(std::size_t bytes, std::span<const ValueId> starts) override;

private:
    /// What the next run does, if the inputs stay.
    enum class Stage : std::uint8_t { New, Listing, Listed };

    void report(const Message& message) override { message_ = message; }

    template <class Action>
    bool attempt(const Action& action) noexcept;
    bool runSteps() noexcept;
    void runCalls();
    bool requirePlanned(bool fits);

    MemoryPlan plan_;

    std::byte* block_ = nullptr;
    CarriedState carried_;
    CallList::Position position_;
    Stage stage_ = Stage::New;
    CallList calls_;
    ListingBackend listing_{calls_, position_};
    Message message_{};
};

}  // namespace nd::detail
