#include "workspace/planner/index.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

namespace nd::detail::planner {
namespace {

std::uint64_t keyOf(BufferId id, Priority priority) {
    return (std::uint64_t{priority} << 32U) | static_cast<BufferId>(~id);
}

BufferId idOf(std::uint64_t key) {
    return ~static_cast<BufferId>(key);
}

/// The leaves below `node` in a heap-ordered tree of `size` slots whose second half are leaves.
std::size_t leavesBelow(std::size_t node, std::size_t size) {
    std::size_t leaves = 0;
    for (std::size_t width = 1; node < size; node *= 2, width *= 2) {
        // The descendants at this depth are [node, node + width).
        leaves += std::min(node + width, size) - std::clamp(size / 2, node, node + width);
    }
    return leaves;
}

}  // namespace

LifetimeIndex::LifetimeIndex(std::span<const Buffer> buffers, std::vector<BufferId> ids)
    : buffers_(buffers), ids_(std::move(ids)), nodes_(2 * ids_.size()), leafOf_(buffers.size()) {
    if (!ids_.empty()) {
        build(1, ids_, true);
    }
}

void LifetimeIndex::build(std::size_t node, std::span<BufferId> ids, bool splitByBegin) {
    if (ids.size() == 1) {
        const Interval life = buffers_[ids.front()].life;
        nodes_[node] = {0, life, life, life};
        leafOf_[ids.front()] = node;
        return;
    }

    const auto position = [&](BufferId id) {
        const auto [begin, end] = buffers_[id].life;
        return splitByBegin ? std::tuple(begin, end, id) : std::tuple(end, begin, id);
    };
    const std::span<BufferId> lower = ids.first(leavesBelow(2 * node, nodes_.size()));
    std::nth_element(ids.begin(), ids.begin() + std::ssize(lower), ids.end(),
                     [&](BufferId a, BufferId b) { return position(a) < position(b); });
    build(2 * node, lower, !splitByBegin);
    build(2 * node + 1, ids.subspan(lower.size()), !splitByBegin);

    const Node& a = nodes_[2 * node];
    const Node& b = nodes_[2 * node + 1];
    nodes_[node].hull = {std::min(a.hull.begin, b.hull.begin), std::max(a.hull.end, b.hull.end)};
    nodes_[node].core = {std::max(a.core.begin, b.core.begin), std::min(a.core.end, b.core.end)};
}

void LifetimeIndex::fill(std::span<const Priority> priorities) {
    for (const BufferId id : ids_) {
        nodes_[leafOf_[id]].best = keyOf(id, priorities[id]);
    }
    for (std::size_t node = ids_.size(); node > 1; --node) {
        refresh(node - 1);
    }
}

void LifetimeIndex::insert(BufferId id, Priority priority) {
    setKey(id, keyOf(id, priority));
}

void LifetimeIndex::erase(BufferId id) {
    setKey(id, 0);
}

void LifetimeIndex::setKey(BufferId id, Key key) {
    nodes_[leafOf_[id]].best = key;
    std::size_t node = leafOf_[id] / 2;
    while (node > 0 && refresh(node)) {
        node /= 2;
    }
}

/// Gives an inner node the best member of its children, and returns whether that changed it.
bool LifetimeIndex::refresh(std::size_t node) {
    const Node& child = nodes_[betterChild(node)];
    nodes_[node].bestLife = child.bestLife;
    return std::exchange(nodes_[node].best, child.best) != child.best;
}

std::size_t LifetimeIndex::betterChild(std::size_t node) const {
    return 2 * node + (nodes_[2 * node + 1].best > nodes_[2 * node].best ? 1 : 0);
}

/// Branch and bound. If `accepts` holds for any life below a node, it must hold for its `bound`.
/// A leaf's bound is its life, so the search never tries to descend from a leaf.
template <typename Accepts>
std::optional<BufferId> LifetimeIndex::find(Interval Node::* bound, Accepts accepts) const {
    // Each level of the tree leaves at most one sibling pending.
    std::array<std::size_t, std::numeric_limits<BufferId>::digits + 2> pending;
    std::size_t count = 0;
    if (!nodes_.empty()) {
        pending[count++] = 1;
    }
    Key best = 0;
    while (count > 0) {
        const std::size_t index = pending[--count];
        const Node& node = nodes_[index];
        if (node.best <= best || !accepts(node.*bound)) {
            continue;
        }
        if (accepts(node.bestLife)) {
            best = node.best;
        } else {
            const std::size_t first = betterChild(index);
            pending[count++] = first ^ 1U;
            pending[count++] = first;
        }
    }
    return best == 0 ? std::nullopt : std::optional(idOf(best));
}

std::optional<BufferId> LifetimeIndex::bestWithin(Interval interval) const {
    return find(&Node::core, [interval](Interval life) {
        return life.begin >= interval.begin && life.end <= interval.end;
    });
}

std::optional<BufferId> LifetimeIndex::bestOverlapping(Interval interval) const {
    return find(&Node::hull, [interval](Interval life) {
        return life.begin < interval.end && life.end > interval.begin;
    });
}

}  // namespace nd::detail::planner
