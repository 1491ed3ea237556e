// Chains of whole numbers, whose results are exact, against plain loops.

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/kernel_support.hpp"
#include "cpu/kernels.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

using namespace detail;

/// y = max(3 - x * weights, x), for a matrix x and a row of weights.
class WeightedChain {
public:
    WeightedChain(std::int64_t rows, std::int64_t columns)
        : shape_{rows, columns}, whole_{columns, 1}, x_(rows * columns), weights_(columns) {
        std::ranges::generate(x_,
                              [i = 0]() mutable { return static_cast<float>(i++ * 7 % 11 - 5); });
        std::ranges::generate(weights_,
                              [i = 0]() mutable { return static_cast<float>(i++ % 5 - 2); });
    }

    std::vector<float> expected() const {
        std::vector<float> y(x_.size());
        for (std::size_t i = 0; i < y.size(); ++i) {
            y[i] = std::max(3 - x_[i] * weights_[i % weights_.size()], x_[i]);
        }
        return y;
    }

    /// Into `y`, unless it is null.
    void run(float* y, const ChainTotal& total) {
        float three = 3;
        const std::array<std::int64_t, 2> alongRow{0, 1};
        const std::array<ChainValue, 6> values{
            {{{x_.data(), DType::Float32, whole_.data()}},
             {{weights_.data(), DType::Float32, alongRow.data()}},
             {{&three, DType::Float32, nullptr, true}},
             {{}, 0, false, true},
             {{}, 0, false, true},
             {{y, DType::Float32, whole_.data()}, 0, false, true}}};
        const auto link = [](MapOp op, std::uint8_t a, std::uint8_t b, std::uint8_t result) {
            return ChainLink{.kind = ChainLink::Kind::Map,
                             .op = op,
                             .inputCount = 2,
                             .inputs = {a, b},
                             .result = result};
        };
        const std::array links{link(MapOp::Multiply, 0, 1, 3), link(MapOp::Subtract, 2, 3, 4),
                               link(MapOp::Maximum, 4, 0, 5)};
        HeapScratch scratch;
        cpu::chain({shape_, values, links, 1, total}, scratch);
    }

private:
    std::array<std::int64_t, 2> shape_;
    std::array<std::int64_t, 2> whole_;
    std::vector<float> x_;
    std::vector<float> weights_;
};

TEST(Chain, MatchesPlainLoopsOnEachTarget) {
    const ThreadLimit limit{3};
    for (const auto& [rows, columns] : {std::pair{1, 1}, {7, 19}, {9, 128}, {5, 403}, {31, 2500}}) {
        WeightedChain chain{rows, columns};
        const std::vector<float> expected = chain.expected();
        onEachTarget([&] {
            std::vector<float> y(expected.size());
            chain.run(y.data(), {});
            EXPECT_EQ(y, expected);
        });
    }
}

TEST(Chain, EndsInATotalOnEachTarget) {
    WeightedChain chain{300, 403};
    const std::vector<float> terms = chain.expected();
    std::array<float, 2> expected{};
    for (std::size_t i = 0; i < terms.size(); ++i) {
        expected[2 * i / terms.size()] += terms[i];
    }
    onEachTarget([&] {
        std::array<float, 2> totals{};
        chain.run(nullptr, {ReduceOp::Sum, {2, std::ssize(terms) / 2}, 5, totals.data()});
        EXPECT_EQ(totals, expected);
    });
}

}  // namespace
}  // namespace nd::test
