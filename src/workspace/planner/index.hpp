#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "workspace/planner/problem.hpp"

namespace nd::detail::planner {

/// Higher goes first. Among equals, the buffer that is born first does.
using Priority = std::uint32_t;

/// A set of buffers that finds the one of highest priority inside, or across, an interval.
///
/// A lifetime is the point (begin, end), so both questions ask for the best point in a quadrant.
/// The points are kept in a k-d tree whose shape never changes, and each node knows the best
/// member below it. A change costs O(log n); a query O(sqrt n) at worst, and O(log n) typically.
class LifetimeIndex {
public:
    /// An empty set that can hold `ids`. The buffers must outlive it.
    LifetimeIndex(std::span<const Buffer> buffers, std::vector<BufferId> ids);

    /// Makes every buffer that the set can hold a member. `priorities` is indexed by id.
    void fill(std::span<const Priority> priorities);
    void insert(BufferId id, Priority priority);
    void erase(BufferId id);

    /// The best member whose life lies wholly within `interval`.
    std::optional<BufferId> bestWithin(Interval interval) const;
    /// The best member whose life shares a section with `interval`.
    std::optional<BufferId> bestOverlapping(Interval interval) const;

private:
    /// Orders members by priority and then id. It is 0, below every member, for no buffer.
    using Key = std::uint64_t;

    struct Node {
        Key best = 0;
        Interval bestLife;
        /// From the first begin below this node to the last end.
        Interval hull;
        /// From the last begin to the first end; reversed unless all those lives share a section.
        Interval core;
    };

    void build(std::size_t node, std::span<BufferId> ids, bool splitByBegin);
    void setKey(BufferId id, Key key);
    bool refresh(std::size_t node);
    std::size_t betterChild(std::size_t node) const;
    template <typename Accepts>
    std::optional<BufferId> find(Interval Node::* bound, Accepts accepts) const;

    std::span<const Buffer> buffers_;
    std::vector<BufferId> ids_;
    /// The root is 1, and the children of i are 2i and 2i + 1. The second half are the leaves.
    std::vector<Node> nodes_;
    std::vector<std::size_t> leafOf_;
};

}  // namespace nd::detail::planner
