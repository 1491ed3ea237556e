#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workspace/planner/gaps.hpp"
#include "workspace/planner/index.hpp"
#include "workspace/planner/problem.hpp"

namespace nd::detail::planner {

/// A valid packing of a problem's buffers.
struct Layout {
    /// Indexed by id.
    std::vector<std::size_t> offsets;
    std::size_t capacity = 0;
    /// How many times a buffer was tried in a gap, which is what the sweep's time grows with.
    std::size_t work = 0;
};

/// Turns priorities into a layout by always filling the lowest gap.
///
/// A level rises through the addresses. Wherever the level is free for the whole life of a buffer
/// that is waiting, the one of highest priority is placed there; when no more fit, the level moves
/// to the next address at which a buffer ends. Nothing below the level is looked at again, so a
/// sweep takes O(n) queries of the index however many buffers are live together.
class Sweep {
public:
    /// The problem must outlive the sweep.
    explicit Sweep(const Problem& problem);

    /// `priorities` is indexed by id. The result is valid until the next call.
    const Layout& run(std::span<const Priority> priorities);

private:
    /// What happens to a buffer when the level reaches an address. At one address they happen in
    /// this order, so that a fixed buffer finds its sections free.
    enum class Change : std::uint8_t { Ends, FixedBegins, Retries };

    struct Event {
        std::size_t level = 0;
        Change change = Change::Ends;
        BufferId id = 0;

        auto operator<=>(const Event&) const = default;
    };

    void schedule(Event event);
    void applyEvents(std::span<const Priority> priorities);
    void fillGaps();
    void tryAtLevel(BufferId id);
    void place(BufferId id);

    const Problem& problem_;
    /// Movable buffers that are neither placed nor put off.
    LifetimeIndex waiting_;
    /// Fixed buffers that the level has not reached. The lowest has the highest priority.
    LifetimeIndex overhead_;
    std::vector<BufferId> fixed_;
    std::vector<Priority> fixedPriorities_;

    std::size_t level_ = 0;
    /// What is free at the level. Between runs, that is everything.
    Gaps gaps_;
    /// A heap with the lowest event first.
    std::vector<Event> events_;
    /// A section of each gap that a waiting buffer might fit. No other gap fits one.
    std::vector<std::uint32_t> unfilled_;
    Layout layout_;
};

}  // namespace nd::detail::planner
