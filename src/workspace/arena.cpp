#include "workspace/arena.hpp"

#include <exception>

#include "core/fail.hpp"
#include "workspace/sanitizer.hpp"

namespace nd::detail {

Arena::Arena(const std::string& id, const WorkspaceConfiguration& configuration,
             DeviceMemory memory)
    : ledger_(configuration, memory),
      id_(id),
      configuration_(configuration),
      sizing_(configuration),
      poisons_(hasAddressSanitizer() && memory.gpu == nullptr) {
    watched_ = poisons_;
    if (configuration.policyReset == ResetPolicy::EndOfBufferReached) {
        placement_.emplace<RingPlacement>();
    } else if (configuration.policyLearning != LearningPolicy::Planned) {
        placement_.emplace<BumpPlacement>();
    }
}

void Arena::wake() {
    awake_ = true;
    fitBlock();
}

void Arena::beginCycle(CycleTracer* tracer, std::uint64_t cycle) noexcept {
    awaitsBlock_ = false;
    tryFitBlock();
    spilledBytes_ = 0;
    overflowed_ = false;
    if (tracer != nullptr) {
        tracer->begin(cycle, ledger_.capacity());
        tracer_ = tracer;
        watched_ = true;
    }
}

void Arena::endCycle() noexcept {
    if (tracer_ != nullptr) {
        std::exchange(tracer_, nullptr)->end(id_);
        watched_ = poisons_;
    }
    if (!awake_) {
        return;
    }
    if (auto* const planned = std::get_if<PlannedPlacement>(&placement_)) {
        planned->setCeiling(sizing_.ceiling());
    }
    const std::size_t needed =
        withPlacement(*this, [](auto& placement) { return placement.finishCycle(); });
    sizing_.finishCycle(needed, overflowed_ ? ledger_.peakLive() : 0);
    if (ledger_.liveInBlock() > 0 && !isRing()) {
        dropBlock();
        awaitsBlock_ = true;  // by the next cycle it is often free again
    } else {
        tryFitBlock();
    }
}

std::byte* Arena::placeSlowly(const char* op, std::size_t bytes) {
    if (!awake_) {
        wake();
    }
    const std::size_t offset =
        withPlacement(*this, [bytes](auto& placement) { return placement.place(bytes); });
    if (offset == noRoom) {
        return nullptr;
    }
    ledger_.addToBlock(bytes);
    std::byte* const data = ledger_.base() + offset;
    if (poisons_) {
        unpoison(data, bytes);
    }
    if (tracer_ != nullptr) {
        tracer_->noteBirth(op, data, bytes, offset);
    }
    return data;
}

void Arena::releaseSlowly(const std::byte* data, std::size_t bytes, Drop drop) noexcept {
    if (poisons_) {
        poison(data, bytes);
    }
    if (tracer_ != nullptr) {
        tracer_->noteDeath(data);
    }
    if (const std::size_t offset = ledger_.offsetOf(data); offset < ledger_.capacity()) {
        withPlacement(*this, [=](auto& placement) { placement.release(offset, bytes, drop); });
        ledger_.removeFromBlock(bytes);
    } else {
        releaseFromOldBlock(data, bytes);
    }
}

Spill Arena::overflow(const char* op, std::size_t bytes) {
    const bool blockIsMissing = ledger_.capacity() < sizing_.wanted();
    if (configuration_.policySpill == SpillPolicy::Fail && !sizing_.isLearning() &&
        !blockIsMissing) {
        throwFull(op, bytes);
    }
    Spill spill = divert(op, bytes);
    spill.ticket =
        withPlacement(*this, [bytes](auto& placement) { return placement.noteSpill(bytes); });
    overflowed_ = true;
    return spill;
}

Spill Arena::divert(const char* op, std::size_t bytes) {
    if (!ledger_.allows(bytes)) {
        fail<WorkspaceFullError>(
            "{}: workspace \"{}\" needs {} more bytes, but holds {} of its memoryLimit of {}", op,
            id_, bytes, ledger_.reserved(), configuration_.memoryLimit);
    }
    Spill spill;
    if (ledger_.memory().gpu != nullptr) {
        spill.onDevice = {op, ledger_.memory(), bytes, configuration_.alignment};
        spill.data = spill.onDevice.data();
    } else if (spill.onHost = {bytes, configuration_.alignment}; spill.onHost) {
        spill.data = spill.onHost.aligned(configuration_.alignment);
    } else {
        throwOutOfMemory(op, bytes);
    }
    ledger_.addSpill(bytes);
    spilledBytes_ += bytes;
    if (tracer_ != nullptr) {
        tracer_->noteBirth(op, spill.data, bytes, std::nullopt);
    }
    return spill;
}

void Arena::releaseSpill(const std::byte* data, std::size_t bytes, SpillTicket ticket,
                         Drop drop) noexcept {
    if (ticket != noTicket) {
        withPlacement(*this, [=](auto& placement) { placement.releaseSpill(ticket, bytes, drop); });
    }
    if (tracer_ != nullptr) {
        tracer_->noteDeath(data);
    }
    ledger_.removeSpill(bytes);
}

void Arena::initialize() {
    sizing_.initialize();
    fitBlock();
}

void Arena::trim() noexcept {
    if (auto* const planned = std::get_if<PlannedPlacement>(&placement_)) {
        planned->forget();
    }
    dropBlock();
    ledger_.resetPeak();
    sizing_ = Sizing{configuration_};
    spilledBytes_ = 0;
}

void Arena::shutDown() noexcept {
    trim();
    ledger_.closeFile();
}

WorkspaceStats Arena::stats() const noexcept {
    WorkspaceStats stats = ledger_.stats();
    stats.offset = withPlacement(*this, [](const auto& placement) { return placement.offset(); });
    stats.spilledBytes = spilledBytes_;
    return stats;
}

void Arena::fitBlock() {
    const std::size_t wanted = sizing_.wanted();
    if (awake_ && wanted > ledger_.capacity() && ledger_.canReplaceBlock(wanted)) {
        dropBlock();
        ledger_.reserveBlock(wanted);
        withPlacement(*this, [wanted](auto& placement) { placement.useBlock(wanted); });
    }
}

void Arena::tryFitBlock() noexcept {
    try {
        fitBlock();
    } catch (const std::exception&) {
        return;  // without a block the cycle spills, and the next one tries again
    }
}

void Arena::dropBlock() noexcept {
    ++blockNumber_;
    ledger_.dropBlock();
    withPlacement(*this, [](auto& placement) { placement.useBlock(0); });
    awaitsBlock_ = false;
}

void Arena::releaseFromOldBlock(const std::byte* data, std::size_t bytes) noexcept {
    const std::size_t wanted = awaitsBlock_ ? sizing_.wanted() : 0;
    if (ledger_.removeFromOldBlock(data, bytes, wanted)) {
        withPlacement(*this, [wanted](auto& placement) { placement.useBlock(wanted); });
        awaitsBlock_ = false;
    }
}

void Arena::throwFull(const char* op, std::size_t bytes) const {
    const bool bump = std::holds_alternative<BumpPlacement>(placement_);
    const std::size_t free = ledger_.capacity() - (bump ? stats().offset : ledger_.liveInBlock());
    const char* const obstacle = isRing() ? " An array that is still referenced is in the way."
                                          : " The request does not fit the learned plan.";
    fail<WorkspaceFullError>(
        "{}: workspace \"{}\" needs {} bytes, and has {} of its {} free.{} Its spill policy is "
        "Fail.",
        op, id_, bytes, free, ledger_.capacity(), bytes <= free ? obstacle : "");
}

}  // namespace nd::detail
