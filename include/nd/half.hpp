#pragma once

#include <bit>
#include <cstdint>

namespace nd {

/// An IEEE 754 binary16 number. It is for storage: arithmetic converts it to `float`.
struct Float16 {
    std::uint16_t bits = 0;

    constexpr Float16() = default;

    /// Rounds to the nearest value, ties to even.
    constexpr explicit Float16(float value) noexcept {
        const auto word = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t magnitude = word & 0x7fffffffU;
        std::uint32_t result = 0;
        if (magnitude >= 0x47800000U) {  // 65536 or more, or NaN
            result = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
        } else if (magnitude < 0x38800000U) {
            // A subnormal is a multiple of 2^-24, which is the spacing of floats above 0.5.
            result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0x7ffU;
        } else {
            const std::uint32_t rebiased = magnitude - (112U << 23);
            result = (rebiased + 0xfffU + ((rebiased >> 13) & 1U)) >> 13;
        }
        bits = static_cast<std::uint16_t>(result | ((word >> 16) & 0x8000U));
    }

    constexpr operator float() const noexcept {
        const std::uint32_t magnitude = bits & 0x7fffU;
        std::uint32_t word = 0;
        if (magnitude < 0x400U) {
            word = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
        } else {
            word = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
        }
        return std::bit_cast<float>(word | ((bits & 0x8000U) << 16));
    }
};

/// The upper half of a `float`. It is for storage: arithmetic converts it to `float`.
struct BFloat16 {
    std::uint16_t bits = 0;

    constexpr BFloat16() = default;

    /// Rounds to the nearest value, ties to even.
    constexpr explicit BFloat16(float value) noexcept {
        const auto word = std::bit_cast<std::uint32_t>(value);
        const bool isNan = (word & 0x7fffffffU) > 0x7f800000U;
        const std::uint32_t rounded =
            isNan ? word | 0x400000U : word + 0x7fffU + ((word >> 16) & 1U);
        bits = static_cast<std::uint16_t>(rounded >> 16);
    }

    constexpr operator float() const noexcept {
        return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
    }
};

}  // namespace nd
