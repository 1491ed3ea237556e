#pragma once

#include <filesystem>
#include <optional>

#include <nlohmann/json_fwd.hpp>

#include <nd/device.hpp>

#include "flags.hpp"

// Results go to standard output, and progress to standard error. A failure is an exception.

namespace nd::tool {

// Each adds a subcommand, with its flags and its action.
void addTrainCommand(Command parent);
void addRunCommand(Command parent);
void addRouteTrainCommand(Command parent);
void addRouteSolveCommand(Command parent);
void addInfoCommand(Command parent);

/// What all commands that compute take.
struct CommonArguments {
    std::optional<int> threads;
    Device device;
    std::optional<std::filesystem::path> memoryReport;
    bool json = false;

    void addFlags(Command command);

    /// Checks the device, and sets the threads.
    void apply() const;
};

/// Finds out before the work, and not after it, that a result could not be written.
void checkWritable(const char* flag, const std::filesystem::path& file);

/// The same for a name that `saveAll` would refuse.
void checkArraysExtension(const char* flag, const std::filesystem::path& file);

/// On one line. Bytes that are no UTF-8, as a model's names may have, are replaced.
void printJson(const nlohmann::ordered_json& object);

}  // namespace nd::tool
