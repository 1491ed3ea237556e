#include "workspace/placement/arena.hpp"

#include <exception>

#include "core/fail.hpp"
#include "workspace/memory/pages.hpp"
#include "workspace/memory/sanitizer.hpp"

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
    tryFitBlock();
    blockWasInTheWay_ = false;
    spilledBytes_ = 0;
    overflowed_ = false;
    if (tracer != nullptr) {
        tracer->begin(cycle, ledger_.capacity());
        tracer_ = tracer;
        watched_ = true;
    }
}

bool Arena::endCycle() noexcept {
    if (tracer_ != nullptr) {
        std::exchange(tracer_, nullptr)->end(id_);
        watched_ = poisons_;
    }
    const std::size_t peak = ledger_.finishCycle();
    if (!awake_) {
        return false;
    }
    if (auto* const planned = std::get_if<PlannedPlacement>(&placement_)) {
        planned->setCeiling(sizing_.ceiling());
    }
    const std::size_t needed =
        withPlacement(*this, [](auto& placement) { return placement.finishCycle(); });
    givenUp_ = {};
    const bool shrinks = sizing_.finishCycle({needed, peak, overflowed_});
    if (shrinks) {
        forgetPlans();
    }
    if (shrinks || blockWasInTheWay_) {
        dropBlock();
    }
    if (ledger_.liveInBlock() > 0 && !isRing()) {
        ledger_.setBlockAside();  // by the next cycle it is often free again
        noteNewBlock();
    } else {
        ledger_.dropBlockAside();
        tryFitBlock();
    }
    return shrinks;
}

std::byte* Arena::placeSlowly(const char* op, std::size_t bytes) try {
    if (!awake_) {
        wake();
    }
    const std::size_t offset =
        withPlacement(*this, [bytes](auto& placement) { return placement.place(bytes); });
    if (offset == noRoom) {
        return nullptr;
    }
    ledger_.addToBlock(offset, bytes);
    std::byte* const data = ledger_.base() + offset;
    if (poisons_) {
        unpoison(data, bytes);
    }
    if (tracer_ != nullptr) {
        tracer_->noteBirth(op, data, bytes, offset);
    }
    return data;
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: out of memory for the records of workspace \"{}\"", op, id_);
}

void Arena::releaseSlowly(const std::byte* data, std::size_t bytes, Drop drop) noexcept {
    if (poisons_) {
        poison(data, bytes);
    }
    if (tracer_ != nullptr) {
        tracer_->noteDeath(data);
    }
    const auto releaseAt = [&](std::size_t offset) {
        withPlacement(*this, [=](auto& placement) { placement.release(offset, bytes, drop); });
    };
    if (const std::size_t offset = ledger_.offsetOf(data); offset < ledger_.capacity()) {
        releaseAt(offset);
        ledger_.removeFromBlock(offset, bytes);
        return;
    }
    if (const std::size_t offset = addressGap(givenUp_.data(), data); offset < givenUp_.size()) {
        releaseAt(offset);  // so that a plan learns the death
    }
    ledger_.removeFromOldBlock({data, bytes});
}

Spill Arena::overflow(const char* op, std::size_t bytes) {
    if (configuration_.policySpill == SpillPolicy::Fail && !sizing_.isLearning() && !lacksBlock()) {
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
        makeRoom(op, bytes);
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

void Arena::narrow(std::span<const std::byte> request, std::span<const std::byte> kept,
                   bool isSpill) noexcept {
    if (isSpill) {
        forgoHugePages(request);
        std::ranges::for_each(marginsOf(request, kept), discardPages);
        ledger_.removeSpill(request.size() - kept.size());
    } else {
        ledger_.narrowInOldBlock(request, kept);
    }
}

void Arena::initialize() {
    sizing_.initialize();
    fitBlock();
}

void Arena::trim() noexcept {
    forgetPlans();
    dropBlock();
    ledger_.dropBlockAside();
    blockWasInTheWay_ = false;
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
    if (!awake_ || !lacksBlock() || blockWasInTheWay_) {
        return;
    }
    try {
        if (ledger_.replaceBlock(sizing_.wanted())) {
            noteNewBlock();
        }
    } catch (...) {
        dropBlock();
        throw;
    }
}

void Arena::tryFitBlock() noexcept {
    try {
        if (lacksBlock()) [[unlikely]] {
            fitBlock();
        }
    } catch (const std::exception&) {
        return;  // without a block the cycle spills, and the next one tries again
    }
}

void Arena::dropBlock() noexcept {
    ledger_.dropBlock();
    noteNewBlock();
}

void Arena::noteNewBlock() noexcept {
    withPlacement(*this, [this](auto& placement) { placement.useBlock(ledger_.capacity()); });
}

void Arena::forgetPlans() noexcept {
    if (auto* const planned = std::get_if<PlannedPlacement>(&placement_)) {
        planned->forget();
    }
}

// Idle bytes give way to a spill that `memoryLimit` would otherwise refuse.
void Arena::makeRoom(const char* op, std::size_t bytes) {
    const std::size_t limit = configuration_.memoryLimit;
    if (bytes > limit - ledger_.live()) {
        fail<WorkspaceFullError>(
            "{}: workspace \"{}\" needs {} more bytes, but has {} in use of its memoryLimit of {}",
            op, id_, bytes, ledger_.live(), limit);
    }
    ledger_.dropBlockAside();
    if (ledger_.allows(bytes)) {
        return;
    }
    if (ledger_.memory().gpu == nullptr || ledger_.liveInBlock() == 0) {
        if (!isRing() && ledger_.capacity() > 0) {
            givenUp_ = {ledger_.base(), ledger_.capacity()};
        }
        dropBlock();
    }
    if (!ledger_.allows(bytes)) {
        blockWasInTheWay_ = true;
        fail<WorkspaceFullError>(
            "{}: workspace \"{}\" needs {} more bytes, but holds {} of its memoryLimit of {}, and "
            "a GPU cannot free part of a block. Drop what earlier cycles left, and run this one "
            "again: it then starts without a block",
            op, id_, bytes, ledger_.reserved(), limit);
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
