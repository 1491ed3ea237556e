#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <nd/train.hpp>

// Results go to standard output, and progress to standard error. A failure is an exception.

namespace nd::tool {

/// What `train` and `run` both take.
struct CommonArguments {
    std::optional<int> threads;
    Device device;
    std::optional<std::filesystem::path> memoryReport;
    bool json = false;

    /// Checks the device, and sets the threads.
    void apply() const;
};

struct TrainArguments {
    CommonArguments common;
    std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
    std::string model = "mlp";
    std::optional<std::int64_t> epochs;
    std::optional<std::int64_t> steps;
    train::TrainerOptions trainer;
    std::optional<std::filesystem::path> out;
};

struct RunArguments {
    CommonArguments common;
    std::filesystem::path model;
    std::map<std::string, std::filesystem::path> inputs;
    std::optional<std::filesystem::path> output;
    std::int64_t repeat = 1;
    bool realtime = false;
};

/// How long a run is when neither epochs nor steps are given.
inline constexpr std::int64_t defaultEpochs = 10;

void runTrain(const TrainArguments& arguments);
void runModel(const RunArguments& arguments);
void runInfo(bool json);

/// Finds out before the work, and not after it, that a result could not be written.
void checkWritable(const char* flag, const std::filesystem::path& file);

}  // namespace nd::tool
