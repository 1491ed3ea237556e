#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace nd::detail {

/// The start of a `RealtimeGraph`'s saved state, in the host's byte order.
struct StateHeader {
    std::array<char, 4> magic{'n', 'd', 'r', 't'};
    std::uint16_t version = 1;
    std::uint16_t hasRun = 0;  ///< if not, a carried state is still the model's own first one
    std::uint64_t layout = 0;  ///< a hash of the parts' names, dtypes and shapes

    bool isOfThisVersion() const noexcept {
        return magic == StateHeader{}.magic && version == StateHeader{}.version && hasRun <= 1;
    }

    /// FNV-1a.
    static std::uint64_t layoutOf(std::string_view description) noexcept {
        std::uint64_t hash = 0xcbf2'9ce4'8422'2325;
        for (const char byte : description) {
            hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100'0000'01b3;
        }
        return hash;
    }
};

}  // namespace nd::detail
