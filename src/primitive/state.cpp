#include "primitive/state.hpp"

#include <cstdint>
#include <cstring>

namespace nd::detail {
namespace {

/// A subnormal number has no bit of its exponent set. Most states have none, and are only read.
template <class Bits>
void zeroWithoutExponent(std::byte* data, std::size_t bytes, Bits exponent) noexcept {
    const auto isTiny = [=](std::size_t at) {
        Bits element;
        std::memcpy(&element, data + at, sizeof element);
        return (element & exponent) == 0;
    };
    Bits found = 0;
#pragma GCC unroll 4
    for (std::size_t at = 0; at < bytes; at += sizeof(Bits)) {
        found |= isTiny(at) ? static_cast<Bits>(-1) : Bits{0};
    }
    if (found == 0) {
        return;
    }
    for (std::size_t at = 0; at < bytes; at += sizeof(Bits)) {
        Bits element;
        std::memcpy(&element, data + at, sizeof element);
        element = isTiny(at) ? Bits{0} : element;
        std::memcpy(data + at, &element, sizeof element);
    }
}

}  // namespace

// Subnormal numbers of float16 are normal in float32, in which they are computed with.
void zeroSubnormals(Compact state, std::size_t bytes) noexcept {
    auto* const data = static_cast<std::byte*>(state.data);
    if (state.dtype == DType::Float32) {
        zeroWithoutExponent<std::uint32_t>(data, bytes, 0x7f80'0000);
    } else if (state.dtype == DType::Float64) {
        zeroWithoutExponent<std::uint64_t>(data, bytes, 0x7ff0'0000'0000'0000);
    } else if (state.dtype == DType::BFloat16) {
        zeroWithoutExponent<std::uint16_t>(data, bytes, 0x7f80);
    }
}

}  // namespace nd::detail
