#include "progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

namespace nd::tool {
namespace {

constexpr std::int64_t barWidth = 24;
constexpr std::chrono::milliseconds redrawEvery{100};

}  // namespace

Progress::Progress(std::int64_t totalSteps, std::int64_t stepsPerEpoch) noexcept
    : totalSteps_(totalSteps),
      stepsPerEpoch_(stepsPerEpoch),
      onTerminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
    if (lineIsOpen_) {
        std::fputc('\n', stderr);
    }
}

void Progress::noteStep(double loss) {
    const std::int64_t epoch = steps_ / stepsPerEpoch_;
    const std::int64_t done = steps_++ % stepsPerEpoch_ + 1;
    const std::int64_t length = std::min(stepsPerEpoch_, totalSteps_ - epoch * stepsPerEpoch_);
    lossSum_ += loss;

    const Clock::time_point now = Clock::now();
    const bool finished = done == length;
    if (!finished && (!onTerminal_ || now - lastDrawn_ < redrawEvery)) {
        return;
    }
    const std::int64_t epochs = (totalSteps_ - 1) / stepsPerEpoch_ + 1;
    fmt::print(stderr, "{}epoch {:>{}}/{}  ", onTerminal_ ? "\r" : "", epoch + 1,
               fmt::formatted_size("{}", epochs), epochs);
    if (onTerminal_) {
        const std::int64_t filled = barWidth * done / length;
        fmt::print(stderr, "[{:#<{}}{:.<{}}]  ", "", filled, "", barWidth - filled);
    }
    fmt::print(stderr, "{}/{} steps  loss {:.4f}  {:.1f} s{}{}", done, length,
               lossSum_ / static_cast<double>(done),
               std::chrono::duration<double>{now - epochStart_}.count(),
               onTerminal_ ? "\x1b[K" : "", finished ? "\n" : "");
    lastDrawn_ = now;
    lineIsOpen_ = !finished;
    if (finished) {
        lossSum_ = 0;
        epochStart_ = now;
    }
}

}  // namespace nd::tool
