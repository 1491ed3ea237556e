// Runs under an MPI launcher. The reference is a plain loop over whole batches, on each rank alone.

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "device/device_test.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/errors.hpp"
#include "support/nested_layers.hpp"

namespace nd::train {
namespace {

using test::Simulated;

/// On GPUs the ranks take them in turn, so with more ranks than GPUs some share one.
Device deviceOfThisRank() {
    if (test::device() == Device::cpu()) {
        return Device::cpu();
    }
    return Device::cuda(rank() % static_cast<int>(systemInfo().devices.size() - 1));
}

Graph network(std::uint64_t seed) {
    Generator random{seed};
    Graph graph;
    graph.addInput("x").addLayer("wide", Dense{5, 16, random});
    graph.addLayer("bend", Activation{Activation::Tanh}).addLayer("logits", Dense{16, 3, random});
    graph.moveTo(deviceOfThisRank());
    return graph;
}

/// The last batch of an epoch has one example, so some rank has none.
Dataset examples() {
    Generator random{1};
    const int count = 3 * 32 * worldSize() + 1;
    return {random.normal({count, 5}), random.integers({count}, 0, 3)};
}

TEST(Ranks, TogetherTheyMatchOneProcessWithTheWholeBatch) {
    ASSERT_GT(worldSize(), 1);
    const Dataset data = examples();
    const OptimizerOptions options{
        .method = Method::Sgd, .learningRate = 0.1, .maxGradientNorm = 0.5};
    const Graph shared = network(static_cast<std::uint64_t>(rank()));
    Trainer trainer{
        shared,
        data,
        {.batchSize = 32, .optimizer = options, .validation = data, .workers = 1, .threads = 1}};

    const Graph alone = network(0);
    Optimizer optimizer{alone.parameters(), options};
    const Sampler sampler{data.labels.size(), {.batchSize = std::int64_t{32} * worldSize()}};
    for (int step = 0; step < 20; ++step) {
        const NDArray batch = sampler.batch(step);
        const NDArray loss = crossEntropy(alone.feedForward(take(data.features, batch, 0), true),
                                          take(data.labels, batch));
        loss.backward();
        optimizer.step();
        EXPECT_NEAR(trainer.step(), loss.item<double>(), 1e-5);
    }
    for (const auto& [name, expected] : alone.parameters()) {
        EXPECT_TRUE(test::isNear(shared.parameters().at(name), expected)) << name;
    }
    EXPECT_NEAR(trainer.validate().at("accuracy"), accuracy(shared, data), 1e-12);
}

TEST(Ranks, AllSkipAStepThatOverflowsOnOne) {
    const NDArray w = ones({2, 2}, deviceOfThisRank()).setRequiresGrad(true);
    double factor = rank() == 1 ? 1e38 : 0;
    const auto loss = [&](ArrayList /*batch*/) { return sum(w - 1) * factor + sum(w); };
    Trainer trainer{Task{.model = {{"w", w}}, .loss = loss},
                    examples(),
                    {.optimizer = {.method = Method::Sgd, .learningRate = 0.5},
                     .precision = Precision::Float16}};
    trainer.step();
    EXPECT_TRUE(test::isNear(w, ones({2, 2})));
    factor = 0;
    trainer.step();
    EXPECT_TRUE(test::isNear(w, full({2, 2}, 0.5F)));
}

TEST(Ranks, SumASharedWeightOnceAndFollowAThaw) {
    const auto tied = [] {
        Graph graph = test::tiedNetwork();
        graph.addLayer("out", Dense{2, 2}).moveTo(deviceOfThisRank());
        graph.parameters().at("out.weight").assign(array({{1, 0}, {0, 1}}));
        graph.parameters().at("out.bias").assign(0);
        graph.parameters().at("head.weight").setRequiresGrad(false);
        return graph;
    };
    Generator random{1};
    const int count = 8 * worldSize();
    const Dataset data{random.integers({count}, 0, 2), random.integers({count}, 0, 2)};
    const OptimizerOptions options{.method = Method::Sgd, .learningRate = 0.1};
    const Graph shared = tied();
    const Graph alone = tied();
    Trainer trainer{
        shared,
        data,
        {.batchSize = 8, .optimizer = options, .threads = 1, .gradientBucketBytes = 16}};
    Optimizer optimizer{alone.parameters(), options};
    for (int step = 0; step < 12; ++step) {
        for (const Graph* const graph : {&shared, &alone}) {
            graph->parameters().at("embed.weight").setRequiresGrad(step / 3 % 2 == 1);
        }
        crossEntropy(alone.feedForward(data.features, true), data.labels.to(alone.device()))
            .backward();
        optimizer.step();
        trainer.step();
    }
    for (const auto& [name, expected] : alone.parameters()) {
        EXPECT_TRUE(test::isNear(shared.parameters().at(name), expected)) << name;
    }
}

// With 1 example left some rank has none, and with more the ranks have unequal numbers of them.
TEST(Ranks, WithSharedStatisticsAndAccumulationTheyMatchOneProcess) {
    const auto normed = [] {
        Graph graph = network(0);
        graph.addLayer("rows", Reshape{{1, 3}}).addLayer("norm", BatchNorm{1});
        graph.addLayer("flat", Reshape{{3}}).addLayer("last", Activation{Activation::Tanh});
        graph.moveTo(deviceOfThisRank());
        return graph;
    };
    const OptimizerOptions options{.method = Method::Sgd, .learningRate = 0.1};
    const std::int64_t batchSize = std::int64_t{4} * worldSize();
    for (const int left : {1, worldSize() + 1}) {
        const Slice some{0, 2 * batchSize + left};
        const Dataset data{examples().features[some], examples().labels[some]};
        const Graph shared = normed();
        Trainer trainer{shared,
                        data,
                        {.batchSize = 4,
                         .optimizer = options,
                         .workers = 1,
                         .threads = 1,
                         .accumulation = 2,
                         .sharedStatistics = true}};
        const Graph alone = normed();
        Optimizer optimizer{alone.parameters(), options};
        const Sampler sampler{data.labels.size(), {.batchSize = 2 * batchSize}};
        for (int step = 0; step < 4; ++step) {
            const std::int64_t parts = step % 2 == 0 ? 2 : 1;
            const NDArray batches = reshape(sampler.batch(step), {parts, -1});
            for (std::int64_t part = 0; part < parts; ++part) {
                const NDArray logits =
                    alone.feedForward(take(data.features, batches[part], 0), true);
                (crossEntropy(logits, take(data.labels, batches[part]).to(alone.device())) / parts)
                    .backward();
            }
            optimizer.step();
            trainer.step();
        }
        for (const auto& [name, expected] : alone.parameters()) {
            EXPECT_TRUE(test::isNear(shared.parameters().at(name), expected, 1e-4)) << name;
        }
    }
}

TEST(Ranks, ATaskStartsFromTheFirstsStateAndMaySumInEachBatch) {
    const NDArray weight = ones({}).setRequiresGrad();
    const NDArray key = full({}, INT64_MAX - rank());
    const NDArray calls = zeros({});
    const auto loss = [&](ArrayList /*batch*/) {
        const NDArray one = ones({});
        sumOverRanks(one);
        calls += one;
        return square(weight);
    };
    const Task task{.model = {{"weight", weight}}, .loss = loss, .state = {{"key", key}}};
    const Dataset data{zeros({2 * worldSize() + 1}), zeros({2 * worldSize() + 1})};
    Trainer{task, data, {.batchSize = 1, .threads = 1, .accumulation = 3}}.run(1);
    EXPECT_EQ(calls.item<int>(), 2 * worldSize());
    EXPECT_EQ(key.item<std::int64_t>(), INT64_MAX);
    EXPECT_ERROR(sumOverRanks(key), Error, "float32 or float64, but is int64");
}

// There are two simulated GPUs.
TEST_F(Simulated, RanksUseNcclIfEachHasAGpuOfItsOwn) {
    const Graph graph = network(0);
    Trainer trainer{graph, examples(), {.threads = 1}};
    const std::uint64_t before = counts().collectives;
    trainer.run(3);
    EXPECT_EQ(counts().collectives - before, worldSize() == 2 ? 3U : 0U);
}

/// `b(a(x))`, where backward calls `between` when it has passed `b`, and may give `b` more.
struct TwoWeights {
    NDArray a = full({5, 4}, 0.25F, deviceOfThisRank()).setRequiresGrad();
    NDArray b = full({4, 3}, 0.5F, deviceOfThisRank()).setRequiresGrad();
    std::function<void()> between = [] {};

    NDArray loss(const NDArray& x, const NDArray& labels) const {
        const NDArray hidden = tanh(matmul(x, a));
        const NDArray noted = withGradient("between", stopGradient(hidden), {hidden}, {},
                                           [this](const Backward& backward) {
                                               between();
                                               backward.give(0, backward.gradient());
                                           });
        return crossEntropy(matmul(noted, b), labels);
    }

    /// Each weight has a bucket of its own.
    Trainer trainer() const {
        const auto ofBatch = [this](ArrayList batch) { return loss(batch[0], batch[1]); };
        return {Task{.model = {{"a", a}, {"b", b}}, .loss = ofBatch},
                examples(),
                {.batchSize = 8, .optimizer = sgd, .threads = 1, .gradientBucketBytes = 1}};
    }

    void trainAlone(int steps) const {
        const Dataset data = examples();
        Optimizer optimizer{{{"a", a}, {"b", b}}, sgd};
        const Sampler sampler{data.labels.size(), {.batchSize = std::int64_t{8} * worldSize()}};
        for (int step = 0; step < steps; ++step) {
            const NDArray batch = sampler.batch(step);
            loss(take(data.features, batch, 0).to(a.device()), take(data.labels, batch)).backward();
            optimizer.step();
        }
    }

    void expectSameAs(const TwoWeights& other) const {
        EXPECT_TRUE(test::isNear(a, other.a));
        EXPECT_TRUE(test::isNear(b, other.b));
    }

    OptimizerOptions sgd{.method = Method::Sgd, .learningRate = 0.5};
};

TEST_F(Simulated, RanksSumABucketWhileBackwardRuns) {
    TwoWeights shared;
    Trainer trainer = shared.trainer();
    trainer.step();  // which learns the order of the buckets
    shared.between = [] { throw Error{"a passing fault"}; };
    EXPECT_ERROR(trainer.step(), Error, "a passing fault");
    shared.between = [] {};
    trainer.step();
    for (int step = 2; step < 6; ++step) {
        const std::uint64_t before = counts().collectives;
        std::uint64_t early = 0;
        shared.between = [&] { early = counts().collectives - before; };
        trainer.step();
        EXPECT_EQ(early, worldSize() == 2 ? 1U : 0U);
        EXPECT_EQ(counts().collectives - before, worldSize() == 2 ? 3U : 0U);
    }
    const TwoWeights alone;
    alone.trainAlone(6);
    shared.expectSameAs(alone);
}

TEST(Ranks, SumABucketAgainIfItChangesLate) {
    TwoWeights shared;
    TwoWeights alone;
    int step = 0;
    // The ranks' gradients are added, so one rank's term counts whole.
    shared.between = [&] {
        if (rank() == 1 && step >= 2) {
            shared.b.grad() += 0.125;
        }
    };
    Trainer trainer = shared.trainer();
    for (; step < 5; ++step) {
        trainer.step();
    }
    step = 0;
    alone.between = [&] { alone.b.grad() += step++ >= 2 ? 0.125 : 0; };
    alone.trainAlone(5);
    shared.expectSameAs(alone);
}

TEST(Ranks, OneMayTryAStepAgainAfterItHasStartedABucket) {
    TwoWeights shared;
    Trainer trainer = shared.trainer();
    trainer.step();
    if (rank() == 1) {
        shared.between = [] { throw Error{"a passing fault"}; };
        EXPECT_ERROR(trainer.step(), Error, "a passing fault");
        shared.between = [] {};
    }
    trainer.step();
    trainer.step();
    const TwoWeights alone;
    alone.trainAlone(3);
    shared.expectSameAs(alone);
}

TEST(Ranks, AllValidateWithTheStatisticsOfTheFirst) {
    Graph graph;
    graph.addInput("x").addLayer("norm", BatchNorm{5}).moveTo(deviceOfThisRank());
    const Dataset data = examples();
    Trainer trainer{graph, data, {.batchSize = 16, .validation = data, .threads = 1}};
    trainer.step();
    const double together = trainer.validate().at("loss");
    EXPECT_NEAR(together,
                crossEntropy(graph.feedForward(data.features), data.labels).item<double>(), 1e-6);
}

/// The result, the input's gradient and the running statistics, for the rows of `part`. The part's
/// share of the scale's gradient comes last.
std::vector<NDArray> normalizedPart(const NDArray& all, const Slice& part, bool isShared) {
    const Device device = deviceOfThisRank();
    BatchNorm layer{3, ChannelAxis{-1}, 0.5, 1e-5, all.dtype()};
    layer.moveTo(device);
    const NDArray x = all[part].dup().to(device).setRequiresGrad();
    std::optional<SharedStatistics> guard;
    if (isShared) {
        guard.emplace();
    }
    const NDArray y = recompute([&](const NDArray& h) { return layer.forward(h, true); }, x);
    guard.reset();
    const NDArray weights = sin(all[part]).to(device);
    y.backward(weights);
    const auto& parameters = layer.parameters();
    return {stopGradient(y), x.grad(), parameters.at("mean"), parameters.at("variance"),
            parameters.at("scale").grad()};
}

TEST(Ranks, WithSharedStatisticsNormalizeAsOneProcessDoes) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        const NDArray all = Generator{1}.normal({12, 2, 3}, 100, 2, dtype);
        const std::vector<NDArray> whole = normalizedPart(all, {}, false);
        // Equal parts, then unequal ones, then none for all ranks but the last.
        for (const int each : {12 / worldSize(), 1, 0}) {
            const Slice part{rank() * each, rank() == worldSize() - 1 ? 12 : (rank() + 1) * each};
            const std::vector<NDArray> mine = normalizedPart(all, part, true);
            const NDArray terms = whole[0][part].to(Device::cpu()) * sin(all[part]);
            const std::array expected{whole[0][part], whole[1][part], whole[2], whole[3],
                                      sum(terms, {0, 1})};
            for (std::size_t i = 0; i < expected.size(); ++i) {
                EXPECT_TRUE(test::isNear(mine[i], expected[i])) << i << " with " << each;
            }
        }
    }
    EXPECT_ERROR(normalizedPart(ones({1, 3}), {0, rank() == 0 ? 1 : 0}, true), Error, "two values");
}

TEST(Ranks, AllStopAtOneStepWhenOneAsks) {
    const Graph graph = network(0);
    const auto onStep = [](Trainer& trainer, const Progress& progress) {
        if (rank() == 1 && progress.steps == 4) {
            trainer.requestStop();
        }
    };
    Trainer trainer{graph, examples(), {.threads = 1, .onStep = onStep}};
    EXPECT_FALSE(trainer.run(50));
    EXPECT_EQ(trainer.steps(), 5);
}

TEST(Ranks, AllThrowAndNameWhatTheLastHasOtherwise) {
    const bool isOdd = rank() == worldSize() - 1;
    const Graph graph = network(0);
    const auto startWith = [&](const TrainerOptions& odd) {
        return Trainer{graph, examples(), isOdd ? odd : TrainerOptions{}};
    };
    EXPECT_ERROR(startWith({.optimizer = {.learningRate = 0.5}}), Error,
                 "rank " + std::to_string(worldSize() - 1) + ": lr is 0.001 and 0.5");
    EXPECT_ERROR(startWith({.seed = 3}), Error, "seed is 0 and 3");
    EXPECT_ERROR(startWith({.threads = 1000}), Error, "threads is ");
    EXPECT_ERROR(startWith({.validation = examples()}), Error, "validation examples is none and");
    EXPECT_ERROR(startWith({.run = RunOptions{.folder = "/nowhere/run"}}), Error,
                 R"(the run's folder is none and "/nowhere/run")");
    EXPECT_ERROR(startWith({}).run(isOdd ? 3 : 2), Error, "the number of steps to run is 2 and 3");

    const Dataset data = examples();
    data.features[5][0] += isOdd ? 1 : 0;
    EXPECT_ERROR((Trainer{graph, data}), Error, "the training or validation data differs");
    Graph longer = network(0);
    longer.addLayer("more", Dense{3, isOdd ? 4 : 3});
    EXPECT_ERROR((Trainer{longer, examples()}), Error, "the parameter more.bias is");
}

TEST(Ranks, AllHearOfANanOnOne) {
    const Graph graph = network(0);
    const Dataset data = examples();
    data.features[1].assign(NAN);
    Trainer trainer{graph, data, {.sampling = Sampling::InOrder, .threads = 1}};
    EXPECT_ERROR(trainer.step(), Error, "the loss at step 1 is");
}

TEST(Ranks, EachDrawsNoiseOfItsOwn) {
    Graph graph = network(0);
    Generator random{1};
    graph.addLayer("drop", Dropout{0.5, random});
    double own = 0;
    const auto loss = [&](ArrayList outputs, ArrayList /*targets*/) {
        own = sum(outputs[0]).item<double>();
        return sum(outputs[0]);
    };
    const Dataset same{ones({600, 5}), zeros({600})};
    const double average = Trainer{graph, same, {.loss = loss, .threads = 1}}.step();
    EXPECT_GT(std::abs(average - own), 1e-3);
}

}  // namespace
}  // namespace nd::train
