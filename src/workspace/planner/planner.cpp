// Packing lifetimes is dynamic storage allocation, which is NP-hard, so this is a heuristic in two
// parts. `Sweep` turns any priorities into a valid layout, and `Search` looks for good priorities.

#include "workspace/planner/planner.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "workspace/planner/problem.hpp"
#include "workspace/planner/sweep.hpp"

namespace nd::detail {
namespace planner {
namespace {

/// Priorities are logarithms in fixed point, so adding this doubles the weight of a buffer.
constexpr Priority octave = Priority{1} << 20U;

/// One more than the base 2 logarithm of a positive number, and linear between powers of two.
/// Integer arithmetic makes it the same on every machine.
Priority logScale(std::uint64_t value) {
    const int zeros = std::countl_zero(value);
    const std::uint64_t fraction = value << zeros << 1U;
    const auto octaves = static_cast<Priority>(64 - zeros);
    return octaves * octave + static_cast<Priority>(fraction >> (64 - std::countr_zero(octave)));
}

using Order = Priority (*)(const Buffer&);

/// Optimal when lifetimes nest, like the activations that a backward pass reads.
Priority longestFirst(const Buffer& buffer) {
    return logScale(buffer.life.length());
}

/// The buffers that are hardest to fit later go first. It does best when sizes vary widely.
Priority largestAreaFirst(const Buffer& buffer) {
    return logScale(buffer.life.length()) + logScale(buffer.bytes);
}

/// Leaves everything to the tie-break. Optimal when all sizes are equal.
Priority earliestFirst(const Buffer& /*buffer*/) {
    return 0;
}

constexpr std::array<Order, 3> openingOrders{longestFirst, largestAreaFirst, earliestFirst};

/// A few buffers have few layouts worth trying, so the number of sweeps grows with their count.
constexpr std::size_t sweepsPerBuffer = 4;
/// Under a tenth of a second of search, in the units of `Layout::work`.
constexpr std::size_t maxWork = 200'000;
/// A layout earns the whole budget while it exceeds the lower bound by more than one part in this.
constexpr std::size_t fullEffortExcess = 32;

/// The most work to spend on `count` buffers. It always covers the opening orders.
std::size_t budgetFor(std::size_t count) {
    const std::size_t sweeps = std::min(sweepsPerBuffer * count, maxWork / count);
    return count * std::max(sweeps, openingOrders.size());
}

// That allows fewer than 1024 sweeps. A priority starts below 128 octaves and gains less than one
// in a sweep, so it stays within the 4096 that its type holds.
static_assert(sweepsPerBuffer * maxWork < std::size_t{1024} * 1024);

/// Tries the opening orders, and then "squeaky wheel" optimisation: the buffers that stick out of
/// one layout gain priority for the next. The problem must have a buffer.
class Search {
public:
    explicit Search(const Problem& problem)
        : problem_(problem),
          lowerBound_(std::max(problem.peak, problem.fixedTop)),
          budget_(budgetFor(problem.buffers.size())),
          sweep_(problem),
          priorities_(problem.buffers.size()) {}

    const Layout& run() {
        for (const Order order : openingOrders) {
            prioritize(order);
            attempt();
            if (finished()) {
                return best_;
            }
        }
        prioritize(largestAreaFirst);
        while (!finished()) {
            promoteOverhanging(attempt());
        }
        return best_;
    }

private:
    void prioritize(Order order) {
        std::transform(problem_.buffers.begin(), problem_.buffers.end(), priorities_.begin(),
                       order);
    }

    const Layout& attempt() {
        const Layout& layout = sweep_.run(priorities_);
        spent_ += layout.work;
        if (best_.offsets.empty() || layout.capacity < best_.capacity) {
            best_ = layout;
        }
        return layout;
    }

    /// The steps are random so that buffers which displace each other do not take turns for ever.
    void promoteOverhanging(const Layout& layout) {
        for (BufferId id = 0; id < priorities_.size(); ++id) {
            if (layout.offsets[id] + problem_.buffers[id].bytes > lowerBound_) {
                priorities_[id] += static_cast<Priority>(random_() % octave);
            }
        }
    }

    /// Effort is in proportion to what could still be saved, and so is nil at the lower bound.
    bool finished() const {
        const auto excess = static_cast<double>(best_.capacity - lowerBound_);
        const double effort = excess * fullEffortExcess / static_cast<double>(lowerBound_);
        return static_cast<double>(spent_) >= static_cast<double>(budget_) * std::min(effort, 1.0);
    }

    const Problem& problem_;
    std::size_t lowerBound_;
    std::size_t budget_;
    std::size_t spent_ = 0;
    Sweep sweep_;
    std::vector<Priority> priorities_;
    /// The standard fixes this engine's sequence, so plans are the same with every library.
    std::minstd_rand random_;
    Layout best_;
};

}  // namespace
}  // namespace planner

std::size_t peakLiveBytes(std::span<const Lifetime> lifetimes) {
    return planner::Problem(lifetimes).peak;
}

Packing pack(std::span<const Lifetime> lifetimes) {
    const planner::Problem problem(lifetimes);

    // Empty buffers are no part of the problem, and keep the offset that they are given here.
    Packing packing{{}, problem.fixedTop};
    packing.offsets.reserve(lifetimes.size());
    for (const Lifetime& lifetime : lifetimes) {
        packing.offsets.push_back(lifetime.fixedOffset.value_or(0));
    }
    if (problem.buffers.empty()) {
        return packing;
    }

    planner::Search search(problem);
    const planner::Layout& layout = search.run();
    for (planner::BufferId id = 0; id < problem.buffers.size(); ++id) {
        packing.offsets[problem.buffers[id].source] = layout.offsets[id];
    }
    packing.capacity = layout.capacity;
    return packing;
}

}  // namespace nd::detail
