#pragma once

#include <vector>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"

// These tests run on the host, and on a GPU. Expected values are those of the same code without
// `compile`, or are worked out by hand.

namespace nd::test {

using Results = std::vector<NDArray>;

inline NDArray normals(const Shape& shape, std::uint64_t seed = 1) {
    return Generator{seed}.normal(shape, 0, 1, DType::Float32, device());
}

inline bool isOnHost() {
    return device() == Device::cpu();
}

/// Whether all have the same dtypes, shapes and values. Any NaN equals any other.
inline ::testing::AssertionResult areIdentical(const Results& actual, const Results& expected) {
    if (actual.size() != expected.size()) {
        return ::testing::AssertionFailure() << actual.size() << " arrays, not " << expected.size();
    }
    for (std::size_t i = 0; i < actual.size(); ++i) {
        if (actual[i].dtype() != expected[i].dtype()) {
            return ::testing::AssertionFailure() << "array " << i << " has another dtype";
        }
        if (::testing::AssertionResult same = isNear(actual[i], expected[i], 0); !same) {
            return same << ", in array " << i;
        }
    }
    return ::testing::AssertionSuccess();
}

/// Expects three compiled calls to give what an eager one does. Returns the kernels that one runs.
inline std::uint64_t kernelsOf(const Replay::Function& function, const Results& arguments) {
    const Results expected = function(arguments);
    const Replay compiled = compile(function);
    for (int call = 0; call < 3; ++call) {
        EXPECT_TRUE(areIdentical(compiled(arguments), expected)) << "in call " << call;
    }
    EXPECT_EQ(compiled.stats().flushes, 0U) << compiled.stats().obstacle;
    return compiled.stats().kernelsRun / 3;
}

}  // namespace nd::test
