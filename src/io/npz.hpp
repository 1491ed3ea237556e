#pragma once

#include <filesystem>

#include "io/input_file.hpp"
#include "io/stored_array.hpp"

// NumPy's format for several arrays: a zip archive with one npy file for each.

namespace nd::detail {

NamedArrays readNpz(const char* op, const InputFile& file, Wanted wanted);

void writeNpz(const char* op, const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace nd::detail
