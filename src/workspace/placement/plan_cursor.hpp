#pragma once

#include <array>
#include <span>
#include <vector>

#include "workspace/placement/plan_book.hpp"

namespace nd::detail {

/// Takes one cycle through a book of plans, and records it.
///
/// A slot is safe if every earlier request that the plan expects to be dead by now is dead. One
/// that is not becomes an *obstacle*, and each later slot is compared with the few obstacles. So a
/// cycle that keeps to the plan checks each request once, and no cycle can get a slot that is in
/// use.
class PlanCursor {
public:
    /// The book must not change until the next `start`.
    void start(const PlanBook& book) noexcept;

    /// The planned offset for the next request, or `noRoom` if the cycle strays.
    std::size_t findSlot(std::size_t bytes) noexcept;

    /// Its slot while the cycle keeps to its plan in every way, and otherwise null. A plan is
    /// no longer than the record that it was made from, so `append` then needs no `reserve`.
    const Slot* plainSlot(std::size_t bytes) const noexcept {
        if (count_ >= slots_.size()) [[unlikely]] {
            return nullptr;
        }
        const Slot& slot = slots_[count_];
        if (obstacleCount_ != 0 || bytes > slot.bytes || slot.hasEagerFork) [[unlikely]] {
            return nullptr;
        }
        for (RequestIndex due = slot.firstDue; due != never; due = slots_[due].nextDue) {
            if (requests_[due].death == never) [[unlikely]] {
                return nullptr;
            }
        }
        return &slot;
    }

    /// Makes room for one more `append`.
    void reserve() {
        if (count_ == room_) [[unlikely]] {
            grow();
        }
    }

    RequestIndex append(std::size_t bytes, std::size_t offset) noexcept {
        requests_[count_] = {bytes, offset, never, plan_};
        return count_++;
    }

    void noteDeath(RequestIndex index) noexcept { requests_[index].death = count_; }

    RequestIndex count() const noexcept { return count_; }
    std::span<const Request> requests() const noexcept { return {requests_.data(), count_}; }

    /// Frees the record of the cycle.
    void clear() noexcept { *this = {}; }

private:
    // With more obstacles than this the plan no longer describes the cycle, and is given up.
    static constexpr std::uint32_t mostObstacles = 32;

    bool ownSlotIsFree(std::size_t bytes) noexcept;
    bool tryForks(std::size_t bytes, bool eager) noexcept;
    void changeTo(PlanIndex plan) noexcept;
    void addObstacle(RequestIndex index) noexcept;
    void grow();

    std::span<const Slot> slots_;  // of the current plan; empty once that is given up
    std::vector<Request> requests_;
    RequestIndex count_ = 0;
    RequestIndex room_ = 0;
    PlanIndex plan_ = 0;
    std::uint32_t obstacleCount_ = 0;
    std::span<const Plan> plans_;
    std::array<RequestIndex, mostObstacles> obstacles_{};
};

}  // namespace nd::detail
