#include "program/runners/planned_runner.hpp"

#include <exception>

#include "workspace/memory/heap_bytes.hpp"

namespace nd::detail {

template <class Action>
bool PlannedRunner::attempt(const Action& action) noexcept {
    setFailed(false);
    try {
        action();
        return !hasFailed();
    } catch (const std::exception& error) {  // only a bug in nd leads here
        setMessage(message_, "", "{}", error.what());
        return false;
    }
}

bool PlannedRunner::checkInputs() noexcept {
    return attempt([this] { detail::checkInputs(program(), frame().tensors(), *this); });
}

void PlannedRunner::useMemory(std::byte* block, CarriedState carried) noexcept {
    block_ = block;
    carried_ = carried;
    forgetCalls();
}

bool PlannedRunner::run() noexcept {
    return stage_ == Stage::Listed ? attempt([this] { runCalls(); }) : runSteps();
}

[[gnu::noinline]] bool PlannedRunner::runSteps() noexcept {
    calls_.clear();
    setBackend(stage_ == Stage::Listing ? &listing_ : nullptr);
    const bool hasEnded = attempt([this] { runAll(); });
    setBackend(nullptr);
    if (hasEnded) {
        stage_ = stage_ == Stage::New ? Stage::Listing : Stage::Listed;
    }
    return hasEnded;
}

void PlannedRunner::runCalls() {
    for (const auto* entry = calls_.first(); entry != nullptr && !hasFailed();
         entry = entry->next) {
        if (entry->call != nullptr) {
            position_ = entry->position;
            entry->call(*entry, *this);
        } else {
            runStep(entry->position.step, frame(), Device::cpu());
        }
    }
}

bool PlannedRunner::requirePlanned(bool fits) {
    if (!fits) [[unlikely]] {
        fail(program().steps[position_.step].label,
             "it needs more memory than it did for the largest inputs");
    }
    return fits;
}

void PlannedRunner::beginStep(std::size_t number) {
    position_ = {number};
    if (stage_ == Stage::Listing) {
        calls_.beginStep(number);
    }
}

void PlannedRunner::endStep() {
    if (stage_ == Stage::Listing) {
        frame().isSettled(program().steps[position_.step]) ? calls_.dropStep() : calls_.endStep();
    }
}

void PlannedRunner::noteHostAccess(ValueId value) {
    if (stage_ == Stage::Listing && (value == absent || !frame().lasts(value))) {
        calls_.giveUpStep();
    }
}

std::byte* PlannedRunner::takeOnHost(std::size_t bytes) {
    noteHostAccess(absent);
    return take(bytes);
}

std::byte* PlannedRunner::take(std::size_t bytes) {
    const MemoryPlan::Slot slot = plan_.scratch[position_.step];
    std::size_t& used = position_.scratchUsed;
    if (!requirePlanned(bytes <= slot.bytes - used)) {
        return nullptr;
    }
    return block_ + slot.offset + std::exchange(used, used + roundUp(bytes, defaultAlignment));
}

std::byte* PlannedRunner::allocate(ValueId value, std::size_t bytes) {
    const MemoryPlan::Slot slot = plan_.values[value];
    return requirePlanned(bytes <= slot.bytes) ? block_ + slot.offset : nullptr;
}

// A view that was not planned could outlive its source's slot.
void PlannedRunner::alias(ValueId value, ValueId source) {
    requirePlanned(plan_.sources[value] == source);
}

CarriedState PlannedRunner::carriedState(std::size_t bytes, std::span<const ValueId> /*starts*/) {
    const MemoryPlan::Slot slot = plan_.carried[position_.step];
    if (slot.bytes == 0) {
        return {};
    }
    if (bytes != slot.bytes) {
        fail(program().steps[position_.step].label,
             "to carry its state, it needs the batch that was prepared");
        return {};
    }
    return {carried_.data + slot.offset, carried_.isStarted};
}

}  // namespace nd::detail
