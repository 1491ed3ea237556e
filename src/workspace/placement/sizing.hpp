#pragma once

#include <algorithm>
#include <cstddef>

#include <nd/workspace_configuration.hpp>

#include "workspace/memory/idle_watch.hpp"

namespace nd::detail {

/// The rules for how large a workspace's block should be. It is arithmetic alone.
class Sizing {
public:
    /// The configuration must outlive this object.
    explicit Sizing(const WorkspaceConfiguration& configuration) noexcept;

    /// The size that the block should have.
    std::size_t wanted() const noexcept { return wanted_; }

    /// The size that the block can still reach.
    std::size_t ceiling() const noexcept;

    bool isLearning() const noexcept { return learning_; }

    struct Cycle {
        std::size_t needed;  ///< what the placement asks for
        std::size_t peak;    ///< of live bytes
        bool overflowed;     ///< whether the placement refused a request
    };

    /// Returns whether `wanted` has fallen.
    bool finishCycle(const Cycle& cycle) noexcept {
        largestCycle_ = std::max(largestCycle_, cycle.needed);
        if (learning_ || cycle.overflowed || cycle.needed > wanted_ ||
            !idleWatch_.isBusy(wanted_, cycle.peak)) {
            return resize(cycle);
        }
        idleWatch_.noteFullUse();
        return false;
    }

    /// Ends learning, if there is anything to go by.
    void initialize() noexcept;

private:
    bool resize(const Cycle& cycle) noexcept;
    void grow(const Cycle& cycle) noexcept;
    bool shrink(const Cycle& cycle) noexcept;
    bool isRing() const noexcept;
    std::size_t initialBytes() const noexcept;
    std::size_t withHeadroom(std::size_t bytes) const noexcept;
    std::size_t learnedSize(std::size_t needed) const noexcept;
    std::size_t ringPart(std::size_t bytes) const noexcept;
    std::size_t capped(std::size_t bytes) const noexcept;
    void raiseTo(std::size_t bytes, std::size_t most = SIZE_MAX) noexcept;

    const WorkspaceConfiguration* configuration_;
    std::size_t wanted_ = 0;
    std::size_t highest_ = 0;  // that `wanted_` has been
    std::size_t largestCycle_ = 0;
    IdleWatch idleWatch_;
    int cyclesSeen_ = 0;
    bool learning_;
};

}  // namespace nd::detail
