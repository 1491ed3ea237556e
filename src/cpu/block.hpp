#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <nd/dtype.hpp>

namespace nd::detail::cpu {

/// The size of an element, as the signed type in which strides count.
constexpr std::int64_t bytesOf(DType dtype) noexcept {
    return static_cast<std::int64_t>(itemSize(dtype));
}

/// Two dimensions of an operand. Strides count bytes.
struct Plane {
    std::byte* data;
    std::int64_t rowStride;
    std::int64_t columnStride;

    template <class T = std::byte>
    T* at(std::int64_t row, std::int64_t column = 0) const noexcept {
        return reinterpret_cast<T*>(data + (row * rowStride + column * columnStride));
    }
};

/// Both are at least 1.
struct BlockSize {
    std::int64_t rows;
    std::int64_t columns;
};

inline constexpr std::size_t maxInputs = 3;

/// The piece of work that an inner loop gets. It is large enough to hide the cost of a call, even
/// where rows are short.
struct Block {
    BlockSize size;
    Plane out;
    std::array<Plane, maxInputs> in;
};

/// Elements for each thread, in work that runs at the speed of memory. They take about 4 us, which
/// is a few times the cost of waking the thread.
inline constexpr std::int64_t memoryGrain = 32768;

/// Elements in a block that needs no buffer: few enough to share evenly, and to fit the
/// second-level cache when transposed.
inline constexpr std::int64_t directBlockElements = 16384;

}  // namespace nd::detail::cpu
