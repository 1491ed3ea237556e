#include <cmath>
#include <numbers>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

using test::isNear;
constexpr DType wide = DType::Float64;

NDArray randomArray(const Shape& shape, DType dtype = wide) {
    return Generator{9}.normal(shape, 0, 1, dtype);
}

void expectRightGradients(Layer&& layer, const Shape& shape) {
    std::vector<NDArray> arrays{randomArray(shape).setRequiresGrad()};
    for (const auto& [name, parameter] : layer.parameters()) {
        if (parameter.requiresGrad()) {
            arrays.push_back(parameter);
        }
    }
    test::expectRightGradients(arrays, [&] { return layer.forward(arrays[0], true); });
}

TEST(NetworkLayers, HaveTheGradientsOfFiniteDifferences) {
    expectRightGradients(Conv{2, 4, {3}, {.stride = 2, .groups = 2}, {}, wide}, {2, 2, 7});
    expectRightGradients(BatchNorm{3, 0.1, 1e-5, wide}, {2, 3, 4});
    expectRightGradients(LayerNorm{4, 1e-5, wide}, {3, 4});
    for (const Steps steps : {Steps::All, Steps::Last}) {
        expectRightGradients(LSTM{2, 3, steps, {}, wide}, {2, 4, 2});
        expectRightGradients(GRU{2, 3, steps, {}, wide}, {2, 4, 2});
    }
    expectRightGradients(MultiHeadAttention{4, 2, {.causal = true}, {}, wide}, {2, 3, 4});
}

NDArray gateOf(const NDArray& gates, int gate) {
    return slice(gates, {gate * 3, gate * 3 + 3}, -1);
}

TEST(LSTM, FollowsItsEquations) {
    LSTM layer{2, 3, Steps::All, {}, wide};
    const auto& p = layer.parameters();
    const NDArray x = randomArray({2, 5, 2});
    const NDArray y = layer.forward(x);
    NDArray h = zeros({2, 3}, wide);
    NDArray c = h;
    for (int t = 0; t < 5; ++t) {
        const NDArray g = matmul(x(Slice{}, t), p.at("input_weight")) +
                          matmul(h, p.at("hidden_weight")) + p.at("bias");
        c = sigmoid(gateOf(g, 2)) * c + sigmoid(gateOf(g, 0)) * tanh(gateOf(g, 3));
        h = sigmoid(gateOf(g, 1)) * tanh(c);
        EXPECT_TRUE(isNear(y(Slice{}, t), h, 1e-12));
    }
}

TEST(GRU, FollowsItsEquations) {
    GRU layer{2, 3, Steps::Last, {}, wide};
    const auto& p = layer.parameters();
    const NDArray x = randomArray({2, 5, 2});
    NDArray h = zeros({2, 3}, wide);
    for (int t = 0; t < 5; ++t) {
        const NDArray a = matmul(x(Slice{}, t), p.at("input_weight")) + p.at("bias");
        const NDArray b = matmul(h, p.at("hidden_weight"));
        const NDArray update = sigmoid(gateOf(a + b, 0));
        const NDArray reset = sigmoid(gateOf(a + b, 1));
        h = update * h +
            (1 - update) * tanh(gateOf(a, 2) + reset * (gateOf(b, 2) + p.at("candidate_bias")));
    }
    EXPECT_TRUE(isNear(layer.forward(x), h, 1e-12));
}

TEST(MultiHeadAttention, MixesEachHeadsValuesByItsOwnScores) {
    MultiHeadAttention layer{6, 2, {}, {}, wide};
    const auto& p = layer.parameters();
    const NDArray x = randomArray({4, 6});
    const NDArray all = matmul(x, p.at("in_weight")) + p.at("in_bias");
    const auto head = [&](int i) {
        return matmul(
            softmax(matmul(gateOf(all, i), transpose(gateOf(all, 2 + i))) / std::numbers::sqrt3),
            gateOf(all, 4 + i));
    };
    EXPECT_TRUE(isNear(
        layer.forward(expandDims(x, {0}))[0],
        matmul(concatenate({head(0), head(1)}, 1), p.at("out_weight")) + p.at("out_bias"), 1e-12));
}

TEST(MultiHeadAttention, SeesNeitherLaterNorMaskedSteps) {
    const auto build = [](AttentionOptions options) {
        Generator generator{1};
        return MultiHeadAttention{4, 2, options, generator, wide};
    };
    const NDArray x = randomArray({1, 5, 4});
    const NDArray start = build({}).forward(x(Slice{}, Slice{0, 3}));
    EXPECT_TRUE(isNear(build({.causal = true}).forward(x)(0, 2), start(0, 2)));
    Graph graph;
    graph.addInput("x").addInput("mask").addLayer("y", build({.masked = true}), {"x", "mask"});
    const std::vector inputs{x, array({{1, 1, 1, 0, 0}})};
    const NDArray y = graph.feedForward({{"x", inputs[0]}, {"mask", inputs[1]}}).at("y");
    EXPECT_TRUE(isNear(y(Slice{}, Slice{0, 3}), start));
    RealtimeGraph model{graph, inputs};
    EXPECT_TRUE(isNear(test::runInRealTime(model, inputs, {y})[0], y));
}

TEST(BatchNorm, TrainsOnTheBatchsStatisticsAndInfersWithItsRunningOnes) {
    BatchNorm layer{1, 0.5, 0};
    const NDArray x = array({{1.0f}, {5.0f}});
    EXPECT_VALUES(layer.forward(x, true), -1, 1);
    EXPECT_VALUES(layer.parameters().at("mean"), 1.5);
    EXPECT_VALUES(layer.parameters().at("variance"), 4.5);  // half way from 1 to the unbiased 8
    EXPECT_TRUE(isNear(layer.forward(x), (x - 1.5) / std::sqrt(4.5)));
    EXPECT_ERROR(layer.forward(ones({1, 1}), true), Error, "two values or more");
}

TEST(Dropout, ZeroesAtItsRateInTrainingAloneAndKeepsTheMean) {
    Dropout layer{0.25};
    const NDArray x = ones({40'000}).setRequiresGrad();
    const NDArray y = layer.forward(x, true);
    EXPECT_TRUE(all(logicalOr(y == 0, y == 4.0f / 3)).item<bool>());
    EXPECT_NEAR(mean(y).item<double>(), 1, 0.015);  // five standard errors
    EXPECT_FALSE(arrayEqual(layer.forward(x, true), y));
    sum(y).backward();
    EXPECT_TRUE(arrayEqual(x.grad(), y));
    EXPECT_TRUE(arrayEqual(layer.forward(x), x));
}

TEST(Embedding, RefusesANegativeIdAlsoInRealTime) {
    Graph graph;
    graph.addInput("ids").addLayer("embed", Embedding{3, 1});
    for (const DType dtype : {DType::Int32, DType::Int64}) {
        const NDArray bad = astype(array({0, -1}), dtype);
        EXPECT_ERROR(graph.feedForward(bad), Error, "index -1 is out of range");
        RealtimeGraph model{graph, {zerosLike(bad)}};
        const NDArray out = zeros({2, 1});
        const std::vector<RealtimeInput> inputs{RealtimeInput{bad}};
        const std::vector<RealtimeOutput> outputs{RealtimeOutput{out}};
        EXPECT_NE(model.run(inputs, outputs), RunStatus::Ok);
        EXPECT_THAT(model.message(), ::testing::HasSubstr("out of range"));
    }
}

TEST(Embedding, LooksRowsUpAndAddsTheirGradients) {
    Embedding layer{3, 1};
    const NDArray& weight = layer.parameters().at("weight");
    const NDArray y = layer.forward(array({2, 0, 2}), true);
    EXPECT_TRUE(arrayEqual(y, stack({weight[2], weight[0], weight[2]})));
    sum(y).backward();
    EXPECT_VALUES(weight.grad(), 1, 0, 2);
    EXPECT_ERROR(layer.forward(array({3})), Error, "3");
}

TEST(NetworkLayers, NameWhatIsWrong) {
    EXPECT_ERROR((Conv{3, 4, {3}, {.groups = 2}}), Error, "2 groups do not divide 3 inputs");
    EXPECT_ERROR((LSTM{0, 4}), Error, "LSTM: it needs positive sizes");
    EXPECT_ERROR((GRU{2, 4}.forward(ones({3, 2}))), Error,
                 "GRU: the shape must be (batch, steps, 2), but is (3, 2)");
    EXPECT_ERROR((MultiHeadAttention{6, 4}), Error, "4 heads do not divide a width of 6");
    EXPECT_ERROR(Dropout{1}, Error, "must lie in [0, 1)");
    EXPECT_ERROR((Pool{Pool::Max, {.size = 2}}.forward(ones({1, 1, 4, 4}))), Error,
                 "a length for each axis");
}

void expectSameInRealTime(const Graph& graph, const NDArray& largest) {
    graph.feedForward(largest, true);  // moves any running statistics
    RealtimeGraph model{graph, {largest}};
    for (const NDArray& x : {largest, largest[Slice{0, 1}]}) {
        const NDArray y = graph.feedForward(x);
        EXPECT_TRUE(isNear(test::runInRealTime(model, {x}, {y})[0], y, 1e-4));
    }
}

TEST(NetworkLayers, RunInRealTime) {
    Graph images;
    images.addInput("x")
        .addLayer("conv", Conv{3, 16, {3, 3}, {.padding = 1}})
        .addLayer("norm", BatchNorm{16});
    images.addLayer("rrelu", RReLU{}).addLayer("max", Pool{Pool::Max, {.size = {2, 2}}});
    images.addLayer("inner", Conv{16, 16, {3, 3}, {.padding = 2, .dilation = 2, .groups = 4}});
    images.addLayer("sum", Add{}, {"max", "inner"}).addLayer("silu", Activation{Activation::Silu});
    images.addLayer("mean", Pool{Pool::Average, {.size = {3, 3}, .stride = 2, .padding = 1}});
    images.addLayer("flat", Reshape{{-1}})
        .addLayer("drop", Dropout{0.5})
        .addLayer("dense", Dense{64, 5});
    images.addLayer("softmax", Activation{Activation::Softmax});
    expectSameInRealTime(images, randomArray({3, 3, 8, 8}, DType::Float32));

    Graph text;
    text.addInput("ids").addLayer("embed", Embedding{10, 8}).addLayer("lstm", LSTM{8, 8});
    text.addLayer("attend", MultiHeadAttention{8, 2, {.causal = true}})
        .addLayer("norm", LayerNorm{8});
    text.addLayer("gelu", Activation{Activation::Gelu}).addLayer("gru", GRU{8, 4, Steps::Last});
    expectSameInRealTime(text, Generator{1}.integers({3, 6}, 0, 10));
}

TEST(NetworkLayers, NormalizeAnyAxisInRealTime) {
    Generator random{1};
    const NDArray x = randomArray({2, 3, 4, 5}, DType::Float32) + 2;
    for (const int axis : {1, 2, 3, -1, -2, -3}) {
        Graph graph;
        graph.addInput("x").addLayer("batch", BatchNorm{x.shape()[axis], ChannelAxis{axis}, 0.5});
        graph.addLayer("instance", InstanceNorm{x.shape()[axis], ChannelAxis{axis}}, {"x"});
        graph.addLayer("sum", Add{}, {"batch", "instance"}).addLayer("y", Dense{5, 2, Bias::No});
        initialize(graph.parameters(), "*", init::normal(0, 1), random);
        expectSameInRealTime(graph, x);
    }
}

TEST(NetworkLayers, DenseMayHaveNoBias) {
    Dense layer{2, 1, Bias::No};
    layer.loadParameters({{"weight", array({{2.0}, {3.0}})}});
    EXPECT_VALUES(layer.forward(array({1.0f, 10.0f})), 32);
}

}  // namespace
}  // namespace nd
