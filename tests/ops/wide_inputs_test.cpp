// Inputs that need more digits than a result has.

#include <cstdint>
#include <vector>

#include <nd/nd.hpp>

#include "support/checks.hpp"

namespace nd {
namespace {

TEST(WideInputs, ArangeCountsPastTheRangeOfInt64) {
    constexpr std::uint64_t half = std::uint64_t{1} << 63;
    const auto counted = [](Scalar start, Scalar stop, Scalar step) {
        return arange(start, stop, step).toVector<std::uint64_t>();
    };
    EXPECT_EQ(counted(half - 1, half + 2, 1), (std::vector{half - 1, half, half + 1}));
    EXPECT_EQ(counted(half + 1, half - 3, -2), (std::vector{half + 1, half - 1}));
    EXPECT_EQ(counted(0, half + 1, half), (std::vector{std::uint64_t{0}, half}));
    EXPECT_TRUE(counted(UINT64_MAX, half, UINT64_MAX).empty());
    EXPECT_ERROR(counted(-1, half, half), Error, "cannot count");
}

TEST(WideInputs, InterpKeepsTheDigitsOfItsPositions) {
    EXPECT_VALUES(interp(array({1700000001, 1700000256}), array({1700000000, 1700001024}),
                         array({0.0f, 1024.0f})),
                  1, 256);
}

TEST(WideInputs, AConstantRowHasNoCorrelation) {
    EXPECT_TRUE(isNan(corrcoef(stack({full({7}, 0.1f), arange(7.0f)}))(0, 1)).item<bool>());
}

}  // namespace
}  // namespace nd
