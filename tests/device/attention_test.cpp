#include <limits>

#include "device/same_as_host.hpp"

namespace nd::test {
namespace {

TEST(AttentionOnGpu, AgreesWithTheHost) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        for (const bool causal : {false, true}) {
            expectSame(
                {noise({2, 7, 68}, 1, dtype), noise({5, 68}, 2, dtype), noise({2, 5, 70}, 3, dtype),
                 noise({2, 7, 5}, 4) > -0.3},
                [&](Arrays in) { return attention(in[0], in[1], in[2], {2, in[3], causal}); });
        }
    }
}

// Many heads get the larger tiles. The lengths end in parts of tiles, and 68 is two strips.
TEST(AttentionOnGpu, AgreesWithTheHostOverSeveralTiles) {
    for (const auto& [batch, rows, keys, width] :
         std::vector<std::array<std::int64_t, 4>>{{1, 70, 45, 6},
                                                  {1, 45, 99, 68},
                                                  {64, 67, 70, 4},
                                                  {128, 33, 66, 36},
                                                  {3, 1, 130, 16}}) {
        for (const bool causal : {false, true}) {
            expectSame(
                {noise({batch, rows, width}, 1) * 3, noise({batch, keys, width}, 2) * 3,
                 noise({batch, keys, width}, 3), noise({batch, 1, keys}, 4) > -0.5},
                [&](Arrays in) { return attention(in[0], in[1], in[2], {1, in[3], causal}); });
        }
    }
}

TEST(AttentionOnGpu, IgnoresHiddenKeysThatAreNotFinite) {
    const NDArray keys = noise({4, 3});
    keys[2].assign(std::numeric_limits<double>::quiet_NaN());
    expectSame({noise({5, 3}), keys, arange(4) != 2},
               [](Arrays in) { return attention(in[0], in[1], in[1], {.mask = in[2]}); });
}

}  // namespace
}  // namespace nd::test
