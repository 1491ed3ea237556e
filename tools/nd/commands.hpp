#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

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

/// A mistake in the flags that shows only when they are put to use.
struct WrongCall : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct TrainArguments {
    CommonArguments common;
    train::Settings given;  ///< the flags that a run stores
    std::optional<std::filesystem::path> out;
    std::optional<std::filesystem::path> resume;
    bool evalOnly = false;
};

struct RunArguments {
    CommonArguments common;
    std::filesystem::path model;
    std::vector<std::string> inputs;  ///< each NAME=FILE
    std::optional<std::filesystem::path> output;
    std::int64_t repeat = 1;
    bool realtime = false;
};

void runTrain(const TrainArguments& arguments);
void runModel(const RunArguments& arguments);
void runInfo(bool json);

/// Finds out before the work, and not after it, that a result could not be written.
void checkWritable(const char* flag, const std::filesystem::path& file);

}  // namespace nd::tool
