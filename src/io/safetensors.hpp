#pragma once

#include <filesystem>

#include "io/input_file.hpp"
#include "io/stored_array.hpp"

// Hugging Face's format: the length of a JSON header, the header, and the arrays' elements back to
// back, little-endian and row-major.

namespace nd::detail {

NamedArrays readSafetensors(const char* op, InputFile& file, Wanted wanted);

void writeSafetensors(const char* op, const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace nd::detail
