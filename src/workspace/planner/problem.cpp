#include "workspace/planner/problem.hpp"

#include <algorithm>
#include <utility>

namespace nd::detail::planner {
namespace {

/// A time, and the position of the buffer that is born or dies then. Ties go by position.
using Event = std::pair<std::uint32_t, std::uint32_t>;

}  // namespace

Problem::Problem(std::span<const Lifetime> lifetimes) {
    if (lifetimes.size() >= std::numeric_limits<BufferId>::max()) {
        throw std::bad_alloc();
    }

    std::vector<Event> births;
    births.reserve(lifetimes.size());
    for (std::uint32_t source = 0; source < lifetimes.size(); ++source) {
        const Lifetime& lifetime = lifetimes[source];
        if (lifetime.fixedOffset) {
            fixedTop = std::max(fixedTop, addBytes(*lifetime.fixedOffset, lifetime.bytes));
        }
        if (lifetime.bytes > 0 && lifetime.birth < lifetime.death) {
            births.emplace_back(lifetime.birth, source);
        }
    }
    std::sort(births.begin(), births.end());

    std::vector<Event> deaths;
    deaths.reserve(births.size());
    buffers.reserve(births.size());
    for (const auto& [birth, source] : births) {
        const Lifetime& lifetime = lifetimes[source];
        deaths.emplace_back(lifetime.death, static_cast<BufferId>(buffers.size()));
        buffers.push_back({{}, lifetime.bytes, lifetime.fixedOffset, source});
    }
    std::sort(deaths.begin(), deaths.end());

    // The live set is maximal just before a death that follows a birth.
    std::size_t live = 0;
    std::size_t born = 0;
    for (const auto& [death, id] : deaths) {
        const std::size_t bornBefore = born;
        for (; born < births.size() && births[born].first < death; ++born) {
            buffers[born].life.begin = sections;
            live = addBytes(live, buffers[born].bytes);
        }
        if (born > bornBefore) {
            ++sections;
            peak = std::max(peak, live);
        }
        buffers[id].life.end = sections;
        live -= buffers[id].bytes;
    }
}

}  // namespace nd::detail::planner
