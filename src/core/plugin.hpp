#pragma once

#include <cstdint>
#include <filesystem>

namespace nd::detail {

enum class PluginSymbols : std::uint8_t { Private, Shared };

/// Loads a library for good, and returns the address of one of its symbols. A relative path starts
/// at the folder of nd's own library. Throws `Error` with the loader's reason.
const void* loadPlugin(const std::filesystem::path& file, const char* symbol,
                       PluginSymbols symbols);

}  // namespace nd::detail
