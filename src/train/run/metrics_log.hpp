#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include <nd/train/trainer.hpp>

#include "io/descriptor.hpp"

namespace nd::detail {

inline constexpr const char* linesFile = "metrics.jsonl";

/// A run's figures, as JSON Lines and as TensorBoard's events.
class MetricsLog {
public:
    /// The bytes of the two files.
    using Lengths = std::array<std::int64_t, 2>;

    /// Cuts the files back to these lengths, so that what a lost part of the run wrote, whole or
    /// torn, is not there twice.
    MetricsLog(const std::filesystem::path& folder, Lengths lengths);

    void write(std::int64_t steps, const train::Metrics& figures);

    /// Flushes the files to the disk.
    Lengths commit() const;

private:
    struct File {
        File(std::filesystem::path name, std::int64_t kept);
        void append(std::string_view bytes);

        std::filesystem::path path;
        Descriptor descriptor;
        std::int64_t length = 0;
    };

    File lines_;
    File events_;
};

}  // namespace nd::detail
