#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nd/shape.hpp>

// The JSON at the start of a safetensors file:
// {"bias":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},"__metadata__":{"format":"pt"}}

namespace nd::detail {

inline constexpr std::string_view safetensorsMetadataKey = "__metadata__";

struct TensorEntry {
    std::string name;
    std::string dtype;
    Shape shape;
    std::uint64_t begin = 0;  ///< counted from the end of the header
    std::uint64_t end = 0;
};

/// Checks the syntax, and that no name is repeated, but not what the values mean. The metadata is
/// checked and dropped.
std::vector<TensorEntry> parseSafetensorsHeader(std::string_view json);

/// The names must be UTF-8.
std::string formatSafetensorsHeader(std::span<const TensorEntry> entries);

}  // namespace nd::detail
