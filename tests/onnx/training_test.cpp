// Models that are loaded with `.trainable = true`.

#include <cstdlib>
#include <set>
#include <thread>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "sample_models.hpp"
#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/heap_probe.hpp"
#include "support/temp_folder.hpp"

namespace nd {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

Graph trainable(const test::OnnxModel& model, Device device = test::device()) {
    return onnx::parse(std::as_bytes(std::span<const char>{model.proto.SerializeAsString()}),
                       {.device = device, .trainable = true});
}

/// y = x @ c0 + c1, which starts as x @ [[1], [2]] + 3.
test::OnnxModel line() {
    test::OnnxModel model;
    const std::string weight = model.constant(reshape(array({1.0F, 2.0F}), {2, 1}));
    const std::string bias = model.constant(array({3.0F}));
    return model.output(model.node("Gemm", {model.input("x", {"n", 2}), weight, bias}));
}

NDArray point() {
    return reshape(array({10.0F, 100.0F}, test::device()), {1, 2});
}

/// Runs a graph, which it may have forgotten to register.
class Holder final : public Layer {
public:
    Holder(Graph graph, bool registers) : graph_(std::make_shared<Graph>(std::move(graph))) {
        if (registers) {
            addLayers("inner", *graph_);
        }
    }

private:
    NDArray compute(const LayerCall& call) override {
        return graph_->feedForward(call.input(), call.training());
    }
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override {
        return cloner.copy(*this, &Holder::graph_);
    }

    std::shared_ptr<Graph> graph_;
};

TEST(Trainable, HasTheFloatingInitializersAsParameters) {
    test::OnnxModel model;
    std::vector<std::string> inputs{model.input("x", {"n", 2})};
    for (int i = 0; i < 4; ++i) {
        inputs.push_back(model.constant(ones({2})));
    }
    const std::string number = model.constant(full({}, 2.0F));
    const std::string mask = model.constant(array({0.0F, -INFINITY}));
    const std::string shape = model.constant(array<std::int64_t>({-1}));
    const std::string y =
        model.node("Sum", {model.node("BatchNormalization", inputs), number, mask});
    model.output(model.node("Reshape", {y, shape}));

    std::map<std::string, NDArray> parameters = trainable(model).parameters();
    std::string collecting;
    for (const auto& [name, parameter] : parameters) {
        collecting += name + (parameter.requiresGrad() ? "+ " : "- ");
    }
    EXPECT_EQ(collecting, "c0+ c1+ c2- c3- c4- c5- ");
    EXPECT_FALSE(parameters.at("c2").setRequiresGrad().requiresGrad());
    EXPECT_TRUE(parameters.at("c4").setRequiresGrad().requiresGrad());
    EXPECT_TRUE(model.load().parameters().empty());
}

TEST(Trainable, GivesTheOutputsAndErrorsOfTheOptimizedModel) {
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph graph = trainable(model);
        const Graph optimized = model.load();
        Generator random{1};
        for (const int length : {5, 2, 5, 5}) {
            const NDArray x = random.normal(shapeFor(length));
            const NDArray expected = optimized.feedForward(x);
            EXPECT_TRUE(test::isNear(graph.feedForward(x), expected, 1e-4)) << name;
            EXPECT_TRUE(test::isNear(graph.feedForward(x, true), expected, 1e-4)) << name;
        }
        EXPECT_EQ(test::messageOf([&] { return graph.feedForward(ones({3})); }),
                  test::messageOf([&] { return optimized.feedForward(ones({3})); }));
        if (test::device() != Device::cpu()) {
            EXPECT_GT(graph.replayStats().replays, 0U) << name << graph.replayStats().obstacle;
        }
    }
}

TEST(Trainable, InferenceFollowsEachChangeOfAParameter) {
    Graph graph = trainable(line());
    graph.parameters().at("c1").setRequiresGrad(false);
    train::Optimizer sgd{graph.parameters(),
                         {.method = train::Method::Sgd, .learningRate = 0.5, .momentum = 0}};
    for (int step = 0; step < 4; ++step) {
        EXPECT_VALUES(graph.feedForward(point()), 213.0 - 5050 * step);
        sum(graph.feedForward(point(), true)).backward();
        sgd.step();
    }
    graph.loadParameters({{"c0", ones({2, 1})}, {"c1", ones({1})}});
    EXPECT_VALUES(graph.feedForward(point()), 111);
}

TEST(Trainable, AloneGivesAnInputItsGradient) {
    const NDArray x = point().setRequiresGrad();
    sum(trainable(line()).feedForward(x, true)).backward();
    EXPECT_VALUES(x.grad(), 1, 2);
    EXPECT_ERROR(line().load().feedForward(x, true), Error, ".trainable = true");
}

TEST(Trainable, AnOutputIsNeverAViewOfAParameter) {
    test::OnnxModel model;
    model.input("x", {1, 2});
    const Graph graph =
        trainable(model.output(model.node("Transpose", {model.constant(ones({2}))})));
    const NDArray y = graph.feedForward(point(), true);
    sum(y * 3).backward();
    const NDArray parameter = graph.parameters().at("c0");
    parameter.assign(0);
    EXPECT_VALUES(y, 1, 1);
    EXPECT_VALUES(parameter.grad(), 3, 3);
}

TEST(Trainable, ACloneSharesNothing) {
    Graph graph = trainable(line());
    graph.parameters().at("c1").setRequiresGrad(false);
    const Graph clone = graph.clone();
    graph.loadParameters({{"c0", ones({2, 1})}, {"c1", ones({1})}});
    const NDArray y = clone.feedForward(point(), true);
    sum(y).backward();
    EXPECT_VALUES(y, 213);
    EXPECT_VALUES(clone.parameters().at("c0").grad(), 10, 100);
    EXPECT_VALUES(graph.parameters().at("c0").grad(), 0, 0);
    EXPECT_FALSE(clone.parameters().at("c1").requiresGrad());
}

TEST(Trainable, NestsInALayerThatRegistersIt) {
    Holder holder{trainable(line(), Device::cpu()), true};
    holder.moveTo(test::device());
    const std::shared_ptr<Layer> clone = holder.clone();
    sum(clone->forward(point(), true)).backward();
    EXPECT_THAT(clone->parameters(), ElementsAre(Key("inner.c0"), Key("inner.c1")));
    EXPECT_VALUES(clone->parameters().at("inner.c0").grad(), 10, 100);
    EXPECT_VALUES(holder.parameters().at("inner.c0").grad(), 0, 0);

    Holder forgetful{trainable(line()), false};
    EXPECT_THAT(test::messageOf([&] { sum(forgetful.forward(point(), true)).backward(); }),
                ::testing::HasSubstr("addLayers"));
}

TEST(Trainable, ALayerOnTopMayUseItsParameters) {
    Graph graph = trainable(line());
    const NDArray bias = graph.parameters().at("c1");
    graph.addLayer("tied", [bias](const LayerCall& call) { return call.input() * bias; });
    sum(graph.feedForward(point(), true)).backward();
    EXPECT_VALUES(bias.grad(), 213 + 3);
}

TEST(Trainable, HasTheSameGradientsInAReplayOnAGpu) {
    if (test::device() == Device::cpu()) {
        GTEST_SKIP() << "ND_TEST_ON_GPU is not set";
    }
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph here = trainable(model, Device::cpu());
        Graph there = here.clone();
        there.moveTo(test::device());
        const Replay step{test::device(), [&](ArrayList given) {
                              mean(square(there.feedForward(given[0], true))).backward();
                              return std::vector<NDArray>{};
                          }};
        Generator random{1};
        NDArray x;
        for (int call = 0; call < 5; ++call) {
            x = random.normal(shapeFor(3));
            mean(square(here.feedForward(x, true))).backward();
            step({x});
        }
        EXPECT_GT(step.stats().replays, 0U) << name << ": " << step.stats().obstacle;
        there.moveTo(Device::cpu());
        EXPECT_TRUE(arrayEqual(there.feedForward(x), here.feedForward(x))) << name;
        for (const auto& [key, parameter] : there.parameters()) {
            EXPECT_TRUE(!parameter.requiresGrad() ||
                        allClose(parameter.grad(), here.parameters().at(key).grad(), 1e-3, 1e-4))
                << name << ' ' << key;
        }
    }
}

TEST(Trainable, ATrainerFitsItWithALayerOnTopAndResumes) {
    const NDArray x = Generator{1}.normal({3200, 2});
    const train::Dataset data{x, matmul(x, reshape(array({2.0F, 1.0F}), {2, 1})) + 1};
    const auto fit = [&](const std::filesystem::path& folder, int steps) {
        Generator random{2};
        Graph graph = trainable(line());
        graph.addLayer("head", Dense{1, 1, random});
        train::TrainerOptions options{.batchSize = 16, .optimizer = {.learningRate = 0.1}};
        options.loss = [](ArrayList y, ArrayList targets) {
            return mean(square(y[0] - targets[0]));
        };
        options.validation = data;
        options.run = {.folder = folder, .resume = std::filesystem::exists(folder)};
        train::Trainer trainer{graph, data, options};
        trainer.run(steps);
        return trainer.validate().at("loss");
    };
    const test::TempFolder folder;
    const double whole = fit(folder / "whole", 200);
    EXPECT_LT(whole, 1e-2);
    EXPECT_GT(fit(folder / "parts", 3), 0.1);
    EXPECT_EQ(fit(folder / "parts", 200), whole);
    EXPECT_THAT(loadAll(folder / "parts" / "model.safetensors"),
                ElementsAre(Key("c0"), Key("c1"), Key("head.bias"), Key("head.weight")));
}

TEST(TrainableOnHost, ThreadsRunItAtOnce) {
    const test::SampleModel sample = test::sampleModels().back();
    const Graph graph = trainable(sample.model);
    std::vector<std::jthread> threads;
    for (int length = 1; length <= 3; ++length) {
        const NDArray x = Generator{1}.normal(sample.shapeFor(length));
        threads.emplace_back([&graph, x, expected = graph.feedForward(x)] {
            for (int run = 0; run < 20; ++run) {
                EXPECT_TRUE(test::isNear(graph.feedForward(x), expected));
            }
        });
    }
}

TEST(TrainableOnHost, ASteadyLoopMakesNoHeapCall) {
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const Graph graph = trainable(model);
        train::Optimizer adam{graph.parameters()};
        const NDArray x = Generator{1}.normal(shapeFor(4));
        const NDArray y = graph.feedForward(x);
        for (int step = 0; step < 8; ++step) {
            const test::HeapCounter heap;
            {
                const WorkspaceScope scope{"step"};
                mean(square(graph.feedForward(x, true))).backward();
                adam.step();
            }
            graph.feedForwardInto({x}, {y});
            EXPECT_TRUE(step < 5 || heap.calls() == 0) << name << ": " << heap.calls();
        }
    }
}

TEST(TrainableOnHost, HasPyTorchsGradientsInAGivenFolder) {
    const char* const root = std::getenv("ND_GRADIENT_CASES");  // NOLINT(concurrency-mt-unsafe)
    if (root == nullptr) {
        GTEST_SKIP() << "scripts/test-fine-tuning makes such cases";
    }
    const std::set<std::filesystem::path> folders{std::filesystem::directory_iterator{root}, {}};
    EXPECT_FALSE(folders.empty());
    for (const std::filesystem::path& folder : folders) {
        SCOPED_TRACE(folder.string());
        const Graph graph = onnx::load(folder / "model.onnx", {.trainable = true});
        std::map<std::string, NDArray> arrays = graph.parameters();
        arrays["x"] = load(folder / "x.npy").setRequiresGrad();
        graph.feedForward(arrays["x"], true).backward(load(folder / "weights.npy"));
        const std::map<std::string, NDArray> gradients = loadAll(folder / "gradients.npz");
        double worst = 0;
        for (const auto& [name, expected] : gradients) {
            const NDArray error = max(abs(arrays.at(name).grad() - expected)) / max(abs(expected));
            EXPECT_LT(error.item<double>(), 1e-4) << name;
            worst = std::max(worst, error.item<double>());
        }
        std::cout << folder.filename().string() << ": " << gradients.size()
                  << " gradients, with errors up to " << worst << '\n';
    }
}

}  // namespace
}  // namespace nd
