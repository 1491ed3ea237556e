// Nested, shared and frozen parameters on a GPU.

#include <nd/train.hpp>

#include "device/device_test.hpp"
#include "support/nested_layers.hpp"

namespace nd::test {
namespace {

TEST(ParametersOnGpu, ThoseOfSublayersMoveWithALayerFrozenOrNot) {
    Generator random{1};
    Tower tower{3, random};
    const NDArray& weight = tower.parameters().at("1.dense.weight");
    const NDArray x = noise({4, 3});
    const NDArray expected = tower.forward(x);
    sum(square(expected)).backward();
    const NDArray gradient = weight.grad().dup();
    weight.setRequiresGrad(false);
    tower.moveTo(gpu);
    weight.setRequiresGrad(true);
    const NDArray y = tower.forward(x.to(gpu));
    sum(square(y)).backward();
    EXPECT_TRUE(isNear(y, expected));
    EXPECT_EQ(weight.grad().device(), gpu);
    EXPECT_TRUE(isNear(weight.grad(), gradient * 2));
}

TEST(ParametersOnGpu, ASharedOneIsStillOne) {
    Graph graph = tiedNetwork();
    train::Optimizer sgd{graph.moveTo(gpu).parameters(),
                         {.method = train::Method::Sgd, .learningRate = 0.25}};
    sum(graph.feedForward(array({0}), true)).backward();
    sgd.step();
    for (const auto& [name, weight] : graph.parameters()) {
        EXPECT_EQ(weight.device(), gpu);
        EXPECT_VALUES(weight, 0, 1.75) << name;
    }
}

TEST(ParametersOnGpu, AReplayedTrainerFollowsFreezingAndNestedGenerators) {
    std::vector<Graph> graphs;
    for (const Device device : {Device::cpu(), gpu}) {
        Generator random{1};
        Graph& graph = graphs.emplace_back();
        graph.addInput("x").addLayer("net", Tower{3, random}).moveTo(device);
        train::Trainer trainer{graph,
                               train::Dataset{noise({32, 3}), random.integers({32}, 0, 3)},
                               {.batchSize = 8, .optimizer = {train::Method::Sgd, 0.02, 0.1}}};
        for (int step = 0; step < 20; ++step) {
            graph.parameters().at("net.0.dense.weight").setRequiresGrad(step / 5 % 2 == 1);
            trainer.step();
        }
    }
    for (const auto& [name, expected] : graphs[0].parameters()) {
        EXPECT_TRUE(isNear(graphs[1].parameters().at(name), expected, 1e-3)) << name;
    }
}

// More of them than one launch takes, with squares that overflow float32.
TEST(ParametersOnGpu, AreClippedByTheirJointNorm) {
    for (const double size : {1.0, 1e30}) {
        std::map<std::string, NDArray> parameters;
        for (int i = 0; i < 140; ++i) {
            const NDArray x = zeros({i == 70 ? 9'861 : 1}, gpu).setRequiresGrad();
            x.backward(fullLike(x, size));
            parameters[std::to_string(i)] = x;
        }
        train::Optimizer adam{parameters, {.maxGradientNorm = 2}};
        EXPECT_NEAR(adam.gradientNorm() / size, 100, 1e-4);
        adam.step();
        const NDArray mean = adam.state().at("mean/70");
        EXPECT_TRUE(isNear(mean, fullLike(mean, 0.1 * 2 / 100), 1e-6));
    }
}

TEST(ParametersOnGpu, EachFrozenSetHasAReplayOfItsOwn) {
    const NDArray w = ones({1}, gpu).setRequiresGrad();
    const NDArray other = ones({1}, gpu).setRequiresGrad();
    train::Optimizer sgd{{{"other", other}, {"w", w}},
                         {.method = train::Method::Sgd, .learningRate = 1, .momentum = 0}};
    const Replay step{gpu, [&](ArrayList /*given*/) {
                          (w + other).backward();
                          sgd.step();
                          return std::vector<NDArray>{};
                      }};
    for (int i = 0; i < 20; ++i) {
        w.setRequiresGrad(i % 2 == 0);
        step();
    }
    EXPECT_VALUES(concatenate({w, other}), -9, -19);
    EXPECT_GT(step.stats().replays, 10U);
}

}  // namespace
}  // namespace nd::test
