#include "infer/planned_runner.hpp"

#include <exception>

#include "workspace/heap_bytes.hpp"

namespace nd::detail::infer {

template <class Action>
bool PlannedRunner::attempt(const Action& action) noexcept {
    if (setjmp(exit_) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp): throwing calls the heap
        return false;
    }
    try {
        action();
        return true;
    } catch (const std::exception& error) {  // only a bug in nd leads here
        setMessage(message_, "", "{}", error.what());
        return false;
    }
}

void PlannedRunner::abandon(const Message& message) {
    message_ = message;
    std::longjmp(exit_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
}

bool PlannedRunner::checkInputs() noexcept {
    return attempt([this] { frame_.checkInputs(*this); });
}

bool PlannedRunner::run(std::byte* block, CarriedState carried) noexcept {
    block_ = block;
    carried_ = carried;
    return attempt([this] { frame_.run(*this); });
}

void PlannedRunner::requirePlanned(bool fits) {
    if (!fits) [[unlikely]] {
        fail(program_.steps[step_].label,
             "it needs more memory than it did for the largest inputs");
    }
}

void PlannedRunner::beginStep(std::size_t number) {
    step_ = number;
    scratchUsed_ = 0;
}

std::byte* PlannedRunner::take(std::size_t bytes) {
    const MemoryPlan::Slot slot = plan_.scratch[step_];
    requirePlanned(bytes <= slot.bytes - scratchUsed_);
    return block_ + slot.offset +
           std::exchange(scratchUsed_, scratchUsed_ + roundUp(bytes, defaultAlignment));
}

std::byte* PlannedRunner::make(ValueId value, std::size_t bytes) {
    requirePlanned(bytes <= plan_.values[value].bytes);
    return block_ + plan_.values[value].offset;
}

// A view that was not planned could outlive its source's slot.
void PlannedRunner::share(ValueId value, ValueId source) {
    requirePlanned(plan_.sources[value] == source);
}

CarriedState PlannedRunner::carriedState(std::size_t bytes) {
    const MemoryPlan::Slot slot = plan_.carried[step_];
    if (slot.bytes == 0) {
        return {};
    }
    if (bytes != slot.bytes) {
        fail(program_.steps[step_].label,
             "to carry its state, it needs the batch that was prepared");
    }
    return {carried_.last == nullptr ? nullptr : carried_.last + slot.offset,
            carried_.next + slot.offset};
}

}  // namespace nd::detail::infer
