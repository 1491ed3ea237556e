#pragma once

#include <cstdint>
#include <string_view>

#include "io/input_file.hpp"

namespace nd::detail {

/// What nd reads, and what it is often given by mistake.
enum class FileFormat : std::uint8_t {
    Npy,
    Npz,
    Safetensors,
    Json,  ///< an object, as the index of a sharded model is
    Idx,
    Gzip,
    Empty,
    LfsPointer,
    WebPage,
    Unknown,
};

inline constexpr std::string_view npyMagic = "\x93NUMPY";
inline constexpr std::string_view zipEndMagic = "PK\5\6";

/// Judges by the first bytes, and never by the name.
FileFormat identify(const InputFile& file);

/// Throws an error that says what the file is instead of `expected`, and what to do with it.
[[noreturn]] void failWrongFormat(FileFormat found, const char* expected);

}  // namespace nd::detail
