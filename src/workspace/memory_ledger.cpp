#include "workspace/memory_ledger.hpp"

#include <atomic>

namespace nd::detail {
namespace {

std::atomic<std::size_t> reservedInProcess{0};

}  // namespace

std::size_t totalReservedBytes() noexcept {
    return reservedInProcess.load(std::memory_order_relaxed);
}

MemoryLedger::MemoryLedger(const WorkspaceConfiguration& configuration, DeviceMemory memory)
    : configuration_(configuration), memory_(memory) {
    if (configuration.policyLocation == LocationPolicy::Mmap) {
        file_.emplace(configuration.tempFilePath);
    }
}

MemoryLedger::~MemoryLedger() {
    removeReserved(reserved_);
}

bool MemoryLedger::allows(std::size_t bytes) const noexcept {
    return configuration_.memoryLimit == 0 || bytes <= configuration_.memoryLimit - reserved_;
}

bool MemoryLedger::canReplaceBlock(std::size_t bytes) const noexcept {
    // A second mapping of the file would alias the bytes that are still in use in the first.
    if (file_ && (liveInBlock_ > 0 || !old_.empty())) {
        return false;
    }
    const std::size_t freed = liveInBlock_ == 0 ? capacity_ : 0;
    return allows(bytes - std::min(bytes, freed));
}

void MemoryLedger::reserveBlock(std::size_t bytes) {
    Blocks made;
    if (memory_.gpu != nullptr) {
        made.try_emplace(nullptr, bytes, configuration_.alignment, memory_);
    } else {
        made.try_emplace(nullptr, bytes, configuration_.alignment, file_ ? &*file_ : nullptr);
    }
    current_ = made.extract(made.begin());
    current_.key() = base_ = current_.mapped().block.data();
    capacity_ = bytes;
    addReserved(bytes);
}

void MemoryLedger::dropBlock() noexcept {
    if (liveInBlock_ == 0) {
        current_ = {};
        removeReserved(capacity_);
    } else {
        current_.mapped().liveBytes = liveInBlock_;
        liveElsewhere_ += liveInBlock_;
        old_.insert(std::move(current_));
        current_ = {};
    }
    base_ = nullptr;
    capacity_ = 0;
    liveInBlock_ = 0;
}

bool MemoryLedger::removeFromOldBlock(const std::byte* data, std::size_t bytes,
                                      std::size_t wanted) noexcept {
    const auto found = std::prev(old_.upper_bound(data));
    Entry& entry = found->second;
    liveElsewhere_ -= bytes;
    entry.liveBytes -= bytes;
    if (entry.liveBytes > 0) {
        return false;
    }
    if (entry.block.size() != wanted) {
        removeReserved(entry.block.size());
        old_.erase(found);
        return false;
    }
    base_ = entry.block.data();
    capacity_ = wanted;
    current_ = old_.extract(found);
    return true;
}

void MemoryLedger::addSpill(std::size_t bytes) noexcept {
    liveElsewhere_ += bytes;
    peakLive_ = std::max(peakLive_, liveInBlock_ + liveElsewhere_);
    addReserved(bytes);
}

void MemoryLedger::removeSpill(std::size_t bytes) noexcept {
    liveElsewhere_ -= bytes;
    removeReserved(bytes);
}

WorkspaceStats MemoryLedger::stats() const noexcept {
    return {.capacity = capacity_,
            .liveBytes = liveInBlock_ + liveElsewhere_,
            .peakLiveBytes = peakLive_,
            .systemAllocations = systemAllocations_};
}

void MemoryLedger::addReserved(std::size_t bytes) noexcept {
    reserved_ += bytes;
    ++systemAllocations_;
    reservedInProcess.fetch_add(bytes, std::memory_order_relaxed);
}

void MemoryLedger::removeReserved(std::size_t bytes) noexcept {
    reserved_ -= bytes;
    reservedInProcess.fetch_sub(bytes, std::memory_order_relaxed);
}

}  // namespace nd::detail
