#include "program/runners/call_list.hpp"

#include <utility>

#include "workspace/memory/heap_bytes.hpp"

namespace nd::detail {

void CallList::clear() noexcept {
    used_ = 0;
    head_.next = nullptr;
    last_ = &head_;
}

void CallList::beginStep(std::size_t step) noexcept {
    step_ = step;
    usedBeforeStep_ = used_;
    lastBeforeStep_ = last_;
    isGivenUp_ = false;
}

// No earlier step could take this one's share of the room, so the entry fits.
void CallList::endStep() noexcept {
    if (isGivenUp_) {
        dropStep();
        append(new (take<Entry>(1)) Entry{.position = {step_}});
    }
}

void CallList::dropStep() noexcept {
    used_ = usedBeforeStep_;
    last_ = lastBeforeStep_;
    last_->next = nullptr;
    isGivenUp_ = false;
}

void* CallList::takeBytes(std::size_t bytes) noexcept {
    const std::size_t end = used_ + roundUp(bytes, alignment);
    isGivenUp_ = isGivenUp_ || end > spareBytes + (step_ + 1) * bytesForStep;
    return isGivenUp_ ? nullptr : room_.data() + std::exchange(used_, end);
}

void CallList::append(Entry* entry) noexcept {
    last_->next = entry;
    last_ = entry;
}

}  // namespace nd::detail
