#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include <nd/train.hpp>

// Results go to standard output, and progress to standard error. A failure is an exception.

namespace nd::tool {

struct TrainArguments {
    std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
    std::optional<std::int64_t> epochs;
    std::optional<std::int64_t> steps;
    train::TrainerOptions trainer;
    std::optional<int> threads;
    Device device;
    std::optional<std::filesystem::path> out;
    std::optional<std::filesystem::path> memoryReport;
    bool json = false;
};

/// How long a run is when neither epochs nor steps are given.
inline constexpr std::int64_t defaultEpochs = 10;

void runTrain(const TrainArguments& arguments);
void runInfo(bool json);

}  // namespace nd::tool
