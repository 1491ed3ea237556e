#pragma once

#include <bit>
#include <cstdint>

namespace nd::test::simulator {

/// What a tensor core makes of an operand: of a float it keeps 10 bits of the fraction.
inline float onTensorCore(float x) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & ~0x1fffU);
}

inline double onTensorCore(double x) {
    return x;
}

}  // namespace nd::test::simulator
