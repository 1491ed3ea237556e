#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "backend/backend.hpp"
#include "core/dtypes.hpp"
#include "cpu/kernel_support.hpp"
#include "support/thread_limit.hpp"

/// Kernel arguments of any dtype, which tests fill and read as doubles.
namespace nd::test {

using Numbers = std::vector<double>;

inline constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// Memory that is aligned to its element type and no further.
class Operand {
public:
    /// Ends where its allocation does, so that AddressSanitizer sees a read past the end.
    static Operand input(DType dtype, const Numbers& values) {
        Operand operand{dtype, values.size(), 0};
        operand.assign(values);
        return operand;
    }

    /// Lies between guard bytes. Until it is written, floats in it are NaN.
    static Operand output(DType dtype, std::int64_t count) {
        return {dtype, static_cast<std::size_t>(count), guardBytes};
    }

    static Operand inputAndOutput(DType dtype, const Numbers& values) {
        Operand operand{dtype, values.size(), guardBytes};
        operand.assign(values);
        return operand;
    }

    std::byte* data() { return bytes_.data() + start_; }
    detail::Compact compact() { return {data(), dtype_}; }

    /// Also checks the guard bytes.
    Numbers values() const {
        const std::byte* first = bytes_.data() + start_;
        const std::byte* last = first + count_ * itemSize(dtype_);
        const auto intact = [](std::byte byte) { return byte == filler; };
        EXPECT_TRUE(std::all_of(bytes_.data(), first, intact)) << "a write before the start";
        EXPECT_TRUE(std::all_of(last, bytes_.data() + bytes_.size(), intact))
            << "a write past the end";
        Numbers values(count_);
        withType([&]<class T>(std::type_identity<T>) {
            std::copy_n(reinterpret_cast<const T*>(first), count_, values.begin());
        });
        return values;
    }

private:
    static constexpr std::size_t guardBytes = 128;
    static constexpr std::byte filler{0xFF};

    Operand(DType dtype, std::size_t count, std::size_t trailingBytes)
        : dtype_(dtype),
          count_(count),
          start_(guardBytes + itemSize(dtype)),
          bytes_(start_ + count * itemSize(dtype) + trailingBytes, filler) {}

    template <class Visitor>
    void withType(const Visitor& visitor) const {
        detail::visitType(dtype_, [&]<class T>(std::type_identity<T> type) {
            if constexpr (std::is_arithmetic_v<T>) {
                visitor(type);
            } else {
                FAIL() << "an Operand holds no 16-bit floats";
            }
        });
    }

    void assign(const Numbers& values) {
        withType([&]<class T>(std::type_identity<T>) {
            std::ranges::transform(values, reinterpret_cast<T*>(data()),
                                   [](double value) { return static_cast<T>(value); });
        });
    }

    DType dtype_;
    std::size_t count_;
    std::size_t start_;
    std::vector<std::byte> bytes_;
};

/// Whole numbers from `low` to `high`. While sums of them stay below 2^24, they are exact in every
/// dtype and in any order, so a test needs no tolerance.
inline Numbers wholeNumbers(std::int64_t count, int low, int high, unsigned seed = 1) {
    std::minstd_rand engine{seed};
    Numbers values(count);
    for (double& value : values) {
        value = low + static_cast<int>(engine() % static_cast<unsigned>(high - low + 1));
    }
    return values;
}

/// Numbers in [-1, 1] that are exact in float32, and whose sums round in either float type.
inline Numbers fractions(std::int64_t count, unsigned seed = 1) {
    Numbers values = wholeNumbers(count, -1'000'000, 1'000'000, seed);
    for (double& value : values) {
        value = static_cast<float>(value * std::abs(value) * 1e-12);
    }
    return values;
}

/// The distance from 1 to the next number of a float dtype.
inline double epsilonOf(DType dtype) {
    return dtype == DType::Float32 ? std::numeric_limits<float>::epsilon()
                                   : std::numeric_limits<double>::epsilon();
}

/// Whether all elements agree within `tolerance`. NaN agrees with NaN.
inline testing::AssertionResult agree(const Numbers& actual, const Numbers& expected,
                                      double tolerance = 0) {
    if (actual.size() != expected.size()) {
        return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
    }
    for (std::size_t i = 0; i < actual.size(); ++i) {
        const bool same = actual[i] == expected[i] ||
                          std::abs(actual[i] - expected[i]) <= tolerance ||
                          (std::isnan(actual[i]) && std::isnan(expected[i]));
        if (!same) {
            return testing::AssertionFailure()
                   << "element " << i << " is " << actual[i] << ", not " << expected[i];
        }
    }
    return testing::AssertionSuccess();
}

/// Expects `compute()` to give the same numbers on one thread and on three.
template <class Compute>
void expectSameOnAnyThreads(const Compute& compute) {
    const auto on = [&](int threads) {
        const ThreadLimit limit{threads};
        return compute();
    };
    EXPECT_TRUE(agree(on(3), on(1)));
}

inline std::int64_t sizeOf(detail::Lanes lanes) {
    return lanes.outer * lanes.length * lanes.inner;
}

inline testing::Message describe(DType dtype, detail::Lanes lanes) {
    return testing::Message() << dtype << " (" << lanes.outer << ", " << lanes.length << ", "
                              << lanes.inner << ")";
}

/// Replaces each lane by `change(lane)`, which has `length` elements.
template <class Change>
Numbers changeLanes(detail::Lanes lanes, const Numbers& in, std::int64_t length,
                    const Change& change) {
    Numbers out(lanes.outer * length * lanes.inner);
    Numbers lane(lanes.length);
    for (std::int64_t outer = 0; outer < lanes.outer; ++outer) {
        for (std::int64_t inner = 0; inner < lanes.inner; ++inner) {
            for (std::int64_t i = 0; i < lanes.length; ++i) {
                lane[i] = in[(outer * lanes.length + i) * lanes.inner + inner];
            }
            const Numbers changed = change(lane);
            for (std::int64_t i = 0; i < length; ++i) {
                out[(outer * length + i) * lanes.inner + inner] = changed[i];
            }
        }
    }
    return out;
}

}  // namespace nd::test
