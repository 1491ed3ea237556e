#pragma once

#include <cstddef>

#include <nd/workspace_configuration.hpp>

namespace nd::detail {

/// The rules for how large a workspace's block should be. It is arithmetic alone.
class Sizing {
public:
    /// The configuration must outlive this object.
    explicit Sizing(const WorkspaceConfiguration& configuration) noexcept;

    /// The size that the block should have. It never falls.
    std::size_t wanted() const noexcept { return wanted_; }

    /// The size that the block can still reach.
    std::size_t ceiling() const noexcept;

    bool isLearning() const noexcept { return learning_; }

    /// `needed` is what the placement asks for. `ringPeak` is the peak of live bytes if a request
    /// was refused in this cycle, and otherwise 0.
    void finishCycle(std::size_t needed, std::size_t ringPeak) noexcept;

    /// Ends learning, if there is anything to go by.
    void initialize() noexcept;

private:
    std::size_t withHeadroom(std::size_t bytes) const noexcept;
    std::size_t learnedSize(std::size_t needed) const noexcept;
    std::size_t ringPart(std::size_t bytes) const noexcept;
    std::size_t capped(std::size_t bytes) const noexcept;
    void raiseTo(std::size_t bytes) noexcept;

    const WorkspaceConfiguration* configuration_;
    std::size_t wanted_ = 0;
    std::size_t largestCycle_ = 0;
    int cyclesSeen_ = 0;
    bool learning_;
};

}  // namespace nd::detail
