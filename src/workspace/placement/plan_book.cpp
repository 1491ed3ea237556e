#include "workspace/placement/plan_book.hpp"

#include <algorithm>
#include <utility>

#include "workspace/planner/planner.hpp"

namespace nd::detail {
namespace {

// A program with more patterns than this has most likely left the early ones behind.
constexpr std::size_t mostPlans = 16;

/// The lifetimes from request `start` on. What is live by then keeps its place.
std::vector<Lifetime> lifetimesFrom(std::span<const Request> cycle, RequestIndex start) {
    const auto end = static_cast<RequestIndex>(cycle.size());
    std::vector<Lifetime> lifetimes(end);
    for (RequestIndex i = 0; i < end; ++i) {
        const Request& request = cycle[i];
        const RequestIndex death = std::min(request.death, end);
        if (i >= start) {
            lifetimes[i] = {request.bytes, i, death};
        } else if (death > start && request.offset != noRoom) {
            lifetimes[i] = {request.bytes, start, death, request.offset};
        } else {
            lifetimes[i] = {0, i, i + 1};
        }
    }
    return lifetimes;
}

Plan makePlan(std::span<const Request> cycle, RequestIndex start) {
    const std::vector<Lifetime> lifetimes = lifetimesFrom(cycle, start);
    const Packing packing = pack(lifetimes);
    Plan plan{.slots = std::vector<Slot>(cycle.size()),
              .capacity = packing.capacity,
              .parent = start == 0 ? 0 : cycle[start - 1].plan,
              .start = start};
    for (RequestIndex i = 0; i < cycle.size(); ++i) {
        Slot& slot = plan.slots[i];
        slot.offset = packing.offsets[i];
        slot.bytes = lifetimes[i].bytes;
        slot.death = lifetimes[i].death;
        if (slot.death < cycle.size()) {
            slot.nextDue = std::exchange(plan.slots[slot.death].firstDue, i);
        }
    }
    return plan;
}

}  // namespace

void PlanBook::learn(std::span<const Request> cycle, RequestIndex stray, std::size_t ceiling) {
    const std::size_t peak = peakLiveBytes(lifetimesFrom(cycle, 0));
    plans_.reserve(mostPlans);
    // A root that reaches past the block would make patterns spill that fit it today.
    const bool betterRoot =
        rootPeak_ > ceiling ? peak < rootPeak_ : peak > rootPeak_ && peak <= ceiling;
    if (plans_.empty() || betterRoot || plans_.size() == mostPlans) {
        // The other patterns will stray again, and be fitted round the new root.
        Plan root = makePlan(cycle, 0);
        plans_.clear();
        plans_.push_back(std::move(root));
        rootPeak_ = peak;
        capacity_ = 0;
    } else {
        const Plan& fork =
            plans_.emplace_back(bestFork(cycle, stray, std::min(capacity_, ceiling)));
        std::vector<Slot>& parentSlots = plans_[fork.parent].slots;
        if (fork.eager && fork.start < parentSlots.size()) {
            parentSlots[fork.start].hasEagerFork = true;
        }
    }
    capacity_ = std::max(capacity_, plans_.back().capacity);
    peak_ = std::max(peak_, peak);
}

Plan PlanBook::bestFork(std::span<const Request> cycle, RequestIndex stray,
                        std::size_t room) const {
    // A fork at the stray diverts no cycle that has a place today, and so is tried first.
    Plan late = makePlan(cycle, stray);
    if (late.capacity <= room) {
        return late;
    }
    // The arrays that are live by then are in the way. Fewer are at the first size that differs.
    for (RequestIndex i = 0; i < stray; ++i) {
        if (cycle[i].bytes != plans_[cycle[i].plan].slots[i].bytes) {
            Plan early = makePlan(cycle, i);
            early.eager = true;
            return early.capacity < late.capacity ? std::move(early) : std::move(late);
        }
    }
    return late;
}

}  // namespace nd::detail
