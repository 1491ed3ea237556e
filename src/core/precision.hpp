#pragma once

#include <nd/device.hpp>
#include <nd/precision.hpp>

namespace nd::detail {

/// What `apply` gives this thread's products and convolutions.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local Precision activePrecision =
    Precision::Float32;

/// Throws `Error` unless the device has the precision.
void checkPrecision(const char* op, Precision precision, Device device);

/// What float32 operands are rounded to. Int8 needs packed weights, so it rounds no others.
constexpr DType operandType(Precision precision) noexcept {
    if (precision == Precision::BFloat16) {
        return DType::BFloat16;
    }
    return precision == Precision::Float16 ? DType::Float16 : DType::Float32;
}

/// The same for attention, which has no weights to pack, and whose softmax magnifies errors.
constexpr DType operandTypeOfAttention(Precision precision) noexcept {
    return precision == Precision::Int8 ? DType::BFloat16 : operandType(precision);
}

/// The reverse of `operandType`, which is `Float32` for all but the two dtypes of 16 bits.
constexpr Precision precisionOf(DType dtype) noexcept {
    if (dtype == DType::BFloat16) {
        return Precision::BFloat16;
    }
    return dtype == DType::Float16 ? Precision::Float16 : Precision::Float32;
}

}  // namespace nd::detail
