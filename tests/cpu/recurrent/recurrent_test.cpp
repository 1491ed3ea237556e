// Recurrent cells against their equations, worked out in double.

#include <cmath>
#include <cstdint>

#include <gtest/gtest.h>

#include "cpu/kernels.hpp"
#include "cpu/operand.hpp"

namespace nd::test {
namespace {

using namespace detail;

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

struct Problem {
    Cell cell;
    std::int64_t width;
    std::int64_t steps = 4;
    std::int64_t batch = 3;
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
};

/// The memory of one call.
class Direction {
public:
    Direction(const Problem& problem, DType dtype) : problem_(problem), dtype_(dtype) {}

    RecurrentCall call(std::optional<float> clip = {}) {
        return {.cell = problem_.cell,
                .steps = problem_.steps,
                .batch = problem_.batch,
                .width = problem_.width,
                .gates = gates_.data(),
                .weights = {weights_.data(), dtype_, weightStrides_.data()},
                .candidateBias = problem_.cell == Cell::Gru ? bias_.data() : nullptr,
                .hidden = hidden_.data(),
                .cells = cells_.data(),
                .out = {out_.data(), dtype_, outStrides_.data()},
                .clip = clip};
    }

    Numbers gates() const { return gates_.values(); }
    Numbers out() const { return out_.values(); }
    Numbers cells() const { return cells_.values(); }

    /// Also checks the states that are left.
    Numbers outputs() const {
        const Numbers all = out_.values();
        EXPECT_TRUE(agree(hidden_.values(), {all.end() - stateSize_, all.end()}));
        EXPECT_EQ(cells_.values() == problem_.cells, problem_.cell != Cell::Lstm);
        return all;
    }

private:
    const Problem& problem_;
    DType dtype_;
    std::int64_t stateSize_ = problem_.batch * problem_.width;
    Operand gates_ = Operand::inputAndOutput(dtype_, problem_.inputs);
    Operand weights_ = Operand::input(dtype_, problem_.weights);
    Operand bias_ = Operand::input(dtype_, problem_.bias);
    Operand hidden_ = Operand::inputAndOutput(dtype_, problem_.hidden);
    Operand cells_ = Operand::inputAndOutput(dtype_, problem_.cells);
    Operand out_ = Operand::output(dtype_, problem_.steps* stateSize_);
    std::array<std::int64_t, 2> weightStrides_{problem_.allGates, 1};
    std::array<std::int64_t, 3> outStrides_{stateSize_, problem_.width, 1};
};

void recur(std::initializer_list<RecurrentCall> directions) {
    HeapScratch scratch;
    cpu::recur(directions, scratch);
}

/// Each step's sums round, and the weights magnify what the step before left.
testing::AssertionResult solves(const Direction& direction, const Numbers& expected, DType dtype) {
    return agree(direction.outputs(), expected, 100 * epsilonOf(dtype));
}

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
                Direction direction{problem, dtype};
                recur({direction.call()});
                EXPECT_TRUE(solves(direction, expected, dtype));
            }
        });
    });
}

// So many steps of such a width repay packing the weights.
TEST(Recur, FollowsThemOverManyStepsOfWideCells) {
    for (const Cell cell : {Cell::Lstm, Cell::Gru, Cell::GruResetFirst}) {
        for (const auto& [width, batch] : {std::pair{47, 1}, {64, 2}, {70, 15}, {261, 3}}) {
            SCOPED_TRACE(testing::Message() << "cell " << int(cell) << " of width " << width);
            Problem first{cell, width, 9, batch};
            for (double& weight : first.weights) {
                weight /= 8;  // or the steps would magnify rounding without bound
            }
            Problem second = first;
            std::ranges::reverse(second.weights);
            const std::array expected{first.expected(), second.expected()};
            onEachTarget([&] {
                Direction one{first, DType::Float32};
                Direction other{second, DType::Float32};
                recur({one.call(), other.call()});
                EXPECT_TRUE(solves(one, expected[0], DType::Float32));
                EXPECT_TRUE(solves(other, expected[1], DType::Float32));
            });
        }
    }
}

/// Widths below, at and between the vectors of each target, for a batch that goes row by row.
/// The most steps repay packing the weights.
template <class Check>
void forEachShortBatch(const Check& check) {
    for (const Cell cell : {Cell::Lstm, Cell::Gru}) {
        for (const std::int64_t width : {3, 4, 7, 8, 12, 16, 20, 24, 32, 33, 40, 48, 64, 81}) {
            for (const auto& [steps, batch] : {std::pair{1, 1}, {3, 2}, {33, 1}, {33, 2}}) {
                SCOPED_TRACE(testing::Message() << "cell " << int(cell) << " of width " << width
                                                << ", " << steps << " steps of " << batch);
                Problem problem{cell, width, steps, batch};
                for (double& weight : problem.weights) {
                    weight /= 8;
                }
                check(problem);
            }
        }
    }
}

TEST(Recur, FollowsThemRowByRowAndLeavesWhatTheGradientNeeds) {
    forEachShortBatch([](const Problem& problem) {
        const Numbers expected = problem.expected();
        const std::int64_t size = std::ssize(expected);
        Direction wide{problem, DType::Float64};
        Operand wideCells = Operand::output(DType::Float64, size);
        RecurrentCall call = wide.call();
        call.cellHistory = problem.cell == Cell::Lstm ? wideCells.data() : nullptr;
        recur({call});
        onEachTarget([&] {
            constexpr DType dtype = DType::Float32;
            Direction direction{problem, dtype};
            Operand cells = Operand::output(dtype, size);
            call = direction.call();
            call.cellHistory = problem.cell == Cell::Lstm ? cells.data() : nullptr;
            recur({call});
            EXPECT_TRUE(solves(direction, expected, dtype));
            EXPECT_TRUE(agree(direction.gates(), wide.gates(), 100 * epsilonOf(dtype)));
            EXPECT_TRUE(agree(direction.cells(), wide.cells(), 100 * epsilonOf(dtype)));
            EXPECT_TRUE(agree(cells.values(), wideCells.values(), 100 * epsilonOf(dtype)));
        });
    });
}

TEST(Recur, TakesTransposedWeightsAndAShorterRowBackward) {
    forEachShortBatch([](const Problem& problem) {
        const std::int64_t all = problem.allGates;
        const std::int64_t size = problem.batch * problem.width;
        Problem given = problem;
        for (std::int64_t i = 0; i < std::ssize(given.weights); ++i) {
            given.weights[i % all * problem.width + i / all] = problem.weights[i];
        }
        const std::int64_t length = std::max<std::int64_t>(problem.steps - 1, 1);
        const std::int64_t step = problem.batch * all;
        const Numbers forward = problem.expected();
        Numbers expected(forward.size());
        for (std::int64_t i = 0; i < length; ++i) {
            const std::int64_t back = length - 1 - i;
            std::copy_n(&problem.inputs[i * step], step, &given.inputs[back * step]);
            std::copy_n(&forward[i * size], size, &expected[back * size]);
        }
        const std::array<std::int64_t, 2> strides{1, problem.width};
        const std::array lengths{length, length};
        onEachTarget([&] {
            Direction direction{given, DType::Float32};
            RecurrentCall call = direction.call();
            call.weights.strides = strides.data();
            call.lengths = lengths.data();
            call.reverse = true;
            recur({call});
            EXPECT_TRUE(agree(direction.out(), expected, 100 * epsilonOf(DType::Float32)));
        });
    });
}

TEST(Recur, FindsTheTermsOfFewInputsItself) {
    constexpr std::int64_t depth = 3;
    forEachShortBatch([](Problem problem) {
        const std::int64_t all = problem.allGates;
        const Numbers x = fractions(problem.steps * problem.batch * depth, 6);
        const Numbers weights = fractions(depth * all, 7);
        const Numbers biases = fractions(2 * all, 8);
        const Problem unprojected = problem;
        for (std::int64_t i = 0; i < std::ssize(problem.inputs); ++i) {
            const std::int64_t unit = i % all;
            const bool isApart = problem.cell == Cell::Gru && unit >= 2 * problem.width;
            problem.inputs[i] = biases[unit] + (isApart ? 0 : biases[all + unit]);
            for (std::int64_t k = 0; k < depth; ++k) {
                problem.inputs[i] += x[i / all * depth + k] * weights[k * all + unit];
            }
        }
        const Numbers expected = problem.expected();
        const std::array<std::int64_t, 3> xStrides{problem.batch * depth, depth, 1};
        const std::array<std::int64_t, 2> weightStrides{all, 1};
        onEachTarget([&] {
            for (const DType dtype : {DType::Float32, DType::Float64}) {
                std::array given{Operand::input(dtype, x), Operand::input(dtype, weights),
                                 Operand::input(dtype, biases)};
                Direction direction{unprojected, dtype};
                RecurrentCall call = direction.call();
                call.keepsGates = false;
                call.inputs = {depth,
                               {given[0].data(), dtype, xStrides.data()},
                               {given[1].data(), dtype, weightStrides.data()},
                               given[2].data()};
                recur({call});
                EXPECT_TRUE(solves(direction, expected, dtype));
            }
        });
    });
}

// Without weights, the gates are the activations of the inputs' terms.
TEST(Recur, ActivatesARowToAFewRoundingsForAnyTerm) {
    Problem problem{Cell::Gru, 16, 400, 1};
    std::ranges::fill(problem.weights, 0);
    std::ranges::fill(problem.bias, 0);
    const std::array sizes{1e-30, 1e-9, 1e-3, 1.0, 3.0, 9.0, 20.0, 80.0};
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
        problem.inputs[i] = static_cast<float>(problem.inputs[i] * sizes[i % sizes.size()]);
    }
    const std::array extremes{-infinity, -3e38, -1e7, -100.0, 100.0, 1e7, 3e38, infinity};
    std::ranges::copy(extremes, problem.inputs.begin());
    std::ranges::copy(extremes, problem.inputs.begin() + 32);
    problem.inputs.back() = problem.inputs.end()[-48] = notANumber;
    onEachTarget([&] {
        Direction direction{problem, DType::Float32};
        recur({direction.call()});
        const Numbers gates = direction.gates();
        for (std::size_t i = 0; i < gates.size(); ++i) {
            const double x = problem.inputs[i];
            const double exact = i % 48 < 32 ? sigmoid(x) : std::tanh(x);
            ASSERT_TRUE(
                agree({gates[i]}, {exact}, 4 * epsilonOf(DType::Float32) * std::abs(exact) + 1e-40))
                << "for " << x << " in gate " << i % 48 / 16;
        }
    });
}

TEST(Recur, GivesTheSameBitsWithAClipThatNeverBinds) {
    forEachProblem([](const Problem& problem) {
        onEachTarget([&] {
            Direction fused{problem, DType::Float32};
            Direction general{problem, DType::Float32};
            recur({fused.call()});
            recur({general.call(1e30f)});
            EXPECT_TRUE(agree(fused.outputs(), general.outputs()));
            EXPECT_TRUE(agree(fused.gates(), general.gates()));
        });
    });
}

TEST(Recur, SharesTheRowsOfTwoDirectionsAmongAnyThreads) {
    forEachProblem([](const Problem& first) {
        Problem second = first;
        std::ranges::reverse(second.inputs);
        std::ranges::reverse(second.weights);
        std::ranges::reverse(second.hidden);
        for (const int threads : {1, 2, 3, 4}) {
            const ThreadLimit limit{threads};
            Direction one{first, DType::Float64};
            Direction other{second, DType::Float64};
            recur({one.call(), other.call()});
            EXPECT_TRUE(solves(one, first.expected(), DType::Float64)) << threads << " threads";
            EXPECT_TRUE(solves(other, second.expected(), DType::Float64)) << threads << " threads";
        }
    });
}

}  // namespace
}  // namespace nd::test
