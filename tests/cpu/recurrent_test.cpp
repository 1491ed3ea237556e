// Recurrent cells against their equations, worked out in double.

#include <cmath>
#include <cstdint>

#include <gtest/gtest.h>

#include "cpu/kernels.hpp"
#include "cpu/operand.hpp"

namespace nd::test {
namespace {

using namespace detail;

constexpr std::int64_t steps = 4;
constexpr std::int64_t batch = 3;

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

struct Problem {
    Cell cell;
    std::int64_t width;
    std::int64_t allGates = gateCount(cell) * width;
    Numbers inputs = fractions(steps * batch * allGates, 1);
    Numbers weights = fractions(width * allGates, 2);
    Numbers bias = fractions(width, 3);
    Numbers hidden = fractions(batch * width, 4);
    Numbers cells = fractions(batch * width, 5);

    /// The state's term of one unit of a gate.
    double term(const Numbers& state, std::int64_t gate, std::int64_t unit) const {
        double sum = 0;
        for (std::int64_t i = 0; i < width; ++i) {
            sum += state[i] * weights[i * allGates + gate * width + unit];
        }
        return sum;
    }

    Numbers lstmStep(const double* x, const Numbers& h, Numbers& c) const {
        Numbers next(width);
        for (std::int64_t u = 0; u < width; ++u) {
            const auto gate = [&](std::int64_t g) { return x[g * width + u] + term(h, g, u); };
            c[u] = sigmoid(gate(2)) * c[u] + sigmoid(gate(0)) * std::tanh(gate(3));
            next[u] = sigmoid(gate(1)) * std::tanh(c[u]);
        }
        return next;
    }

    Numbers gruStep(const double* x, const Numbers& h) const {
        const auto gate = [&](std::int64_t g, std::int64_t u) {
            return sigmoid(x[g * width + u] + term(h, g, u));
        };
        Numbers reset(width);
        for (std::int64_t u = 0; u < width; ++u) {
            reset[u] = gate(1, u) * h[u];
        }
        Numbers next(width);
        for (std::int64_t u = 0; u < width; ++u) {
            const double kept =
                cell == Cell::Gru ? gate(1, u) * (term(h, 2, u) + bias[u]) : term(reset, 2, u);
            next[u] = gate(0, u) * h[u] + (1 - gate(0, u)) * std::tanh(x[2 * width + u] + kept);
        }
        return next;
    }

    Numbers expected() const {
        Numbers out(steps * batch * width);
        for (std::int64_t row = 0; row < batch; ++row) {
            Numbers h(hidden.begin() + row * width, hidden.begin() + (row + 1) * width);
            Numbers c(cells.begin() + row * width, cells.begin() + (row + 1) * width);
            for (std::int64_t at = row; at < steps * batch; at += batch) {
                const double* const x = &inputs[at * allGates];
                h = cell == Cell::Lstm ? lstmStep(x, h, c) : gruStep(x, h);
                std::ranges::copy(h, out.begin() + at * width);
            }
        }
        return out;
    }

    struct Results {
        Numbers out;
        Numbers gates;
    };

    Results run(DType dtype, std::optional<float> clip = {}) const {
        Operand gates = Operand::inputAndOutput(dtype, inputs);
        Operand w = Operand::input(dtype, weights);
        Operand b = Operand::input(dtype, bias);
        Operand h = Operand::inputAndOutput(dtype, hidden);
        Operand c = Operand::inputAndOutput(dtype, cells);
        Operand out = Operand::output(dtype, steps * batch * width);
        const std::array<std::int64_t, 2> weightStrides{allGates, 1};
        const std::array<std::int64_t, 3> outStrides{batch * width, width, 1};
        HeapScratch scratch;
        const RecurrentCall call{.cell = cell,
                                 .steps = steps,
                                 .batch = batch,
                                 .width = width,
                                 .gates = gates.data(),
                                 .weights = {w.data(), dtype, weightStrides.data()},
                                 .candidateBias = cell == Cell::Gru ? b.data() : nullptr,
                                 .hidden = h.data(),
                                 .cells = c.data(),
                                 .out = {out.data(), dtype, outStrides.data()},
                                 .clip = clip};
        cpu::recur({&call, 1}, scratch);
        const Numbers all = out.values();
        EXPECT_TRUE(agree(h.values(), {all.end() - batch * width, all.end()})) << "the last state";
        EXPECT_EQ(c.values() == cells, cell != Cell::Lstm) << "only an LSTM has cells";
        return {all, gates.values()};
    }
};

template <class Check>
void forEachProblem(const Check& check) {
    for (const Cell cell : {Cell::Lstm, Cell::Gru, Cell::GruResetFirst}) {
        for (const std::int64_t width : {1, 3, 16, 21, 50}) {
            SCOPED_TRACE(testing::Message() << "cell " << int(cell) << " of width " << width);
            check(Problem{cell, width});
        }
    }
}

TEST(Recur, FollowsTheEquationsOfEachCell) {
    forEachProblem([](const Problem& problem) {
        const Numbers expected = problem.expected();
        onEachTarget([&] {
            for (const DType dtype : {DType::Float32, DType::Float64}) {
                // Each step's sums round, and the weights magnify what the step before left.
                EXPECT_TRUE(agree(problem.run(dtype).out, expected, 100 * epsilonOf(dtype)));
            }
        });
    });
}

TEST(Recur, GivesTheSameBitsWithAClipThatNeverBinds) {
    forEachProblem([](const Problem& problem) {
        onEachTarget([&] {
            const auto fused = problem.run(DType::Float32);
            const auto general = problem.run(DType::Float32, 1e30f);
            EXPECT_TRUE(agree(fused.out, general.out));
            EXPECT_TRUE(agree(fused.gates, general.gates));
        });
    });
}

}  // namespace
}  // namespace nd::test
