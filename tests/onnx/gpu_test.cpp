// Whole models on a GPU, against the same on the host.

#include <nd/nd.hpp>

#include "sample_models.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/errors.hpp"

namespace nd {
namespace {

class OnGpu : public ::testing::Test {
    void SetUp() override {
        if (test::device() == Device::cpu()) {
            GTEST_SKIP() << "ND_TEST_ON_GPU is not set";
        }
    }
};

TEST_F(OnGpu, AModelIsReplayedAtEachLength) {
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph here =
            onnx::parse(std::as_bytes(std::span<const char>{model.proto.SerializeAsString()}));
        const Graph there = model.load();
        Generator random{1};
        for (int call = 0; call < 12; ++call) {
            const NDArray x = random.normal(shapeFor(call % 2 == 0 ? 11 : 2));
            const NDArray y = there.feedForward(x);
            EXPECT_EQ(y.device(), test::device());
            EXPECT_TRUE(test::isNear(y, here.feedForward(x), 1e-4)) << name;
        }
        EXPECT_GE(there.replayStats().replays, 6U) << name << ": " << there.replayStats().obstacle;
    }
}

/// Compares relu(conv(x) + residual) with the host's, for an input that has a NaN.
void expectSameFilter(const Shape& images, const Shape& weights, int groups,
                      const test::OnnxModel::Integers& pads) {
    Generator random{1};
    test::OnnxModel model;
    const std::string x = model.input("x", {"", static_cast<int>(images[1]), "", ""});
    const auto convolve = [&] {
        return model.node("Conv",
                          {x, model.constant(random.normal(weights)),
                           model.constant(random.normal({weights[0]}))},
                          {{"group", groups}, {"pads", pads}});
    };
    const std::string first = convolve();
    model.output(model.node("Relu", {model.node("Add", {first, convolve()})}));
    const NDArray input = random.normal(images);
    const NDArray expected =
        onnx::parse(std::as_bytes(std::span<const char>{model.proto.SerializeAsString()}))
            .feedForward(input);
    const Graph there = model.load();
    EXPECT_TRUE(test::isNear(there.feedForward(input), expected, 1e-4)) << weights;
    input(0, 0, 0, 0).assign(std::nan(""));
    EXPECT_TRUE(isNan(there.feedForward(input))(0, 0, 0, 0).item<bool>()) << weights;
}

TEST_F(OnGpu, FiltersOfEachKindAddAResidualAndKeepANan) {
    for (const int channels : {6, 8}) {
        expectSameFilter({2, channels, 9, 7}, {channels, 1, 3, 5}, channels, {1, 2, 0, 1});
        expectSameFilter({2, channels, 9, 7}, {10, channels / 2, 3, 3}, 2, {1, 1, 1, 1});
        expectSameFilter({2, channels, 9, 7}, {20, channels, 1, 1}, 1, {0, 0, 0, 0});
        expectSameFilter({1, channels, 1, 3}, {7, channels, 1, 1}, 1, {0, 0, 0, 0});
    }
}

// For so many groups, these sizes are cuDNN's.
TEST_F(OnGpu, ManyNarrowGroupsAddAResidualAndKeepANan) {
    expectSameFilter({1, 64, 62, 62}, {32, 2, 7, 5}, 32, {3, 2, 3, 2});
}

TEST_F(OnGpu, AnIntegerToAFloatingPowerIsExact) {
    test::OnnxModel model;
    model.output(model.node("Pow", {model.input("x", {4}, DType::Int32),
                                    model.constant(array({1.0F, 3.0F, 0.5F, 19.0F}))}));
    EXPECT_THAT(model.load().feedForward(array({3, 5, 49, 3})).toVector<int>(),
                ::testing::ElementsAre(3, 125, 7, 1'162'261'467));
}

// These sizes are the libraries'.
TEST(RealGpu, LargeFiltersAddAResidualAndKeepANan) {
    if (test::device() == Device::cpu()) {
        GTEST_SKIP() << "ND_TEST_ON_GPU is not set";
    }
    expectSameFilter({16, 64, 40, 41}, {96, 64, 3, 3}, 1, {1, 1, 1, 1});
    expectSameFilter({16, 64, 40, 41}, {128, 32, 4, 4}, 2, {1, 1, 2, 2});
    expectSameFilter({16, 256, 40, 41}, {250, 256, 1, 1}, 1, {0, 0, 0, 0});
}

TEST_F(OnGpu, AnIndexOutOfRangeInAReplayIsAnError) {
    test::OnnxModel model;
    model.output(model.node(
        "Gather", {model.constant(array({5.0F, 6.0F})), model.input("i", {1}, DType::Int64)}));
    const Graph graph = model.load();
    for (int call = 0; call < 4; ++call) {
        EXPECT_EQ(graph.feedForward(full({1}, call % 2, DType::Int64)).item<int>(), 5 + call % 2);
    }
    EXPECT_ERROR(graph.feedForward(full({1}, 2, DType::Int64)), Error, "index 2 is out of range");
    EXPECT_EQ(graph.replayStats().replays, 2U);
}

TEST_F(OnGpu, AModelNeitherMovesNorRunsInRealTime) {
    const test::SampleModel sample = test::sampleModels().front();
    Graph graph = sample.model.load();
    EXPECT_ERROR(&graph.moveTo(Device::cpu()), Error, "cannot move");
    EXPECT_ERROR((RealtimeGraph{graph, {ones(sample.shapeFor(1))}}), Error, "cuda:0");
}

}  // namespace
}  // namespace nd
