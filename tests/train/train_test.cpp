#include <algorithm>
#include <cmath>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/errors.hpp"
#include "support/heap_probe.hpp"
#include "support/idx_folder.hpp"
#include "support/thread_limit.hpp"

namespace nd::train {
namespace {

using test::idxFile;
using test::writeFile;

Dataset randomImages(int count) {
    Generator random{9};
    return {random.integers({count, 28, 28}, 0, 256, DType::UInt8),
            random.integers({count}, 0, 10)};
}

Graph newMlp(int features = 784, int classes = 10) {
    Generator random{1};
    return mlp(features, classes, random);
}

bool sameParameters(const Graph& a, const Graph& b) {
    return std::ranges::equal(a.parameters(), b.parameters(), [](const auto& x, const auto& y) {
        return arrayEqual(x.second, y.second);
    });
}

TEST(Adam, FollowsTheAlgorithmOfItsPaper) {
    const NDArray w = full({1}, 3.0).setRequiresGrad();
    Adam adam{{{"w", w}}, {.learningRate = 0.1, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 1e-3}};
    double expected = 3;
    double m = 0;
    double v = 0;
    for (int t = 1; t <= 50; ++t) {
        square(w).backward();
        adam.step();
        const double g = 2 * expected;
        m = 0.8 * m + 0.2 * g;
        v = 0.9 * v + 0.1 * g * g;
        expected -=
            0.1 * m / (1 - std::pow(0.8, t)) / (std::sqrt(v / (1 - std::pow(0.9, t))) + 1e-3);
        ASSERT_NEAR(w.item<double>(), expected, 1e-12) << t;
    }
}

TEST(Adam, LeavesAParameterWithoutAGradientAloneEvenIfThatWasLookedAt) {
    const NDArray w = ones({1}).setRequiresGrad();
    Adam adam{{{"w", w}}};
    square(w).backward();
    adam.step();
    const auto after = w.item<float>();
    EXPECT_EQ(w.grad().item<float>(), 0);
    adam.step();
    EXPECT_EQ(w.item<float>(), after);
}

TEST(Adam, AStepBetweenForwardAndBackwardIsAnError) {
    const NDArray w = ones({1}).setRequiresGrad();
    Adam adam{{{"w", w}}};
    square(w).backward();
    const NDArray loss = square(w);
    adam.step();
    EXPECT_ERROR(loss.backward(), Error, "has been written to");
}

TEST(Adam, NamesWhatItCannotWorkWith) {
    EXPECT_ERROR(Adam({{"w", ones({1})}}), Error, R"(parameter "w" collects no gradient)");
    EXPECT_ERROR(Adam({{"h", ones({1}, DType::Float16).setRequiresGrad()}}), Error,
                 "float32 or float64");
    EXPECT_ERROR(Adam({}, {.learningRate = -1}), Error, "learning rate");
    EXPECT_ERROR(Adam({}, {.beta2 = 1}), Error, "beta");
}

TEST(Trainer, ASteadyStepOnOneThreadMakesNoHeapCall) {
    const test::ThreadLimit limit{1};
    const Graph graph = newMlp();
    Trainer trainer{graph, randomImages(64 * 3 + 32)};
    {
        const test::HeapCounter heap;
        trainer.step();
        EXPECT_GT(heap.calls(), 0U);
    }
    const test::HeapCounter heap;
    for (int step = 0; step < 9; ++step) {  // with short batches and new epochs
        trainer.step();
    }
    EXPECT_EQ(heap.calls(), 0U);
}

TEST(Trainer, GivesTheSameWeightsOnAnyThreadCountAndWithoutWorkspaces) {
    const auto train = [](int threads, DebugMode mode) {
        const test::ThreadLimit limit{threads};
        getWorkspaceManager().setDebugMode(mode);
        Graph graph = newMlp();
        Trainer trainer{graph, randomImages(100)};
        while (trainer.steps() < 3) {
            trainer.step();
        }
        return graph;
    };
    const Graph expected = train(1, DebugMode::Disabled);
    EXPECT_FALSE(sameParameters(expected, newMlp()));
    EXPECT_TRUE(sameParameters(train(3, DebugMode::Disabled), expected));
    EXPECT_TRUE(sameParameters(train(1, DebugMode::BypassEverything), expected));
}

TEST(Trainer, InferenceInTheMiddleOfAStepChangesNoWeight) {
    const Dataset data = randomImages(16);
    const auto train = [&](bool withCallback) {
        Graph graph = newMlp();
        Adam adam{graph.parameters()};
        for (int step = 0; step < 4; ++step) {
            const WorkspaceScope scope{"step"};
            const NDArray loss =
                crossEntropy(graph.feedForward(data.features / 255, true), data.labels);
            if (withCallback) {
                accuracy(graph, data, 5);
            }
            loss.backward();
            adam.step();
        }
        return graph;
    };
    EXPECT_TRUE(sameParameters(train(true), train(false)));
}

TEST(Trainer, EachEpochSeesEachExampleOnceInANewOrder) {
    for (const int count : {1, 2, 37, 64, 257}) {
        std::vector<std::vector<int>> seen(2);
        std::size_t epoch = 0;
        Graph graph;
        graph.addInput("x").addLayer("spy", [&](const LayerCall& call) {
            const std::vector<int> batch = call.input().toVector<int>();
            seen[epoch].insert(seen[epoch].end(), batch.begin(), batch.end());
            return call.input();
        });
        graph.addLayer("logits", Dense{1, 2});
        Trainer trainer{graph,
                        {reshape(arange(count), {-1, 1}), zeros({count}, DType::Int8)},
                        {.batchSize = 8}};
        for (; epoch < 2; ++epoch) {
            for (std::int64_t step = 0; step < trainer.stepsPerEpoch(); ++step) {
                trainer.step();
            }
        }
        EXPECT_TRUE(count < 10 || seen[0] != seen[1]);
        for (std::vector<int>& order : seen) {
            std::ranges::sort(order);
            EXPECT_EQ(order, arange(count).toVector<int>());
        }
    }
}

TEST(Trainer, DecaysTheRateFromOneEpochToTheNext) {
    // Under a nearly constant gradient, Adam moves a parameter by the learning rate at each step.
    Graph graph;
    graph.addInput("x").addLayer("logits", Dense{1, 2, {}, DType::Float64});
    const NDArray bias = graph.parameters().at("logits.bias");
    Trainer trainer{graph, {zeros({2, 1}), array({0, 0})}, {1, 1e-6, 0.5}};
    for (const double rate : {1e-6, 1e-6, 5e-7, 5e-7, 2.5e-7}) {
        const auto before = bias[0].item<double>();
        trainer.step();
        EXPECT_NEAR(bias[0].item<double>() - before, rate, 1e-10);
    }
}

TEST(Trainer, BadDataIsNamedAndChangesNoWeight) {
    const Graph graph = newMlp(2, 3);
    const auto stepOn = [&](const Dataset& data) { return Trainer{graph, data}.step(); };
    EXPECT_ERROR(stepOn({ones({2, 2}), array({0, 3})}), Error,
                 "label 3 is out of range for 3 classes");
    EXPECT_ERROR(stepOn({ones({2, 2}), array({0})}), Error, "one label for each");
    EXPECT_ERROR(stepOn({ones({1, 2}), ones({1})}), Error, "must be integers");
    EXPECT_ERROR(stepOn({full({1, 2}, NAN), array({0})}), Error, "the loss at step 1 is");
    EXPECT_TRUE(sameParameters(graph, newMlp(2, 3)));
}

TEST(Accuracy, CountsTheLargestLogitsOverAllBatches) {
    Graph identity;
    identity.addInput("x").setOutputs({"x"});
    const Dataset data{array({{1, 0}, {0, 1}, {1, 0}, {0, 1}, {0, 1}}), array({0, 1, 1, 0, 1})};
    EXPECT_EQ(accuracy(identity, data, 2), 0.6);
    EXPECT_ERROR(accuracy(identity, {data.features, data.labels + 1}), Error,
                 "label 2 is out of range");
}

TEST(DataSplits, ReadsAFolderOntoTheHeap) {
    const test::IdxFolder folder;
    const WorkspaceScope scope{"step"};
    const DataSplits data = loadDataSplits(folder.path());
    EXPECT_EQ(data.train.features.shape(), (Shape{200, 2, 2}));
    EXPECT_EQ(data.test.labels.size(), 40);
    EXPECT_EQ(data.classes, 4);
    EXPECT_FALSE(data.train.features.isAttached());
}

TEST(DataSplits, NamesTheFileThatIsWrongAndTheCause) {
    const auto errorWith = [](const std::string& name, const std::string& bytes) {
        const test::IdxFolder folder;
        writeFile(folder / name, bytes);
        const std::string message = test::messageOf([&] { return loadDataSplits(folder.path()); });
        EXPECT_THAT(message, ::testing::HasSubstr(name));
        return message;
    };
    using ::testing::HasSubstr;
    const std::string images = "t10k-images-idx3-ubyte";
    const std::string labels = "t10k-labels-idx1-ubyte";
    EXPECT_THAT(errorWith(images, idxFile({40}, std::string(40, 0))),
                HasSubstr("a file of labels?"));
    EXPECT_THAT(errorWith(labels, idxFile({1, 2, 2}, "abcd")), HasSubstr("a file of images?"));
    EXPECT_THAT(errorWith(labels, idxFile({2}, {0, 0})), HasSubstr("it has 2 labels, but"));
    EXPECT_THAT(errorWith(labels, idxFile({40}, std::string(40, 4))),
                HasSubstr("label 4 is out of range"));
    EXPECT_THAT(errorWith(images, idxFile({40, 1, 1}, std::string(40, 0))),
                HasSubstr("shape (1, 1)"));
    EXPECT_THAT(errorWith(images, idxFile({40, 2, 2}, "short")), HasSubstr("truncated"));

    const test::TempFolder none;
    EXPECT_ERROR(loadDataSplits(none.path()), Error, "no file train-images-idx3-ubyte");
    EXPECT_ERROR(loadDataSplits(none / "absent"), Error, "absent: there is no such folder");
}

}  // namespace
}  // namespace nd::train
