#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include <nd/export.hpp>
#include <nd/half.hpp>

namespace nd {

/// The type of an array's elements.
enum class DType : std::uint8_t {
    Bool,
    UInt8,
    Int8,
    Int16,
    Int32,
    Int64,
    Float16,
    BFloat16,
    Float32,
    Float64,
};

/// The size of one element in bytes.
constexpr std::size_t itemSize(DType dtype) noexcept {
    // One hexadecimal digit for each dtype, from the right: a switch would cost a small op a jump.
    constexpr std::uint64_t sizes = 0x8422'842111;
    return (sizes >> (4 * (static_cast<unsigned>(dtype) % 16))) % 16;
}

/// Whether this is one of the four floating-point types.
constexpr bool isFloating(DType dtype) noexcept {
    return dtype >= DType::Float16 && dtype <= DType::Float64;
}

/// The dtype in which arrays of two dtypes are combined. docs/dtypes.md has the table.
ND_API DType promoteTypes(DType a, DType b) noexcept;

/// NumPy's name for the dtype, such as "float32".
ND_API std::string toString(DType dtype);
ND_API std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

template <class T, class... Candidates>
concept OneOf = (std::is_same_v<T, Candidates> || ...);

}  // namespace detail

/// A C++ type that an array can hold.
template <class T>
concept Element = detail::OneOf<T, bool, unsigned char, signed char, short, int, long, long long,
                                Float16, BFloat16, float, double>;

/// The dtype of a C++ type.
template <Element T>
consteval DType dtypeOf() {
    if constexpr (std::is_same_v<T, bool>) {
        return DType::Bool;
    } else if constexpr (std::is_same_v<T, unsigned char>) {
        return DType::UInt8;
    } else if constexpr (std::is_same_v<T, Float16>) {
        return DType::Float16;
    } else if constexpr (std::is_same_v<T, BFloat16>) {
        return DType::BFloat16;
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
    } else if constexpr (sizeof(T) <= 2) {
        return sizeof(T) == 1 ? DType::Int8 : DType::Int16;
    } else {
        return sizeof(T) == 4 ? DType::Int32 : DType::Int64;
    }
}

}  // namespace nd
