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

    // These are for the host alone.
    UInt16,
    UInt32,
    UInt64,
    Complex64,
    Complex128,
};

/// The size of one element in bytes.
constexpr std::size_t itemSize(DType dtype) noexcept {
    // Its logarithm is a hexadecimal digit for each dtype, from the right: a switch would cost a
    // small op a jump.
    constexpr std::uint64_t logarithms = 0x43'321'3211'321000;
    return std::size_t{1} << (logarithms >> (4 * (static_cast<unsigned>(dtype) % 16))) % 16;
}

/// Whether this is one of the four real floating-point types.
constexpr bool isFloating(DType dtype) noexcept {
    return dtype >= DType::Float16 && dtype <= DType::Float64;
}

constexpr bool isComplex(DType dtype) noexcept {
    return dtype >= DType::Complex64;
}

/// Bool is no integer.
constexpr bool isInteger(DType dtype) noexcept {
    return dtype != DType::Bool && !isFloating(dtype) && !isComplex(dtype);
}

constexpr bool isUnsigned(DType dtype) noexcept {
    return dtype == DType::UInt8 || (dtype >= DType::UInt16 && dtype <= DType::UInt64);
}

/// The dtype of a complex number's parts. Any other dtype stays as it is.
constexpr DType realType(DType dtype) noexcept {
    return !isComplex(dtype) ? dtype : dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

/// NumPy's `finfo`.
struct FloatInfo {
    double eps;  ///< the distance from 1 to the next number
    double max;
    double smallestNormal;
};

/// NumPy's `iinfo`.
struct IntegerInfo {
    std::int64_t min;
    std::uint64_t max;
};

/// Each throws `Error` for a dtype of another kind. A complex dtype gives that of its parts.
ND_API FloatInfo finfo(DType dtype);
ND_API IntegerInfo iinfo(DType dtype);

/// The dtype in which arrays of two dtypes are combined. docs/dtypes.md has the table.
ND_API DType promoteTypes(DType a, DType b) noexcept;

/// Whether promotion ever takes an array from the one dtype to the other.
inline bool canCast(DType from, DType to) noexcept {
    return promoteTypes(from, to) == to;
}

/// NumPy's name for the dtype, such as "float32".
ND_API std::string toString(DType dtype);
ND_API std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

template <class T, class... Candidates>
concept OneOf = (std::is_same_v<T, Candidates> || ...);

/// `std::complex` of float or double, without its header, which is slow to compile.
template <class T>
concept ComplexNumber = requires(const T& z) {
    requires OneOf<typename T::value_type, float, double>;
    requires sizeof(T) == sizeof(z.real()) + sizeof(z.imag());
};

template <class T>
concept WideUnsigned = OneOf<T, unsigned short, unsigned, unsigned long, unsigned long long>;

}  // namespace detail

/// A C++ type that an array can hold.
template <class T>
concept Element = detail::OneOf<T, bool, unsigned char, signed char, short, int, long, long long,
                                Float16, BFloat16, float, double> ||
                  detail::WideUnsigned<T> || detail::ComplexNumber<T>;

/// The dtype of a C++ type.
template <Element T>
consteval DType dtypeOf() {
    if constexpr (std::is_same_v<T, bool>) {
        return DType::Bool;
    } else if constexpr (std::is_same_v<T, unsigned char>) {
        return DType::UInt8;
    } else if constexpr (detail::WideUnsigned<T>) {
        return sizeof(T) == 2 ? DType::UInt16 : sizeof(T) == 4 ? DType::UInt32 : DType::UInt64;
    } else if constexpr (detail::ComplexNumber<T>) {
        return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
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
