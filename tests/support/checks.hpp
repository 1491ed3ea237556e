#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <nd/ndarray.hpp>

#include "support/errors.hpp"

namespace nd::test {

inline constexpr std::array allDtypes{
    DType::Bool,  DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

/// Whether these are the elements in row-major order. NaN matches NaN. The tolerance is absolute
/// for values below 1, and relative above.
inline ::testing::AssertionResult hasValues(const NDArray& x, const std::vector<double>& expected,
                                            double tolerance = 0) {
    const auto close = [tolerance](double got, double wanted) {
        if (!std::isfinite(wanted)) {
            return got == wanted || (std::isnan(got) && std::isnan(wanted));
        }
        return std::abs(got - wanted) <= tolerance * std::max(std::abs(wanted), 1.0);
    };
    const std::vector<double> values = x.toVector<double>();
    if (std::ranges::equal(values, expected, close)) {
        return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "got " << ::testing::PrintToString(values) << ", not "
                                         << ::testing::PrintToString(expected);
}

}  // namespace nd::test

/// `EXPECT_VALUES(x, 1, 2)`: the elements are exactly these.
#define EXPECT_VALUES(array, ...) EXPECT_TRUE(::nd::test::hasValues(array, {__VA_ARGS__}))
