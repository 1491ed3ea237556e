#pragma once

#include <nd/train/trainer.hpp>

// A run's args.json.

namespace nd::detail {

inline constexpr const char* settingsFile = "args.json";

/// All that the weights of a run depend on and that can be written down.
train::Settings settingsOf(const train::TrainerOptions& options, const train::DataSource& data,
                           int threads);

/// Throws `Error`, which names the setting, unless the run has each of these.
void checkSameSettings(const std::filesystem::path& folder, const train::Settings& wanted);

/// Throws `Error` if a note has the name of a setting.
void writeSettings(const std::filesystem::path& folder, train::Settings settings,
                   const train::Settings& notes);

}  // namespace nd::detail
