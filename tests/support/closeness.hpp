#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <gtest/gtest.h>

#include <nd/ndarray.hpp>

namespace nd::test {

/// Whether the shapes are equal, and no element is further off than `tolerance` times the largest
/// finite one that is expected. NaN matches NaN.
inline ::testing::AssertionResult isNear(const NDArray& actual, const NDArray& expected,
                                         double tolerance = 1e-5) {
    if (actual.shape() != expected.shape()) {
        return ::testing::AssertionFailure()
               << "the shape is " << actual.shape() << ", not " << expected.shape();
    }
    const std::vector<double> got = actual.toVector<double>();
    const std::vector<double> wanted = expected.toVector<double>();
    double scale = 0;
    for (const double value : wanted) {
        scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
    }
    for (std::size_t i = 0; i < got.size(); ++i) {
        const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
        if (!same && !(std::abs(got[i] - wanted[i]) <= tolerance * scale)) {
            return ::testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not "
                                                 << wanted[i] << ", at a scale of " << scale;
        }
    }
    return ::testing::AssertionSuccess();
}

}  // namespace nd::test
