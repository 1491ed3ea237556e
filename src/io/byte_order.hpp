#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace nd::detail {

static_assert(std::endian::native == std::endian::little,
              "the writers store elements as they lie in memory, and label them little-endian");

/// The unsigned integer in up to 8 bytes.
inline std::uint64_t decodeInteger(std::string_view bytes, std::endian order) noexcept {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        const char next = bytes[order == std::endian::big ? i : bytes.size() - 1 - i];
        value = value << 8U | static_cast<std::uint8_t>(next);
    }
    return value;
}

inline std::string encodeLittleEndian(std::uint64_t value, std::size_t width) {
    std::string bytes(width, '\0');
    for (char& next : bytes) {
        next = static_cast<char>(value & 0xFFU);
        value >>= 8U;
    }
    return bytes;
}

}  // namespace nd::detail
