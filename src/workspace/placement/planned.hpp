#pragma once

#include "workspace/placement/cycle_log.hpp"
#include "workspace/placement/free_list.hpp"
#include "workspace/placement/offset_table.hpp"
#include "workspace/placement/plan_book.hpp"
#include "workspace/placement/plan_cursor.hpp"

namespace nd::detail {

/// Puts each request where a plan says, and learns a plan from each cycle that strays.
///
/// The part of the block that the plans leave over is a general allocator. It serves the first
/// cycle and the requests that stray, as far as it can. If cycles keep straying, planning stops for
/// good, and that allocator has the whole block.
///
/// A cycle that does what the last one did only steps through a log. The cursor and the table learn
/// of those steps if it departs from that.
class PlannedPlacement {
public:
    void useBlock(std::size_t capacity) noexcept;

    std::size_t place(std::size_t bytes);

    std::size_t placeAtOnce(std::size_t bytes) noexcept { return log_.followBirth(bytes); }

    std::size_t placeQuickly(std::size_t bytes) noexcept {
        return log_.isFollowed() ? log_.followBirth(bytes) : placePlainly(bytes);
    }

    SpillTicket noteSpill(std::size_t bytes) noexcept;
    void release(std::size_t offset, std::size_t bytes, Drop drop) noexcept;

    bool releaseAtOnce(std::size_t offset) noexcept { return log_.followDeath(offset); }

    bool releaseQuickly(std::size_t offset) noexcept {
        return log_.isFollowed() ? log_.followDeath(offset) : releasePlainly(offset);
    }

    void releaseSpill(SpillTicket ticket, std::size_t bytes, Drop drop) noexcept;
    std::size_t finishCycle() noexcept;
    std::size_t offset() const noexcept;

    /// Says how large the block can become, for the plans that are made from now on.
    void setCeiling(std::size_t bytes) noexcept { ceiling_ = bytes; }

    /// Goes back to the state before the first cycle. No cycle is open.
    void forget() noexcept;

private:
    // The record of a longer cycle would itself be a burden; such a loop wants a scope inside it.
    static constexpr RequestIndex longestCycle = 1U << 20;

    // How many plans may be made in a row. A handful of patterns needs up to two each to settle.
    static constexpr int fullPatience = 16;

    // These two are for a cycle that keeps to its plan in every way.

    std::size_t placePlainly(std::size_t bytes) noexcept {
        const Slot* const slot = cursor_.plainSlot(bytes);
        if (slot == nullptr || slot->offset + bytes > capacity_ || !requestAt_.hasRoom())
            [[unlikely]] {
            return noRoom;
        }
        log_.write({std::min(slot->bytes, capacity_ - slot->offset), slot->offset});
        return record(slot->offset, bytes);
    }

    bool releasePlainly(std::size_t offset) noexcept {
        if (offset >= book_.capacity()) [[unlikely]] {
            return false;
        }
        log_.write({0, offset});
        cursor_.noteDeath(requestAt_.remove(offset));
        return true;
    }

    std::size_t record(std::size_t offset, std::size_t bytes) noexcept {
        requestAt_.insert(offset, cursor_.append(bytes, offset));
        offset_ = offset + bytes;
        return offset;
    }

    // When another thread drops an array is a matter of chance, so it is learned as living on.
    void noteDeath(RequestIndex request, Drop drop) noexcept {
        if (drop == Drop::Local) {
            cursor_.noteDeath(request);
        }
    }

    void departFromLog() noexcept;
    std::size_t placeInSpare(std::size_t bytes);
    void noteUnplanned(std::size_t bytes) noexcept;
    void learn() noexcept;
    void stopPlanning() noexcept;

    CycleLog log_;
    PlanCursor cursor_;
    OffsetTable requestAt_;
    RequestIndex recordLimit_ = longestCycle;  // 0 once planning has stopped
    std::size_t capacity_ = 0;
    std::size_t offset_ = 0;
    PlanBook book_;

    std::size_t ceiling_ = SIZE_MAX;
    bool refusalIsStray_ = false;  // as opposed to a slot that lies beyond the block
    bool spilled_ = false;
    std::size_t liveSpills_ = 0;
    RequestIndex firstStray_ = never;
    int patience_ = fullPatience;
    std::uint32_t calmCycles_ = 0;

    std::size_t unplannedBytes_ = 0;  // live now, once planning has stopped
    std::size_t unplannedPeak_ = 0;
    FreeList spare_;
};

}  // namespace nd::detail
