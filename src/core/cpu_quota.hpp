#pragma once

#include <filesystem>
#include <optional>

namespace nd::detail {

/// The CPUs' worth of time that this process's control groups allow it, rounded up, if they set a
/// limit. A container gets such a quota while it still sees all of the machine's CPUs.
std::optional<int> cpuQuota(const std::filesystem::path& root = "/");

}  // namespace nd::detail
