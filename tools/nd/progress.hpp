#pragma once

#include <chrono>
#include <cstdint>

namespace nd::tool {

/// Shows a run's progress on standard error: a line for each epoch, and on a terminal a moving bar.
class Progress {
public:
    Progress(std::int64_t totalSteps, std::int64_t stepsPerEpoch) noexcept;

    /// Ends a bar that an error has interrupted, so that the message gets a line of its own.
    ~Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;

    void noteStep(double loss);

private:
    using Clock = std::chrono::steady_clock;

    std::int64_t totalSteps_;
    std::int64_t stepsPerEpoch_;
    std::int64_t steps_ = 0;
    double lossSum_ = 0;
    bool onTerminal_;
    bool lineIsOpen_ = false;
    Clock::time_point epochStart_ = Clock::now();
    Clock::time_point lastDrawn_ = epochStart_;
};

}  // namespace nd::tool
