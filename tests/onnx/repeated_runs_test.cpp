// From its third run on inputs of the same shapes, a `RealtimeGraph` makes its kernel calls from a
// list. Each run here has other elements in other buffers.

#include <array>
#include <cmath>
#include <functional>

#include <nd/nd.hpp>

#include "sample_models.hpp"
#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;
using test::runInRealTime;

constexpr int repeatedRuns = 6;

NDArray wholeNumbersOf(const std::vector<std::int64_t>& values) {
    return array(values);
}

/// Compares each run with the function, op by op.
void expectRepeats(const std::function<NDArray(const NDArray&)>& function, const Shape& shape) {
    Graph graph;
    graph.addInput("x").addLayer("y",
                                 [=](const LayerCall& call) { return function(call.input()); });
    RealtimeGraph model{graph, {zeros(shape)}};
    Generator random{1};
    std::vector<NDArray> inputs;
    for (int run = 0; run < repeatedRuns; ++run) {
        const NDArray x = inputs.emplace_back(random.normal(shape));
        const NDArray y = function(x);
        EXPECT_TRUE(isNear(runInRealTime(model, {x}, {y})[0], y, 1e-4)) << "run " << run;
    }
}

TEST(RepeatedRuns, FollowTheInputThroughEachFamilyOfKernels) {
    const Shape shape{2, 3, 4};
    expectRepeats([](const NDArray& x) { return transpose(x) * 2.5 + sum(x); }, shape);
    expectRepeats([](const NDArray& x) { return max(transpose(x), {0, 2}); }, shape);
    expectRepeats([](const NDArray& x) { return sort(cumsum(x, 1), 2); }, shape);
    expectRepeats([](const NDArray& x) { return softmax(matmul(x, swapAxes(x, 1, 2))); }, shape);
    expectRepeats([](const NDArray& x) { return attention(x, x * 2, -x); }, shape);
    expectRepeats([](const NDArray& x) { return concatenate({x, x * x}, 1); }, shape);
}

TEST(RepeatedRuns, AgreeWithTheModelThroughConvolutionsNormalizationsAndScatters) {
    Generator random{1};
    OnnxModel m;
    const std::string x = m.input("x", {1, 2, 5, 5});
    const std::string weights = m.input("w", {2, 2, 3, 3});
    const std::string ones = m.constant(nd::ones({2}));
    const std::string scale = m.input("s", {2});
    const std::string normal =
        m.node("BatchNormalization", {m.node("Conv", {x, weights}), scale, scale, scale, ones});
    const std::string places = m.constant(reshape(wholeNumbersOf({0, -1}), {1, 2, 1, 1}));
    m.output(m.node("ScatterElements",
                    {normal, m.constant(zeros({1, 2, 1, 1}, DType::Int64)),
                     m.node("GlobalMaxPool", {m.node("GatherElements", {x, places})})}));
    const Graph graph = m.load();
    const auto draw = [&] {
        return std::vector{random.normal({1, 2, 5, 5}), random.normal({2, 2, 3, 3}),
                           random.normal({2})};
    };
    RealtimeGraph model{graph, draw()};
    for (int run = 0; run < repeatedRuns; ++run) {
        const std::vector<NDArray> in = draw();
        const NDArray y =
            graph.feedForward({{"x", in[0]}, {"w", in[1]}, {"s", in[2]}}).begin()->second;
        EXPECT_TRUE(isNear(runInRealTime(model, in, {y})[0], y, 1e-4)) << "run " << run;
    }
}

TEST(RepeatedRuns, ReadALargeInputWhereverItIs) {
    const std::array inputs{full({100'000}, 1.0f), full({100'000}, 2.0f)};
    OnnxModel m;
    m.output(m.node("ReduceMax", {m.input("x", {100'000})}));
    RealtimeGraph model{m.load(), {inputs[0]}};
    EXPECT_LT(model.memoryBytes(), 100'000);
    for (const std::size_t which : {0U, 0U, 0U, 0U, 1U, 1U, 1U, 0U}) {
        inputs[which] += 2;
        EXPECT_VALUES(runInRealTime(model, {inputs[which]}, {zeros({1})})[0],
                      inputs[which][0].item<float>());
    }
}

TEST(RepeatedRuns, FollowNumbersThatAStepReadsItself) {
    OnnxModel m;
    const std::string number = m.input("n", {1});
    m.output(m.node("Pad", {m.node("Pow", {m.input("x", {2}), number}),
                            m.constant(wholeNumbersOf({1, 0})), number}));
    RealtimeGraph model{m.load(), {ones({1}), ones({2})}};
    for (const double n : {2, 2, 2, 3, 1, 2}) {
        const NDArray y = astype(array({n, std::pow(2, n), std::pow(3, n)}), DType::Float32);
        EXPECT_TRUE(isNear(runInRealTime(model, {y[Slice{0, 1}], array({2.0f, 3.0f})}, {y})[0], y));
    }
}

// The counts are too many to stay among the frame's values, and later steps reuse their memory.
TEST(RepeatedRuns, WriteAgainWhatAStepWritesItself) {
    OnnxModel m;
    const std::string x = m.input("x", {"n"}, DType::Int64);
    const auto number = [&](std::int64_t value) { return m.constant(full({}, value)); };
    std::string y =
        m.node("Add", {x, m.node("Range", {number(0), m.node("Size", {x}), number(1)})});
    for (int i = 0; i < 4; ++i) {
        y = m.node("Add", {y, x});
    }
    m.output(y);
    RealtimeGraph model{m.load(), {zeros({40}, DType::Int64)}};
    for (std::int64_t run = 0; run < repeatedRuns; ++run) {
        const NDArray in = full({40}, run);
        EXPECT_TRUE(arrayEqual(runInRealTime(model, {in}, {in})[0], arange(40) + 5 * run));
    }
}

// Each turn of the padding is one copy.
TEST(RepeatedRuns, RunAStepWholeIfItHasTooManyCallsToList) {
    expectRepeats([](const NDArray& x) { return -pad(x * 2, {0, 0}, {0, 300}, PadMode::Wrap); },
                  {2, 2});
}

TEST(RepeatedRuns, CheckIndicesAndKeepTheStateAfterAFailure) {
    Generator random{1};
    OnnxModel m;
    const std::string hidden =
        m.node("GRU", {m.input("x", {"n", 1, 1}), m.constant(random.normal({1, 15, 1})),
                       m.constant(random.normal({1, 15, 5}))});
    m.output(m.node("Gather", {m.node("Reshape", {hidden, m.constant(wholeNumbersOf({-1}))}),
                               m.input("i", {1}, DType::Int64)}));
    const Graph graph = m.load();
    const NDArray signal = random.normal({10, 1, 1});
    RealtimeGraph model{graph, {signal, wholeNumbersOf({0})}, {.carryState = true}};
    for (std::int64_t step = 0; step < 10; ++step) {
        const NDArray x = signal[Slice{step, step + 1}];
        const NDArray y =
            graph.feedForward({{"x", signal}, {"i", wholeNumbersOf({5 * step + step % 5})}})
                .begin()
                ->second;
        const std::int64_t outside = 5;
        float untouched = 7;
        EXPECT_EQ(model.run({RealtimeInput{x}, {&outside, {1}}}, {{&untouched, 1}}),
                  RunStatus::Failed);
        EXPECT_THAT(model.message(), ::testing::HasSubstr("index 5 is out of range"));
        EXPECT_EQ(untouched, 7);
        EXPECT_TRUE(isNear(runInRealTime(model, {x, wholeNumbersOf({step % 5})}, {y})[0], y));
    }
}

TEST(RepeatedRuns, StillCheckTheirArguments) {
    OnnxModel m;
    m.output(m.node("Transpose", {m.input("x", {2, 2})}));
    std::array<float, 4> x{1, 2, 3, 4};
    std::array<float, 4> y{};
    std::array<double, 4> wide{};
    const RealtimeInput in{x.data(), {2, 2}};
    const RealtimeOutput out{y.data(), 4};
    float* const null = nullptr;
    RealtimeGraph model{m.load(), {zeros({2, 2})}};
    const auto afterRepeats = [&](const RealtimeInput& input, const RealtimeOutput& output) {
        for (int run = 0; run < repeatedRuns; ++run) {
            ++x[1];
            EXPECT_EQ(model.run({in}, {out}), RunStatus::Ok);
            EXPECT_THAT(y, ::testing::ElementsAre(1, 3, x[1], 4));
        }
        return model.run({input}, {output});
    };
    using enum RunStatus;
    EXPECT_EQ(afterRepeats({null, {2, 2}}, out), WrongArguments);
    EXPECT_EQ(afterRepeats({wide.data(), {2, 2}}, out), WrongArguments);
    EXPECT_EQ(afterRepeats({x.data(), {2, 1}}, out), WrongArguments);
    EXPECT_EQ(afterRepeats(in, {wide.data(), 4}), WrongArguments);
    EXPECT_EQ(afterRepeats(in, {y.data(), 3}), OutputTooSmall);
    EXPECT_EQ(afterRepeats(in, {null, 4}), OutputTooSmall);
    EXPECT_EQ(afterRepeats(in, {x.data(), 4}), WrongArguments);
}

TEST(RepeatedRuns, GiveAnOutputThatIsAViewOfTheStateAsItWas) {
    OnnxModel m;
    const std::string next = m.node("Add", {m.input("s", {1}), m.input("x", {1})});
    m.output(next).output(m.node("Identity", {"s"}));
    RealtimeGraph model{m.load(), {full({1}, 10.0f), zeros({1})}, {.feedback = {{next, "s"}}}};
    for (int round = 0; round < 2; ++round) {
        for (int run = 0; run < repeatedRuns; ++run) {
            const NDArray x = full({1}, static_cast<float>(run));
            EXPECT_VALUES(runInRealTime(model, {x}, {x})[0], 10 + 0.5 * run * (run - 1));
        }
        model.reset();
    }
}

// The kernel, and whether it packs the weights, depend on the batch and on the number of steps.
TEST(RepeatedRuns, FitSmallerInputsOfARecurrentLayerInTheMemoryOfALargerOne) {
    for (const int width : {5, 20, 64, 70}) {
        Generator random{1};
        Graph graph;
        graph.addInput("x").addLayer("y", GRU{2, width, {}, random});
        for (const int batch : {1, 3}) {
            RealtimeGraph model{graph, {zeros({batch, 32, 2})}};
            for (const Shape& shape : {Shape{batch, 32, 2}, {1, 32, 2}, {1, 31, 2}, {1, 1, 2}}) {
                SCOPED_TRACE(toString(shape) + " of width " + std::to_string(width));
                for (int run = 0; run < 4; ++run) {
                    const NDArray x = random.normal(shape);
                    const NDArray y = graph.feedForward(concatenate({x, x, x}))[Slice{0, shape[0]}];
                    EXPECT_TRUE(isNear(runInRealTime(model, {x}, {y})[0], y, 1e-5));
                }
            }
        }
    }
}

}  // namespace
}  // namespace nd
