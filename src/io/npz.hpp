#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "io/input_file.hpp"
#include "io/stored_array.hpp"

// NumPy's format for several arrays: a zip archive with one npy file for each.

namespace nd::detail {

/// Reads the arrays that are `wanted`, or all if that is empty.
NamedArrays readNpz(const char* op, const InputFile& file,
                    std::span<const std::string_view> wanted = {});

void writeNpz(const char* op, const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace nd::detail
