#include <array>
#include <cmath>
#include <cstdint>

#include <gtest/gtest.h>

#include "cpu/kernels.hpp"
#include "cpu/narrow/instructions.hpp"
#include "cpu/operand.hpp"

namespace nd::test {
namespace {

using namespace detail;

constexpr std::int64_t heads = 3;
constexpr float scale = 0.375f;

/// The keys are stored transposed, and all heads share the mask, as models have them.
struct Problem {
    std::int64_t rows;
    std::int64_t depth;
    std::int64_t length;
    std::int64_t columns;
    Numbers queries = fractions(heads * rows * depth, 1);
    Numbers keys = fractions(heads * length * depth, 2);
    Numbers values = fractions(heads * length * columns, 3);
    Numbers mask = wholeNumbers(rows * length, -3, 0);
    DType operands = DType::Float32;

    Numbers expected() const {
        Numbers out(heads * rows * columns);
        for (std::int64_t row = 0; row < heads * rows; ++row) {
            double total = 0;
            for (std::int64_t i = 0; i < length; ++i) {
                const std::int64_t key = row / rows * length + i;
                double score = mask[row % rows * length + i];
                for (std::int64_t k = 0; k < depth; ++k) {
                    score += scale * queries[row * depth + k] * keys[key * depth + k];
                }
                total += std::exp(score);
                for (std::int64_t k = 0; k < columns; ++k) {
                    out[row * columns + k] += std::exp(score) * values[key * columns + k];
                }
            }
            for (std::int64_t k = 0; k < columns; ++k) {
                out[row * columns + k] /= total;
            }
        }
        return out;
    }

    Numbers run(bool nanToZero = false) const {
        constexpr DType dtype = DType::Float32;
        std::array in{Operand::input(dtype, queries), Operand::input(dtype, keys),
                      Operand::input(dtype, mask), Operand::input(dtype, values)};
        const std::array<std::array<std::int64_t, 3>, 4> strides{{{rows * depth, depth, 1},
                                                                  {length * depth, 1, depth},
                                                                  {0, length, 1},
                                                                  {length * columns, columns, 1}}};
        const auto operand = [&](std::size_t k) {
            return Strided{in.at(k).data(), dtype, strides.at(k).data()};
        };
        Operand out = Operand::output(dtype, heads * rows * columns);
        const std::array<std::int64_t, 3> outStrides{rows * columns, columns, 1};
        HeapScratch scratch;
        cpu::attend({.batch = Extents{&heads, 1},
                     .rows = rows,
                     .depth = depth,
                     .length = length,
                     .columns = columns,
                     .queries = operand(0),
                     .keys = operand(1),
                     .mask = operand(2),
                     .values = operand(3),
                     .scale = scale,
                     .nanToZero = nanToZero,
                     .out = {out.data(), dtype, outStrides.data()},
                     .operands = operands},
                    scratch);
        return out.values();
    }
};

constexpr double tolerance = 2e-6;  // of a weighted mean of numbers below 1

TEST(Attend, FollowsTheDefinition) {
    for (const Problem& problem : {Problem{1, 1, 1, 1}, Problem{2, 20, 70, 9}, Problem{5, 7, 19, 3},
                                   Problem{33, 16, 64, 40}, Problem{150, 9, 301, 17}}) {
        const Numbers expected = problem.expected();
        onEachTarget([&] { EXPECT_TRUE(agree(problem.run(), expected, tolerance)); });
        const ThreadLimit limit{3};
        EXPECT_TRUE(agree(problem.run(), expected, tolerance));
    }
}

TEST(Attend, MultipliesLargeTilesInPairsOfBFloat16) {
    cpu::forcePairsForTest(true);
    for (Problem problem : {Problem{64, 33, 61, 32}, Problem{130, 70, 145, 300}}) {
        problem.operands = DType::BFloat16;
        const Numbers expected = problem.expected();
        onEachTarget([&] {
            const Numbers found = problem.run();
            EXPECT_TRUE(agree(found, expected, 0x1p-8));
            EXPECT_FALSE(agree(found, expected, tolerance));
        });
    }
    cpu::forcePairsForTest(false);
}

TEST(Attend, GivesNanOrZerosForARowThatSeesNothing) {
    Problem problem{4, 5, 6, 7};
    std::fill_n(problem.mask.begin(), problem.length + 2, -infinity);
    Numbers expected = problem.expected();
    ASSERT_TRUE(std::isnan(expected.front()) && std::isfinite(expected[problem.columns]));
    onEachTarget([&] { EXPECT_TRUE(agree(problem.run(), expected, tolerance)); });
    std::ranges::replace_if(expected, [](double x) { return std::isnan(x); }, 0);
    onEachTarget([&] { EXPECT_TRUE(agree(problem.run(true), expected, tolerance)); });
}

}  // namespace
}  // namespace nd::test
