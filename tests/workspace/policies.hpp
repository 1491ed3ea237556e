#pragma once

#include <ostream>

#include "workspace/workspace_support.hpp"

namespace nd::test {

struct Policy {
    std::string name;
    Config config;

    bool isRing() const { return config.policyReset == ResetPolicy::EndOfBufferReached; }
    bool keepsEscapes() const { return isRing() || config.policyEscape == EscapePolicy::Detach; }
    bool mayRefuse() const {
        return config.policySpill == SpillPolicy::Fail || config.memoryLimit > 0;
    }

    friend std::ostream& operator<<(std::ostream& out, const Policy& policy) {
        return out << policy.name;
    }
};

/// Each way to place, learn and spill. All of them have room for cycles of 4 KiB.
inline std::vector<Policy> allPolicies() {
    const Config planned = Config::planned();
    const std::vector<Policy> placements{
        {"FirstLoop", {}},
        {"OverTime", {.cyclesBeforeInitialization = 2, .policyLearning = LearningPolicy::OverTime}},
        {"Fixed", fixed(8 * kib)},
        {"Planned", planned},
        {"PlannedInReserve", with(planned, &Config::initialSize, 32 * kib)},
        {"Ring", {.overallocationLimit = 3, .policyReset = ResetPolicy::EndOfBufferReached}},
        {"Mmap", with(fixed(8 * kib), &Config::policyLocation, LocationPolicy::Mmap)},
        {"MmapRing", with(fixedRing(16 * kib), &Config::policyLocation, LocationPolicy::Mmap)}};
    std::vector<Policy> policies{
        {"FixedDetach", with(fixed(8 * kib), &Config::policyEscape, EscapePolicy::Detach)},
        {"PlannedDetach", with(planned, &Config::policyEscape, EscapePolicy::Detach)},
        {"PlannedMaxSize", with(planned, &Config::maxSize, 8 * kib)},
        {"PlannedMemoryLimit", with(planned, &Config::memoryLimit, 32 * kib)},
        {"PlannedAlignment8", with(planned, &Config::alignment, 8)},
        {"PlannedHeadroom",
         with(planned, &Config::policyAllocation, AllocationPolicy::Overallocate)},
        {"FirstLoopMemoryLimit", {.memoryLimit = 32 * kib, .policySpill = SpillPolicy::Reallocate}},
        {"FirstLoopAlignment256", {.alignment = 256}}};
    for (const auto& [name, config] : placements) {
        for (const auto& [suffix, spill] : {std::pair{"External", SpillPolicy::External},
                                            std::pair{"Reallocate", SpillPolicy::Reallocate},
                                            std::pair{"Fail", SpillPolicy::Fail}}) {
            policies.push_back({name + suffix, with(config, &Config::policySpill, spill)});
        }
    }
    return policies;
}

}  // namespace nd::test
