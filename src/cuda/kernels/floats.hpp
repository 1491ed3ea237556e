#pragma once

#include "cuda/kernels/access.hpp"

// Wide access to the dtypes whose values are all floats, for kernels that learn the dtype at run
// time. Loading and converting are two steps, so that a thread can have several loads under way.

namespace nd::detail::cuda {

constexpr bool isReadAsFloats(DType dtype) {
    return dtype == DType::Float32 || dtype == DType::Float16 || dtype == DType::BFloat16 ||
           dtype == DType::UInt8 || dtype == DType::Bool;
}

constexpr bool isWrittenAsFloats(DType dtype) {
    return isReadAsFloats(dtype) && dtype != DType::UInt8;
}

/// The bytes of four elements, as they lie in memory.
using RawQuad = Quad<std::uint32_t>;

ND_DEVICE inline RawQuad loadRawQuad(const void* data, std::int64_t index, DType dtype) {
    if (dtype == DType::Float32) {
        return load<RawQuad>(static_cast<const float*>(data) + index, 0);
    }
    if (dtype == DType::Float16 || dtype == DType::BFloat16) {
        const auto words =
            load<Pack<std::uint32_t, 2>>(static_cast<const Float16*>(data) + index, 0);
        return {{words.items[0], words.items[1]}};
    }
    return {{load<std::uint32_t>(static_cast<const std::byte*>(data) + index, 0)}};
}

ND_DEVICE inline Quad<float> floatsOf(const RawQuad& raw, DType dtype) {
    const auto half = [&](int k) {
        return static_cast<std::uint16_t>(raw.items[k / 2] >> (k % 2 * 16));
    };
    switch (dtype) {
        case DType::Float32:
            return std::bit_cast<Quad<float>>(raw);
        case DType::Float16:
            return packOf<4>([&](int k) { return widenHalf(half(k)); });
        case DType::BFloat16:
            return packOf<4>([&](int k) -> float { return std::bit_cast<BFloat16>(half(k)); });
        default:
            return packOf<4>(
                [&](int k) { return static_cast<float>(raw.items[0] >> (8 * k) & 255); });
    }
}

ND_DEVICE inline void storeFloats(void* data, std::int64_t index, DType dtype,
                                  const Quad<float>& x) {
    if (dtype == DType::Float32) {
        store(static_cast<float*>(data) + index, 0, x);
    } else if (dtype == DType::Float16) {
        store(static_cast<Float16*>(data) + index, 0,
              packOf<4>([&](int k) { return narrowToHalf(x.items[k]); }));
    } else if (dtype == DType::BFloat16) {
        store(static_cast<BFloat16*>(data) + index, 0,
              packOf<4>([&](int k) { return BFloat16{x.items[k]}.bits; }));
    } else {
        store(static_cast<bool*>(data) + index, 0,
              packOf<4>([&](int k) { return x.items[k] != 0; }));
    }
}

}  // namespace nd::detail::cuda
