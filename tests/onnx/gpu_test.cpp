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
            EXPECT_TRUE(test::isClose(y, here.feedForward(x), 1e-4)) << name;
        }
        EXPECT_GE(there.replayStats().replays, 6U) << name << ": " << there.replayStats().obstacle;
    }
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
    EXPECT_EQ(graph.replayStats().replays, 3U);
}

TEST_F(OnGpu, AModelNeitherMovesNorRunsInRealTime) {
    const test::SampleModel sample = test::sampleModels().front();
    Graph graph = sample.model.load();
    EXPECT_ERROR(&graph.moveTo(Device::cpu()), Error, "cannot move");
    EXPECT_ERROR((RealtimeGraph{graph, {ones(sample.shapeFor(1))}}), Error, "cuda:0");
}

}  // namespace
}  // namespace nd
