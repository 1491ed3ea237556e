#pragma once

#include <cstdint>
#include <type_traits>

#include <nd/dtype.hpp>

namespace nd::detail {

/// `toString`, without the heap.
const char* nameOf(DType dtype) noexcept;

/// The kinds of dtype, in the order in which promotion climbs them.
enum class Kind : std::uint8_t { Bool, Integer, Floating, Complex };

constexpr Kind kindOf(DType dtype) noexcept {
    if (dtype == DType::Bool) {
        return Kind::Bool;
    }
    return isFloating(dtype) ? Kind::Floating : isComplex(dtype) ? Kind::Complex : Kind::Integer;
}

/// Whether it is floating or complex.
constexpr bool isInexact(DType dtype) noexcept {
    return isFloating(dtype) || isComplex(dtype);
}

/// Whether a GPU's kernels take it.
constexpr bool isPortable(DType dtype) noexcept {
    return dtype <= DType::Float64;
}

/// The dtype in which kernels work on values of `dtype`: float32 for the two 16-bit floats.
constexpr DType computeType(DType dtype) noexcept {
    return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

/// The dtype in which kernels sum, sort and multiply values of `dtype`.
constexpr DType accumulatorType(DType dtype) noexcept {
    return isInexact(dtype) ? computeType(dtype) : DType::Int64;
}

/// The dtype in which all elements along some axes are multiplied. In float32 a product could turn
/// subnormal on the way, and lose digits that the result needs.
constexpr DType productType(DType dtype) noexcept {
    return isFloating(dtype) ? DType::Float64 : isComplex(dtype) ? DType::Complex128 : DType::Int64;
}

/// The dtype of a result that needs fractions: float64 for the integers that float32 would round,
/// and float32 for narrower ones and bool.
constexpr DType floatingType(DType dtype) noexcept {
    return isInexact(dtype) ? dtype : itemSize(dtype) >= 4 ? DType::Float64 : DType::Float32;
}

/// The complex dtype whose parts hold values of `floatingType(dtype)`.
constexpr DType complexType(DType dtype) noexcept {
    return realType(floatingType(dtype)) == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

/// The dtype of a sum or a product.
constexpr DType totalType(DType dtype) noexcept {
    return isInexact(dtype) || dtype == DType::UInt64 ? dtype : DType::Int64;
}

/// Whether a conversion would drop imaginary parts, which none does.
constexpr bool dropsImaginary(DType from, DType to) noexcept {
    return isComplex(from) && !isComplex(to) && to != DType::Bool;
}

/// Calls `visitor(std::type_identity<T>{})` with the C++ type of `dtype`, which is not complex.
template <class Visitor>
decltype(auto) visitType(DType dtype, Visitor&& visitor) {
    switch (dtype) {
        case DType::Bool:
            return visitor(std::type_identity<bool>{});
        case DType::UInt8:
            return visitor(std::type_identity<std::uint8_t>{});
        case DType::Int8:
            return visitor(std::type_identity<std::int8_t>{});
        case DType::Int16:
            return visitor(std::type_identity<std::int16_t>{});
        case DType::Int32:
            return visitor(std::type_identity<std::int32_t>{});
        case DType::Int64:
            return visitor(std::type_identity<std::int64_t>{});
        case DType::UInt16:
            return visitor(std::type_identity<std::uint16_t>{});
        case DType::UInt32:
            return visitor(std::type_identity<std::uint32_t>{});
        case DType::UInt64:
            return visitor(std::type_identity<std::uint64_t>{});
        case DType::Float16:
            return visitor(std::type_identity<Float16>{});
        case DType::BFloat16:
            return visitor(std::type_identity<BFloat16>{});
        case DType::Float32:
            return visitor(std::type_identity<float>{});
        default:
            return visitor(std::type_identity<double>{});
    }
}

}  // namespace nd::detail
