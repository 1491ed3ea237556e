#pragma once

#include <complex>
#include <type_traits>

#include "core/dtypes.hpp"

namespace nd::detail {

/// As `visitType`, for the complex dtypes too.
template <class Visitor>
decltype(auto) visitAnyType(DType dtype, Visitor&& visitor) {
    if (dtype == DType::Complex64) {
        return visitor(std::type_identity<std::complex<float>>{});
    }
    if (dtype == DType::Complex128) {
        return visitor(std::type_identity<std::complex<double>>{});
    }
    return visitType(dtype, visitor);
}

/// The same for float32, float64 and the complex dtypes alone.
template <class Visitor>
decltype(auto) visitInexactType(DType dtype, Visitor&& visitor) {
    const bool isSingle = realType(dtype) == DType::Float32;
    if (isComplex(dtype)) {
        return isSingle ? visitor(std::type_identity<std::complex<float>>{})
                        : visitor(std::type_identity<std::complex<double>>{});
    }
    return isSingle ? visitor(std::type_identity<float>{}) : visitor(std::type_identity<double>{});
}

/// The type of a number's real part.
template <class T>
using RealOf = decltype(std::real(T{}));

}  // namespace nd::detail
