#include "workspace/sizing.hpp"

#include <algorithm>

#include "workspace/heap_bytes.hpp"

namespace nd::detail {
namespace {

/// `trunc(bytes * factor)`. A product that no machine could hold is capped, and fails when
/// reserved.
std::size_t scaled(std::size_t bytes, double factor) noexcept {
    constexpr auto cap = static_cast<double>(2 * largestRequest);
    return static_cast<std::size_t>(std::min(static_cast<double>(bytes) * factor, cap));
}

}  // namespace

Sizing::Sizing(const WorkspaceConfiguration& configuration) noexcept
    : configuration_(&configuration),
      learning_(configuration.policyLearning == LearningPolicy::Planned ||
                (configuration.policyLearning != LearningPolicy::None &&
                 configuration.initialSize == 0)) {
    if (configuration.initialSize > 0 || !learning_) {
        raiseTo(withHeadroom(std::min(configuration.initialSize, 2 * largestRequest)));
    }
}

std::size_t Sizing::ceiling() const noexcept {
    const bool grows = learning_ || configuration_->policySpill == SpillPolicy::Reallocate;
    return grows ? capped(SIZE_MAX) : wanted_;
}

void Sizing::finishCycle(std::size_t needed, std::size_t ringPeak) noexcept {
    const WorkspaceConfiguration& configuration = *configuration_;
    largestCycle_ = std::max(largestCycle_, needed);
    if (learning_) {
        const int cycles = configuration.policyLearning == LearningPolicy::OverTime
                               ? configuration.cyclesBeforeInitialization
                               : 1;
        cyclesSeen_ += cyclesSeen_ < cycles ? 1 : 0;
        if (cycles > 0 && cyclesSeen_ == cycles && largestCycle_ > 0) {
            initialize();
        }
    } else if (configuration.policySpill == SpillPolicy::Reallocate) {
        if (needed > wanted_) {
            raiseTo(learnedSize(needed));
        }
        // A ring also fills up with what its consumers hold.
        if (configuration.policyReset == ResetPolicy::EndOfBufferReached && ringPeak > 0) {
            raiseTo(std::max(learnedSize(largestCycle_), ringPart(ringPeak)));
        }
    }
}

void Sizing::initialize() noexcept {
    if (learning_) {
        // A plan that fits the reserved block leaves it as it is.
        raiseTo(largestCycle_ > wanted_ ? learnedSize(largestCycle_) : 0);
        learning_ = largestCycle_ == 0 &&
                    (wanted_ == 0 || configuration_->policyLearning == LearningPolicy::Planned);
    }
}

std::size_t Sizing::withHeadroom(std::size_t bytes) const noexcept {
    return configuration_->policyAllocation == AllocationPolicy::Strict
               ? bytes
               : bytes + scaled(bytes, configuration_->overallocationLimit);
}

std::size_t Sizing::learnedSize(std::size_t needed) const noexcept {
    const bool ring = configuration_->policyReset == ResetPolicy::EndOfBufferReached;
    return withHeadroom(ring ? ringPart(needed) : needed);
}

// ND4J's rule for one cycle's part of a ring: the next multiple of the alignment above 1.3 times.
std::size_t Sizing::ringPart(std::size_t bytes) const noexcept {
    return roundUp(scaled(bytes, 1.3) + 1, configuration_->alignment);
}

std::size_t Sizing::capped(std::size_t bytes) const noexcept {
    for (const std::size_t cap : {configuration_->maxSize, configuration_->memoryLimit}) {
        bytes = cap == 0 ? bytes : std::min(bytes, cap);
    }
    return bytes;
}

void Sizing::raiseTo(std::size_t bytes) noexcept {
    wanted_ = std::max(wanted_, capped(std::max(bytes, configuration_->minSize)));
}

}  // namespace nd::detail
