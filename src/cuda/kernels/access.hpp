#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include <launch.hpp>

#include "backend/elements.hpp"

// How kernels reach elements. Where the dtype is known only at run time, an element travels as the
// low bits of a word, so that one kernel serves all dtypes.

namespace nd::detail::cuda {

using Bits = std::uint64_t;

/// Neighbouring elements that are loaded and stored as one. By default it is the widest load, which
/// a kernel needs to keep the memory busy.
template <class T, int count = 16 / sizeof(T)>
struct alignas(std::min<std::size_t>(count * sizeof(T), 16)) Pack {
    static constexpr int size = count;
    T items[count];  // NOLINT(modernize-avoid-c-arrays): it has to stay in registers
};

template <class T>
using Quad = Pack<T, 4>;

/// The pack of `element(0)`, `element(1)` and so on.
template <int count, class Element>
ND_DEVICE auto packOf(const Element& element) {
    Pack<decltype(element(0)), count> pack;
    ND_UNROLL
    for (int k = 0; k < count; ++k) {
        pack.items[k] = element(k);
    }
    return pack;
}

template <class T, int count>
ND_DEVICE Pack<T, count> operator+(const Pack<T, count>& a, const Pack<T, count>& b) {
    return packOf<count>([&](int k) { return a.items[k] + b.items[k]; });
}

template <class T>
ND_DEVICE T load(const void* data, std::int64_t index) {
    return *reach(static_cast<const T*>(data) + index);
}

template <class T>
ND_DEVICE void store(void* data, std::int64_t index, T value) {
    *reach(static_cast<T*>(data) + index) = value;
}

/// The place of a pack whose elements may lie apart, or not all exist.
template <class T, int count>
struct PackPlace {
    std::int64_t first;
    std::int64_t rest;  ///< the number of elements from the first on
    bool isWide;        ///< whether a whole pack here can be reached as one
    std::int64_t step = 1;

    ND_DEVICE Pack<T, count> read(const void* data, T missing = 0) const {
        if (isWide && rest >= count) {
            return load<Pack<T, count>>(static_cast<const T*>(data) + first, 0);
        }
        return packOf<count>(
            [&](int k) { return k < rest ? load<T>(data, first + k * step) : missing; });
    }

    ND_DEVICE void write(void* data, const Pack<T, count>& values) const {
        if (isWide && rest >= count) {
            store(static_cast<T*>(data) + first, 0, values);
            return;
        }
        ND_UNROLL
        for (int k = 0; k < count; ++k) {
            if (k < rest) {
                store(data, first + k * step, values.items[k]);
            }
        }
    }
};

ND_DEVICE inline Bits loadBits(const void* data, std::int64_t index, DType dtype) {
    switch (itemSize(dtype)) {
        case 1:
            return load<std::uint8_t>(data, index);
        case 2:
            return load<std::uint16_t>(data, index);
        case 4:
            return load<std::uint32_t>(data, index);
        default:
            return load<std::uint64_t>(data, index);
    }
}

ND_DEVICE inline void storeBits(void* data, std::int64_t index, DType dtype, Bits bits) {
    switch (itemSize(dtype)) {
        case 1:
            return store(data, index, static_cast<std::uint8_t>(bits));
        case 2:
            return store(data, index, static_cast<std::uint16_t>(bits));
        case 4:
            return store(data, index, static_cast<std::uint32_t>(bits));
        default:
            return store(data, index, bits);
    }
}

template <class T>
ND_PORTABLE Bits bitsOf(T value) {
    if constexpr (HalfFloat<T>) {
        return value.bits;
    } else if constexpr (std::is_same_v<T, float>) {
        return std::bit_cast<std::uint32_t>(value);
    } else if constexpr (std::is_same_v<T, double>) {
        return std::bit_cast<Bits>(value);
    } else {
        return static_cast<Bits>(static_cast<std::int64_t>(value));
    }
}

template <class T>
ND_PORTABLE T fromBits(Bits bits) {
    if constexpr (HalfFloat<T>) {
        T half;
        half.bits = static_cast<std::uint16_t>(bits);
        return half;
    } else if constexpr (std::is_same_v<T, float>) {
        return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    } else if constexpr (std::is_same_v<T, double>) {
        return std::bit_cast<double>(bits);
    } else {
        return static_cast<T>(bits);
    }
}

// clang-format off
template <class From>
ND_PORTABLE Bits encode(From value, DType to) {
    switch (to) {
        case DType::Bool:     return bitsOf(convertElement<bool>(value));
        case DType::UInt8:    return bitsOf(convertElement<std::uint8_t>(value));
        case DType::Int8:     return bitsOf(convertElement<std::int8_t>(value));
        case DType::Int16:    return bitsOf(convertElement<std::int16_t>(value));
        case DType::Int32:    return bitsOf(convertElement<std::int32_t>(value));
        case DType::Int64:    return bitsOf(convertElement<std::int64_t>(value));
        case DType::Float16:  return bitsOf(convertElement<Float16>(value));
        case DType::BFloat16: return bitsOf(convertElement<BFloat16>(value));
        case DType::Float32:  return bitsOf(convertElement<float>(value));
        default:              return bitsOf(convertElement<double>(value));
    }
}

/// The value of an integer or a bool.
ND_PORTABLE inline std::int64_t wholeOf(Bits bits, DType dtype) {
    switch (dtype) {
        case DType::Int8:  return fromBits<std::int8_t>(bits);
        case DType::Int16: return fromBits<std::int16_t>(bits);
        case DType::Int32: return fromBits<std::int32_t>(bits);
        case DType::Int64: return fromBits<std::int64_t>(bits);
        default:           return fromBits<std::uint8_t>(bits);
    }
}

ND_PORTABLE ND_NO_INLINE inline Bits convertBits(Bits bits, DType from, DType to) {
    switch (from) {
        case DType::Float16:  return encode(static_cast<float>(fromBits<Float16>(bits)), to);
        case DType::BFloat16: return encode(static_cast<float>(fromBits<BFloat16>(bits)), to);
        case DType::Float32:  return encode(fromBits<float>(bits), to);
        case DType::Float64:  return encode(fromBits<double>(bits), to);
        default:              return encode(wholeOf(bits, from), to);
    }
}
// clang-format on

ND_PORTABLE inline Bits recode(Bits bits, DType from, DType to) {
    return from == to ? bits : convertBits(bits, from, to);
}

/// An element, converted to `compute`. `T` is that type, or int64 for any integer or bool.
template <class T>
ND_PORTABLE T valueOf(Bits bits, DType from, DType compute) {
    if constexpr (std::is_integral_v<T>) {
        return wholeOf(recode(bits, from, compute), compute);
    } else {
        return fromBits<T>(recode(bits, from, compute));
    }
}

/// An input of `copy` or `map`: an array, or a number that travels with the launch.
struct Input {
    const void* data = nullptr;
    Bits number = 0;
    DType dtype = DType::Float32;

    static Input of(const Strided& operand) {
        Input input{operand.isNumber ? nullptr : operand.data, 0, operand.dtype};
        if (operand.isNumber) {
            std::memcpy(&input.number, operand.data, itemSize(operand.dtype));
        }
        return input;
    }

    ND_DEVICE Bits at(std::int64_t index) const {
        return data != nullptr ? loadBits(data, index, dtype) : number;
    }
};

/// Whether each is null, or suits the widest load.
template <class... Ts>
ND_PORTABLE bool isAligned(const Ts*... data) {
    return (reinterpret_cast<std::uintptr_t>(data) | ...) % alignof(Pack<float>) == 0;
}

constexpr std::int64_t partsOf(std::int64_t count, std::int64_t part) {
    return (count + part - 1) / part;
}

/// The last place before the end whose start is not above the value. The starts rise from 0.
template <std::size_t size>
ND_DEVICE std::size_t lastAtMost(const std::array<std::int64_t, size>& starts, std::int64_t value) {
    static_assert(std::has_single_bit(size - 1));
    std::size_t place = 0;
    ND_UNROLL
    for (std::size_t half = (size - 1) / 2; half > 0; half /= 2) {
        place += starts[place + half] <= value ? half : 0;
    }
    return place;
}

/// The bits that the numbers below this count have, at least one.
constexpr int bitsToCount(std::int64_t count) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1) | 1));
}

template <class T>
ND_DEVICE bool isNan(T x) {
    if constexpr (std::is_integral_v<T>) {
        return false;
    } else {
        return std::isnan(x);
    }
}

}  // namespace nd::detail::cuda
