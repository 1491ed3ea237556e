#pragma once

#include <cstdint>
#include <type_traits>

#include <nd/dtype.hpp>

namespace nd {

/// A C++ number of any type, on its way into an array or an op.
class Scalar {
public:
    template <Element T>
    constexpr Scalar(T value) noexcept : dtype_(dtypeOf<T>()) {
        if constexpr (std::is_integral_v<T>) {
            integer_ = +value;
            floating_ = static_cast<double>(value);
        } else {
            floating_ = value;
        }
    }

    /// Other integer types count as int64. A value past its range counts as float64.
    template <class T>
        requires(std::is_integral_v<T> && !Element<T>)
    constexpr Scalar(T value) noexcept
        : floating_(static_cast<double>(value)),
          integer_(static_cast<std::int64_t>(+value)),
          dtype_(std::is_unsigned_v<T> && integer_ < 0 ? DType::Float64 : DType::Int64) {}

    constexpr DType dtype() const noexcept { return dtype_; }
    constexpr double asDouble() const noexcept { return floating_; }

    /// The exact value, unless `dtype()` is floating.
    constexpr std::int64_t asInteger() const noexcept { return integer_; }

private:
    double floating_ = 0;
    std::int64_t integer_ = 0;
    DType dtype_;
};

}  // namespace nd
