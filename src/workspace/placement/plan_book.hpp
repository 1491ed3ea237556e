#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workspace/placement/placement.hpp"

namespace nd::detail {

/// A request's number within its cycle. It is also the clock: a request lives from its own number
/// up to that of the first request after its death.
using RequestIndex = std::uint32_t;
inline constexpr RequestIndex never = UINT32_MAX;

using PlanIndex = std::uint32_t;

/// What happened to one request of a cycle.
struct Request {
    std::size_t bytes;
    std::size_t offset;  ///< or `noRoom`
    RequestIndex death;  ///< `never` while it lives
    PlanIndex plan;      ///< the plan that the cycle was on once it had made this request
};

/// What a plan holds ready for one request.
struct Slot {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    RequestIndex death = 0;
    RequestIndex firstDue = never;  ///< starts the chain of requests that must be dead by this one
    RequestIndex nextDue = never;
    bool hasEagerFork = false;
};

/// The places of one pattern of requests.
struct Plan {
    std::vector<Slot> slots;
    std::size_t capacity = 0;

    // A plan other than the first is a fork. A cycle on `parent` may change to it at request
    // `start`, and it expects whatever is live at that point where the parent put it.
    PlanIndex parent = 0;
    RequestIndex start = 0;

    /// An eager fork is taken whenever the request has exactly its size. Any other is taken only if
    /// the parent has no place for the request.
    bool eager = false;
};

/// The plans of a workspace, which share its block.
///
/// A cycle does not announce its pattern, so the plans form a tree. All cycles start on the root,
/// which is the best packing of the pattern with the highest peak that the block can hold. Other
/// patterns fork off where they first show themselves.
class PlanBook {
public:
    const std::vector<Plan>& plans() const noexcept { return plans_; }

    /// The bytes that hold any of the plans.
    std::size_t capacity() const noexcept { return capacity_; }

    /// The highest peak of live bytes among the cycles that were learned.
    std::size_t peak() const noexcept { return peak_; }

    /// Adds a plan for a cycle that first found no place at request `stray`. The block cannot grow
    /// past `ceiling`. Throws only `std::bad_alloc`, and is then unchanged.
    void learn(std::span<const Request> cycle, RequestIndex stray, std::size_t ceiling);

    void clear() noexcept { *this = {}; }

private:
    Plan bestFork(std::span<const Request> cycle, RequestIndex stray, std::size_t room) const;

    std::vector<Plan> plans_;
    std::size_t capacity_ = 0;
    std::size_t peak_ = 0;
    std::size_t rootPeak_ = 0;
};

}  // namespace nd::detail
