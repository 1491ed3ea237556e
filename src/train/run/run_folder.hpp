#pragma once

#include <filesystem>
#include <optional>

#include "io/descriptor.hpp"
#include "train/run/checkpoint.hpp"
#include "train/run/metrics_log.hpp"

namespace nd::detail {

/// The right to write a run's files, which one trainer has at a time.
class RunFolder {
public:
    /// Takes the folder, and creates it for a new run. Throws `Error` if it is in use, or if a new
    /// run would overwrite an old one.
    explicit RunFolder(const train::RunOptions& options);

    /// Writes the settings, and opens the logs where the checkpoint, if there is one, left them.
    void begin(const train::Settings& settings, const std::optional<Checkpoint>& resumed);

    void log(std::int64_t steps, const train::Metrics& figures);

    /// Keeps this checkpoint and the one before it.
    void save(std::int64_t steps, NamedArrays arrays);

    void saveModel(const NamedArrays& parameters) const;

private:
    std::filesystem::path path_;
    train::Settings notes_;
    NDArray settings_;
    Descriptor lock_;
    std::optional<MetricsLog> log_;
};

}  // namespace nd::detail
