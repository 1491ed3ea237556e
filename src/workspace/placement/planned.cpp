#include "workspace/placement/planned.hpp"

#include <algorithm>
#include <new>

namespace nd::detail {
namespace {

// After this many cycles without a stray, one more plan may be made.
constexpr std::uint32_t cyclesToForgive = 256;

/// What a general allocator needs for a peak of live bytes: best fit seldom wastes half as much.
std::size_t withSlack(std::size_t peak) noexcept {
    return peak + peak / 2;
}

}  // namespace

void PlannedPlacement::useBlock(std::size_t capacity) noexcept {
    departFromLog();
    log_.clear();
    capacity_ = capacity;
    spare_.reset(book_.capacity(), capacity_);
}

// The cycle that wrote the log had room for the same records.
void PlannedPlacement::departFromLog() noexcept {
    if (!log_.isFollowed()) {
        return;
    }
    for (const auto& [room, offset, bytes] : log_.followed()) {
        if (room > 0) {
            record(offset, bytes);
        } else {
            cursor_.noteDeath(requestAt_.remove(offset));
        }
    }
    log_.depart();
}

std::size_t PlannedPlacement::offset() const noexcept {
    if (log_.isFollowed()) {
        const auto events = log_.followed();
        const auto birth = std::find_if(events.rbegin(), events.rend(),
                                        [](const auto& event) { return event.room > 0; });
        return birth == events.rend() ? 0 : birth->offset + birth->bytes;
    }
    return offset_;
}

std::size_t PlannedPlacement::place(std::size_t bytes) {
    departFromLog();
    if (const std::size_t offset = placePlainly(bytes); offset != noRoom) {
        return offset;
    }
    log_.close();
    if (cursor_.count() < recordLimit_) {
        cursor_.reserve();
        requestAt_.reserve();
        const std::size_t offset = cursor_.findSlot(bytes);
        if (offset != noRoom && offset + bytes <= capacity_) {
            return record(offset, bytes);
        }
        refusalIsStray_ = offset == noRoom;
    }
    return placeInSpare(bytes);
}

void PlannedPlacement::release(std::size_t offset, std::size_t bytes, Drop drop) noexcept {
    departFromLog();
    if (drop == Drop::Local && releasePlainly(offset)) {
        return;
    }
    log_.close();
    if (recordLimit_ != 0) {
        noteDeath(requestAt_.remove(offset), drop);
    } else {
        unplannedBytes_ -= bytes;
    }
    if (offset >= book_.capacity() && capacity_ > 0) {
        spare_.give(offset, bytes);
    }
}

std::size_t PlannedPlacement::placeInSpare(std::size_t bytes) {
    if (cursor_.count() == longestCycle) {
        return noRoom;
    }
    if (recordLimit_ != 0) {
        requestAt_.reserve(liveSpills_ + 1);  // so that the plan's first use needs no heap
    }
    const std::size_t offset = spare_.take(bytes);
    if (offset != noRoom) {
        noteUnplanned(bytes);
        offset_ = offset + bytes;
        if (recordLimit_ != 0) {
            record(offset, bytes);
        }
    }
    return offset;
}

SpillTicket PlannedPlacement::noteSpill(std::size_t bytes) noexcept {
    if (cursor_.count() == longestCycle) {
        return noTicket;
    }
    spilled_ = true;
    ++liveSpills_;
    noteUnplanned(bytes);
    return recordLimit_ != 0 ? cursor_.append(bytes, noRoom) : 0;
}

void PlannedPlacement::noteUnplanned(std::size_t bytes) noexcept {
    if (recordLimit_ == 0) {
        unplannedBytes_ += bytes;
        unplannedPeak_ = std::max(unplannedPeak_, unplannedBytes_);
    } else if (refusalIsStray_) {
        firstStray_ = std::min(firstStray_, cursor_.count());
    }
}

void PlannedPlacement::releaseSpill(SpillTicket ticket, std::size_t bytes, Drop drop) noexcept {
    --liveSpills_;
    if (recordLimit_ == 0) {
        unplannedBytes_ -= bytes;
    } else {
        noteDeath(ticket, drop);
    }
}

std::size_t PlannedPlacement::finishCycle() noexcept {
    if (firstStray_ != never || cursor_.count() == longestCycle) {
        learn();
    } else if (++calmCycles_ == cyclesToForgive) {
        calmCycles_ = 0;
        patience_ = std::min(patience_ + 1, fullPatience);
    }

    std::size_t needed = book_.capacity();
    if (recordLimit_ == 0 && spilled_) {
        // Each growth is by a quarter at least, so that growths die away, and stops at twice the
        // peak.
        needed =
            std::clamp(capacity_ + capacity_ / 4, withSlack(unplannedPeak_), 2 * unplannedPeak_);
    }

    cursor_.start(book_);
    log_.startCycle();
    requestAt_.clear();
    spare_.reset(book_.capacity(), capacity_);
    firstStray_ = never;
    spilled_ = false;
    liveSpills_ = 0;
    offset_ = 0;
    unplannedBytes_ = 0;
    return needed;
}

void PlannedPlacement::learn() noexcept {
    calmCycles_ = 0;
    if (patience_-- == 0 || cursor_.count() == longestCycle) {
        stopPlanning();
        return;
    }
    try {
        log_.resize(0);
        book_.learn(cursor_.requests(), firstStray_, ceiling_);
        log_.resize(book_.plans().front().slots.size());
    } catch (const std::bad_alloc&) {
        return;  // the pattern will stray again, and be learned then
    }
    if (book_.plans().size() > 1 &&
        std::min(book_.capacity(), ceiling_) > withSlack(book_.peak())) {
        stopPlanning();
    }
}

void PlannedPlacement::forget() noexcept {
    stopPlanning();
    recordLimit_ = longestCycle;
    patience_ = fullPatience;
}

void PlannedPlacement::stopPlanning() noexcept {
    unplannedPeak_ = book_.peak();
    recordLimit_ = 0;
    book_.clear();
    cursor_.clear();
    log_.resize(0);
    requestAt_ = {};
}

}  // namespace nd::detail
