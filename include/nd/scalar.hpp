#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include <nd/dtype.hpp>

namespace nd {

/// A C++ number of any type, on its way into an array or an op.
class Scalar {
public:
    template <Element T>
        requires(!detail::WideUnsigned<T>)
    constexpr Scalar(T value) noexcept : dtype_(dtypeOf<T>()) {
        if constexpr (std::is_integral_v<T>) {
            integer_ = +value;
            floating_ = static_cast<double>(value);
        } else if constexpr (detail::ComplexNumber<T>) {
            floating_ = value.real();
            integer_ = std::bit_cast<std::int64_t>(double{value.imag()});
        } else {
            floating_ = value;
        }
    }

    /// Other integer types count as int64. A value past its range counts as uint64.
    template <class T>
        requires(std::is_integral_v<T> && (!Element<T> || detail::WideUnsigned<T>))
    constexpr Scalar(T value) noexcept
        : floating_(static_cast<double>(value)),
          integer_(static_cast<std::int64_t>(+value)),
          dtype_(std::is_unsigned_v<T> && integer_ < 0 ? DType::UInt64 : DType::Int64) {}

    constexpr DType dtype() const noexcept { return dtype_; }

    /// The real part.
    constexpr double asDouble() const noexcept { return floating_; }
    constexpr double imag() const noexcept {
        return isComplex(dtype_) ? std::bit_cast<double>(integer_) : 0;
    }

    /// The exact value of an integer or a bool. That of a uint64 wraps.
    constexpr std::int64_t asInteger() const noexcept { return integer_; }

private:
    double floating_ = 0;
    std::int64_t integer_ = 0;  // or the bits of an imaginary part
    DType dtype_;
};

}  // namespace nd
