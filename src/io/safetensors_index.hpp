#pragma once

#include <filesystem>

#include "io/input_file.hpp"
#include "io/stored_array.hpp"

// A model in several safetensors files, with a JSON index that says which array is in which.

namespace nd::detail {

/// The shards are beside the index, in `folder`.
NamedArrays readShards(const char* op, InputFile& index, const std::filesystem::path& folder,
                       Wanted wanted);

}  // namespace nd::detail
