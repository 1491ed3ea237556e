#include "workspace/planner/sweep.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

namespace nd::detail::planner {
namespace {

/// Trying every buffer under every fixed one is quadratic. Once a sweep has averaged this many
/// tries for each buffer, one that does not fit waits until the level is above all fixed buffers.
constexpr std::size_t triesPerBuffer = 8;

std::vector<BufferId> idsOf(const Problem& problem, bool fixed) {
    std::vector<BufferId> ids;
    for (BufferId id = 0; id < problem.buffers.size(); ++id) {
        if (problem.buffers[id].fixedOffset.has_value() == fixed) {
            ids.push_back(id);
        }
    }
    return ids;
}

}  // namespace

Sweep::Sweep(const Problem& problem)
    : problem_(problem),
      waiting_(problem.buffers, idsOf(problem, false)),
      overhead_(problem.buffers, idsOf(problem, true)),
      fixed_(idsOf(problem, true)),
      fixedPriorities_(problem.buffers.size()),
      gaps_(problem.sections) {
    for (const Buffer& buffer : problem.buffers) {
        layout_.offsets.push_back(buffer.fixedOffset.value_or(0));
    }
    std::sort(fixed_.begin(), fixed_.end(), [&](BufferId a, BufferId b) {
        return std::pair(layout_.offsets[a], a) > std::pair(layout_.offsets[b], b);
    });
    for (Priority rank = 0; rank < fixed_.size(); ++rank) {
        fixedPriorities_[fixed_[rank]] = rank;
    }
}

const Layout& Sweep::run(std::span<const Priority> priorities) {
    waiting_.fill(priorities);
    overhead_.fill(fixedPriorities_);
    for (const BufferId id : fixed_) {
        schedule({layout_.offsets[id], Change::FixedBegins, id});
    }
    layout_.work = fixed_.size();
    level_ = 0;
    unfilled_.push_back(0);

    // With no event left, all of time is one gap, which any waiting buffer would have fitted.
    while (true) {
        applyEvents(priorities);
        fillGaps();
        if (events_.empty()) {
            break;
        }
        level_ = events_.front().level;
    }
    layout_.capacity = std::max(level_, problem_.fixedTop);
    return layout_;
}

void Sweep::schedule(Event event) {
    events_.push_back(event);
    std::push_heap(events_.begin(), events_.end(), std::greater<>());
}

void Sweep::applyEvents(std::span<const Priority> priorities) {
    while (!events_.empty() && events_.front().level == level_) {
        std::pop_heap(events_.begin(), events_.end(), std::greater<>());
        const auto [level, change, id] = events_.back();
        events_.pop_back();

        const Interval life = problem_.buffers[id].life;
        switch (change) {
            case Change::Ends:
                gaps_.release(life);
                unfilled_.push_back(life.begin);
                break;
            case Change::FixedBegins:
                overhead_.erase(id);
                place(id);
                break;
            case Change::Retries:
                waiting_.insert(id, priorities[id]);
                unfilled_.push_back(life.begin);
                break;
        }
    }
}

void Sweep::fillGaps() {
    while (!unfilled_.empty()) {
        const std::optional<Interval> gap = gaps_.around(unfilled_.back());
        unfilled_.pop_back();
        if (const auto id = gap ? waiting_.bestWithin(*gap) : std::nullopt) {
            tryAtLevel(*id);
        }
    }
}

/// Places a buffer whose life is free at the level, or puts it off if a fixed one is in its way.
void Sweep::tryAtLevel(BufferId id) {
    const Buffer& buffer = problem_.buffers[id];
    waiting_.erase(id);
    ++layout_.work;

    const std::optional<BufferId> ceiling = overhead_.bestOverlapping(buffer.life);
    if (!ceiling || buffer.bytes <= layout_.offsets[*ceiling] - level_) {
        place(id);
        return;
    }
    const std::size_t ceilingTop = layout_.offsets[*ceiling] + problem_.buffers[*ceiling].bytes;
    const bool patient = layout_.work <= triesPerBuffer * problem_.buffers.size();
    schedule({patient ? ceilingTop : problem_.fixedTop, Change::Retries, id});
    unfilled_.push_back(buffer.life.begin);
}

void Sweep::place(BufferId id) {
    const Buffer& buffer = problem_.buffers[id];
    layout_.offsets[id] = level_;
    schedule({addBytes(level_, buffer.bytes), Change::Ends, id});
    gaps_.occupy(buffer.life);
    // The gap is now two, either of which may be empty.
    if (buffer.life.begin > 0) {
        unfilled_.push_back(buffer.life.begin - 1);
    }
    unfilled_.push_back(buffer.life.end);
}

}  // namespace nd::detail::planner
