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

/// SGD without momentum, on a parameter that is clipped to 1, one to 2, and one not at all.
struct ThreeGroups {
    void step(const std::array<double, 3>& gradients) {
        const auto* gradient = gradients.begin();
        for (const auto& [name, x] : parameters) {
            x.backward(fullLike(x, *gradient++));
        }
        sgd.step();
    }

    void expectValues(const std::array<double, 3>& values, int steps) const {
        const auto* value = values.begin();
        for (const auto& [name, x] : parameters) {
            EXPECT_TRUE(isNear(x, fullLike(x, *value++), 1e-5)) << name;
            EXPECT_EQ(sgd.state().at("steps/" + name).item<int>(), steps);
        }
    }

    std::map<std::string, NDArray> parameters{{"a", zeros({4}, gpu).setRequiresGrad()},
                                              {"b", zeros({2'500}, gpu).setRequiresGrad()},
                                              {"c", zeros({4}, gpu).setRequiresGrad()}};
    train::Optimizer sgd{parameters,
                         {.method = train::Method::Sgd,
                          .learningRate = 1,
                          .momentum = 0,
                          .groups = {{.pattern = "a", .maxGradientNorm = 1},
                                     {.pattern = "b", .maxGradientNorm = 2}}}};
};

TEST(ParametersOnGpu, AreClippedGroupByGroup) {
    ThreeGroups groups;
    groups.step({3, 3, 3});
    groups.expectValues({-0.5, -0.04, -3}, 1);
    groups.step({0.25, 0.01, 1});
    groups.expectValues({-0.75, -0.05, -4}, 2);
}

TEST(ParametersOnGpu, StayAsTheyAreIfANormIsNotFiniteAndTheNextStepSaysSo) {
    ThreeGroups groups;
    groups.step({3, std::nan(""), 3});
    groups.expectValues({0, 0, 0}, 0);
    EXPECT_ERROR(groups.step({3, 3, 3}), Error, "nan in the last step");
    groups.step({3, 3, 3});
    groups.sgd.checkLastStep();
    groups.step({HUGE_VAL, 3, 3});
    EXPECT_ERROR(groups.sgd.checkLastStep(), Error, "inf in the last step");
    groups.expectValues({-0.5, -0.04, -3}, 1);
}

TEST(ParametersOnGpu, ATrainerReportsANormThatIsNotFiniteInItsLastStep) {
    const NDArray x = zeros({2}, gpu).setRequiresGrad();
    train::Trainer trainer{
        train::Task{.model = {{"x", x}}, .loss = [&](ArrayList /*batch*/) { return sum(sqrt(x)); }},
        train::Dataset{zeros({8, 1}), zeros({8}, DType::Int64)},
        {.batchSize = 2, .optimizer = {.maxGradientNorm = 1}}};
    EXPECT_ERROR(trainer.run(1), Error, "inf in the last step");
    EXPECT_VALUES(x, 0, 0);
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
