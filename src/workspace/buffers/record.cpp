#include "workspace/buffers/record.hpp"

#include "workspace/buffers/home.hpp"

namespace nd::detail {

void retain(Record& record) noexcept {
    record.counts_.fetch_add(1, std::memory_order_relaxed);
}

void release(Record& record) noexcept {
    record.drop(1);
}

void Record::drop(std::uint64_t counts) noexcept {
    // Only the home's holder can take a reference without having one, so its last needs no lock.
    if (this->counts() == counts && home_->isOpenHere()) {
        counts_.store(0, std::memory_order_relaxed);
        dispose();
    } else if (counts_.fetch_sub(counts, std::memory_order_acq_rel) == counts) {
        dispose();
    }
}

Ref Record::tryRetain() noexcept {
    // Seeing 0 lets the caller reuse the bytes, so it must follow their last use on other threads.
    std::uint64_t count = counts();
    while (count != 0) {
        if (counts_.compare_exchange_weak(count, count + 1, std::memory_order_acquire)) {
            return Ref{this};
        }
    }
    return {};
}

void Record::goHome() noexcept {
    home_->giveBack(*this);
}

void Record::settle(Drop /*drop*/) noexcept {
    home_->destroy(*this);
}

}  // namespace nd::detail
