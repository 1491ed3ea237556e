#include "workspace/configuration_checks.hpp"

#include <bit>
#include <cmath>

#include "core/fail.hpp"

namespace nd::detail {
namespace {

constexpr std::size_t largestAlignment = std::size_t{1} << 30;

template <class... Args>
void require(bool holds, fmt::format_string<Printable<Args>...> format, const Args&... args) {
    if (!holds) {
        fail<WorkspaceError>(format, args...);
    }
}

void checkNumbers(const WorkspaceConfiguration& c) {
    require(std::has_single_bit(c.alignment) && c.alignment >= 8 && c.alignment <= largestAlignment,
            "alignment must be a power of two from 8 to 2^30, but is {}", c.alignment);
    require(std::isfinite(c.overallocationLimit) && c.overallocationLimit >= 0,
            "overallocationLimit must be 0 or more, but is {}", c.overallocationLimit);
    require(c.cyclesBeforeInitialization >= 0,
            "cyclesBeforeInitialization must be 0 or more, but is {}",
            c.cyclesBeforeInitialization);
    if (c.memoryLimit > 0 && (c.maxSize == 0 || c.maxSize > c.memoryLimit)) {
        require(c.initialSize <= c.memoryLimit, "initialSize ({}) is above memoryLimit ({})",
                c.initialSize, c.memoryLimit);
        require(c.minSize <= c.memoryLimit, "minSize ({}) is above memoryLimit ({})", c.minSize,
                c.memoryLimit);
    }
}

void checkPolicies(const WorkspaceConfiguration& c) {
    const bool hasSize = c.initialSize > 0 || c.minSize > 0;
    const bool learns = c.policyLearning != LearningPolicy::None;
    require(
        hasSize || learns || c.policySpill != SpillPolicy::Fail,
        "policyLearning None with policySpill Fail needs an initialSize, or it refuses everything");
    if (c.policyReset == ResetPolicy::EndOfBufferReached) {
        require(
            c.policyLearning != LearningPolicy::Planned,
            "policyReset EndOfBufferReached cannot go with policyLearning Planned, since a ring's "
            "arrays outlive their cycle");
        require(c.policyAllocation == AllocationPolicy::Strict || c.overallocationLimit >= 1,
                "policyReset EndOfBufferReached with policyAllocation Overallocate needs an "
                "overallocationLimit of at least 1, but it is {}",
                c.overallocationLimit);
    }
    if (c.policyLocation == LocationPolicy::Mmap) {
        require(!learns, "policyLocation Mmap needs policyLearning None");
        require(hasSize, "policyLocation Mmap needs an initialSize");
    } else {
        require(c.tempFilePath.empty(), "tempFilePath is set, but policyLocation is not Mmap");
    }
}

}  // namespace

void checkConfiguration(const WorkspaceConfiguration& configuration) {
    checkNumbers(configuration);
    checkPolicies(configuration);
}

void checkSameConfiguration(std::string_view id, const WorkspaceConfiguration& existing,
                            const WorkspaceConfiguration& given) {
    if (existing == given) {
        return;
    }
    const auto same = [&](const char* name, auto field) {
        require(
            existing.*field == given.*field,
            "workspace \"{}\" exists with another configuration: {} differs. Use another id, or "
            "destroy it first",
            id, name);
    };
    using C = WorkspaceConfiguration;
    same("initialSize", &C::initialSize);
    same("minSize", &C::minSize);
    same("maxSize", &C::maxSize);
    same("memoryLimit", &C::memoryLimit);
    same("overallocationLimit", &C::overallocationLimit);
    same("cyclesBeforeInitialization", &C::cyclesBeforeInitialization);
    same("alignment", &C::alignment);
    same("policyAllocation", &C::policyAllocation);
    same("policyLearning", &C::policyLearning);
    same("policySpill", &C::policySpill);
    same("policyReset", &C::policyReset);
    same("policyMirroring", &C::policyMirroring);
    same("policyLocation", &C::policyLocation);
    same("tempFilePath", &C::tempFilePath);
    same("policyEscape", &C::policyEscape);
}

}  // namespace nd::detail
