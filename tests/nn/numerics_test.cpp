// Layers on values at the edges of their dtype, and on steps that must not count.

#include <cmath>
#include <limits>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

using test::isNear;
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

NDArray column(const std::vector<double>& values, DType dtype = DType::Float32) {
    return reshape(astype(array(values), dtype), {-1, 1});
}

NDArray inRealTime(const Graph& graph, const std::vector<NDArray>& inputs, const NDArray& like) {
    RealtimeGraph model{graph, inputs};
    return test::runInRealTime(model, inputs, {like})[0];
}

TEST(BatchNorm, KeepsItsStatisticsWiderThanSixteenBits) {
    BatchNorm layer{1, 0.1, 1e-5, DType::Float16};
    const NDArray x = column({-300, 300}, DType::Float16);
    const NDArray y = layer.forward(x, true);
    EXPECT_EQ(y.dtype(), DType::Float16);
    EXPECT_VALUES(y, -1, 1);
    EXPECT_TRUE(test::hasValues(layer.parameters().at("variance"), {18'000.9}, 1e-6));
    EXPECT_EQ(layer.forward(x).dtype(), DType::Float16);
    EXPECT_TRUE(isNear(layer.forward(x), column({-300, 300}) / std::sqrt(18'000.9), 1e-3));
}

TEST(BatchNorm, GivesZeroForEqualElementsAlsoInRealTime) {
    Graph graph;
    graph.addInput("x").addLayer("norm", BatchNorm{1, 1});
    const NDArray x = full({15, 1}, 1000.1f);
    EXPECT_VALUES(max(abs(graph.feedForward(x, true))), 0);
    EXPECT_VALUES(graph.parameters().at("norm.variance"), 0);
    EXPECT_VALUES(max(abs(graph.feedForward(x))), 0);
    EXPECT_VALUES(max(abs(inRealTime(graph, {x}, x))), 0);
}

TEST(BatchNorm, TrainsOnElementsWhoseSquaresLeaveTheRange) {
    for (const double unit : {0x1p100, 0x1p-100}) {
        BatchNorm layer{1, 0.1, unit > 1 ? 1e-5 : 0};
        const NDArray x = (column({5, 7, 5, 7}) * unit).setRequiresGrad();
        const NDArray y = layer.forward(x, true);
        EXPECT_TRUE(isNear(y, column({-1, 1, -1, 1})));
        y.backward(column({4, 0, 0, 0}));
        EXPECT_TRUE(isNear(x.grad(), column({2, 0, -2, 0}) / unit));
    }
}

Graph attention(AttentionOptions options, DType dtype = DType::Float32) {
    Generator generator{1};
    Graph graph;
    graph.addInput("x").addInput("mask");
    graph.addLayer(
        "y", MultiHeadAttention{4, 2, options, generator, dtype},
        options.masked ? std::vector<std::string>{"x", "mask"} : std::vector<std::string>{"x"});
    return graph;
}

/// The result of an ordinary run, which one in real time must give too.
NDArray attend(const Graph& graph, const NDArray& x, const NDArray& mask) {
    const NDArray y = graph.feedForward({{"x", x}, {"mask", mask}}).at("y");
    EXPECT_TRUE(isNear(inRealTime(graph, {x, mask}, y), y, itemSize(y.dtype()) == 2 ? 1e-3 : 1e-5));
    return y;
}

TEST(MultiHeadAttention, AStepThatMaySeeNothingAttendsToNothing) {
    const NDArray x = Generator{2}.normal({1, 2, 4});
    const Graph causal = attention({.causal = true, .masked = true});
    const NDArray bias = causal.parameters().at("y.out_bias");
    const NDArray y = attend(causal, x, array({{0, 1}}));
    EXPECT_TRUE(arrayEqual(y(0, 0), bias));
    EXPECT_TRUE(isNear(y(0, 1), attend(causal, x(Slice{}, Slice{1, 2}), array({{1}}))(0, 0)));
    EXPECT_TRUE(arrayEqual(attend(attention({.masked = true}), x, array({{0, 0}}))(0, 1), bias));
}

TEST(MultiHeadAttention, AHiddenStepNeverCountsWhateverItHolds) {
    const NDArray clean = Generator{2}.normal({1, 3, 4});
    const NDArray mask = array({{1, 1, 0}});
    for (const AttentionOptions options :
         {AttentionOptions{.causal = true}, {.masked = true}, {.causal = true, .masked = true}}) {
        const Graph graph = attention(options);
        const NDArray expected = attend(graph, clean, mask)(0, Slice{0, 2});
        for (const double value : {1e35, -1e35, inf, nan}) {
            SCOPED_TRACE(value);
            const NDArray x = clean.dup();
            x(0, 2).assign(value);
            const NDArray y = graph.feedForward({{"x", x}, {"mask", mask}}).at("y");
            EXPECT_TRUE(isNear(y(0, Slice{0, 2}), expected));
            EXPECT_TRUE(isNear(inRealTime(graph, {x, mask}, y)(0, Slice{0, 2}), expected));
            if (std::isnan(value) && !options.masked) {
                EXPECT_TRUE(all(isNan(y(0, 2))).item<bool>()) << "a step sees itself";
            }
        }
    }
}

TEST(MultiHeadAttention, HasItsGradientsBesideBlindStepsAndPaddingOfNan) {
    const Graph graph = attention({.causal = true, .masked = true}, DType::Float64);
    const NDArray x = Generator{2}.normal({1, 4, 4}, 0, 1, DType::Float64);
    x(0, 3).assign(nan);
    const NDArray mask = array({{0, 1, 1, 0}});
    std::vector<NDArray> weights;
    for (const auto& [name, parameter] : graph.parameters()) {
        weights.push_back(parameter);
    }
    test::expectRightGradients(
        weights, [&] { return graph.feedForward({{"x", x}, {"mask", mask}}, true).at("y"); });
}

/// The same layer in float32, with the same weights, is the reference.
void expectRoundedOnce(const Graph& narrow, Graph wide, const NDArray& x) {
    wide.loadParameters(narrow.parameters());
    const NDArray mask = ones({x.shape()[0], x.shape()[1]});
    const NDArray y = attend(narrow, x, mask);
    EXPECT_EQ(y.dtype(), DType::Float16);
    EXPECT_TRUE(all(isFinite(y)).item<bool>());
    EXPECT_TRUE(isNear(y, attend(wide, astype(x, DType::Float32), mask), 0x1p-11));
}

TEST(SixteenBitLayers, DropoutHoldsItsFactorWide) {
    const NDArray y = Dropout{1 - 0x1p-17}.forward(full({1 << 21}, 0x1p-10, DType::Float16), true);
    EXPECT_EQ(y.dtype(), DType::Float16);
    EXPECT_VALUES(max(y), 128);
}

TEST(SixteenBitLayers, DenseAddsItsBiasToAWideProductAlsoInRealTime) {
    Graph graph;
    graph.addInput("x").addLayer("y", Dense{1, 1, {}, DType::Float16});
    graph.loadParameters({{"y.weight", column({256})}, {"y.bias", array({-32'768.0})}});
    const NDArray x = column({256}, DType::Float16);
    EXPECT_VALUES(graph.feedForward(x), 32'768);
    EXPECT_VALUES(inRealTime(graph, {x}, x), 32'768);
    const NDArray wide = column({1}, DType::Float64);
    EXPECT_VALUES(inRealTime(graph, {wide}, wide), -32'512);
}

TEST(SixteenBitLayers, RoundOnlyTheirResult) {
    const NDArray x = Generator{3}.normal({2, 5, 4}, 0, 1, DType::Float16);
    expectRoundedOnce(attention({.causal = true}, DType::Float16), attention({.causal = true}),
                      x * 2000);
    const auto recurrent = [](DType dtype) {
        Graph graph;
        graph.addInput("x").addInput("mask");
        graph.addLayer("y", LSTM{4, 4, Steps::All, {}, dtype}, {"x"});
        return graph;
    };
    expectRoundedOnce(recurrent(DType::Float16), recurrent(DType::Float32), x * 3);
}

}  // namespace
}  // namespace nd
