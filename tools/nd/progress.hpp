#pragma once

#include <chrono>
#include <cstdint>

#include <nd/train/trainer.hpp>

namespace nd::tool {

/// Shows a run's progress on standard error: a line for each epoch, and on a terminal a moving bar.
class ProgressBar {
public:
    ProgressBar(std::int64_t totalSteps, std::int64_t stepsPerEpoch) noexcept;

    /// Ends a bar that an error has interrupted, so that the message gets a line of its own.
    ~ProgressBar();
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;

    void show(const train::Progress& progress);

private:
    using Clock = std::chrono::steady_clock;

    std::int64_t totalSteps_;
    std::int64_t stepsPerEpoch_;
    bool onTerminal_;
    bool lineIsOpen_ = false;
    Clock::time_point epochStart_ = Clock::now();
    Clock::time_point lastDrawn_ = epochStart_;
};

}  // namespace nd::tool
