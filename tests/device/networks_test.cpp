// Graphs and trainers on a GPU, against the same on the host.

#include <nd/train.hpp>

#include "device/device_test.hpp"
#include "support/temp_folder.hpp"

namespace nd::test {
namespace {

using simulator::Counts;
using train::Trainer;

Graph imageNetwork(Device device) {
    Generator random{1};
    Graph graph;
    graph.addInput("x")
        .addLayer("conv", Conv{1, 4, {3, 3}, {.padding = {1}}, random})
        .addLayer("rrelu", RReLU{random})
        .addLayer("norm", BatchNorm{4})
        .addLayer("pool", Pool{Pool::Max, {.size = {2, 2}}})
        .addLayer("dropout", Dropout{0.2, random})
        .addLayer("flat", Reshape{{-1}})
        .moveTo(device)
        .addLayer("out", Dense{36, 3, random});
    return graph;
}

Graph sequenceNetwork(Device device) {
    Generator random{1};
    Graph graph;
    graph.addInput("x")
        .addLayer("embed", Embedding{7, 8, random})
        .addLayer("attend", MultiHeadAttention{8, 2, {.causal = true}, random})
        .addLayer("add", Add{}, {"embed", "attend"})
        .addLayer("norm", LayerNorm{8})
        .addLayer("gelu", Activation{Activation::Gelu})
        .addLayer("lstm", LSTM{8, 5, Steps::All, random})
        .addLayer("gru", GRU{5, 3, Steps::Last, random})
        .moveTo(device);
    return graph;
}

train::Dataset images() {
    return {noise({44, 1, 6, 6}), Generator{2}.integers({44}, 0, 3)};
}

train::Dataset sequences() {
    return {Generator{1}.integers({44, 4}, 0, 7), Generator{2}.integers({44}, 0, 3)};
}

/// The features as they are, since a `Dataset` would scale or convert them.
train::DataSource sourceOf(const train::Dataset& data) {
    return {data.labels.size(), [data](const NDArray& examples, Generator&, train::Batch& batch) {
                batch = {take(data.features, examples, 0), take(data.labels, examples, 0)};
            }};
}

void expectSameParameters(const Graph& actual, const Graph& expected, double tolerance) {
    for (const auto& [name, value] : expected.parameters()) {
        EXPECT_TRUE(isNear(actual.parameters().at(name), value, tolerance)) << name;
    }
}

TEST(Graphs, InferenceIsReplayedAndSeesNewInputsAndParameters) {
    for (const auto& [make, data] :
         {std::pair{&imageNetwork, images()}, std::pair{&sequenceNetwork, sequences()}}) {
        Graph here = make(Device::cpu());
        Graph there = make(gpu);
        for (int call = 0; call < 12; ++call) {
            if (call == 8) {
                std::map<std::string, NDArray> values = here.parameters();
                for (auto& [name, value] : values) {
                    value = stopGradient(value) * 1.5;
                }
                here.loadParameters(values);
                there.loadParameters(values);
            }
            const NDArray x = data.features[Slice{call, call + 1 + call % 2}];
            const NDArray y = there.feedForward(x);
            EXPECT_EQ(y.device(), gpu);
            EXPECT_TRUE(isNear(y, here.feedForward(x)));
        }
        EXPECT_GE(there.replayStats().replays, 6U) << there.replayStats().obstacle;
        const NDArray x = data.features[Slice{0, 1}];
        const NDArray out = empty({1, 3});
        there.feedForwardInto({x}, {out});
        EXPECT_TRUE(isNear(out, here.feedForward(x)));
        EXPECT_TRUE(isNear(there.moveTo(Device::cpu()).feedForward(x), out));
    }
}

TEST(Graphs, AUsersLayerRunsInEachCall) {
    int calls = 0;
    Graph graph;
    graph.addInput("x").addLayer("count",
                                 [&](const LayerCall& call) { return call.input() + ++calls; });
    graph.moveTo(gpu);
    const Replay outer{gpu,
                       [&](ArrayList given) { return std::vector{graph.feedForward(given[0])}; }};
    for (int i = 1; i < 12; i += 2) {
        EXPECT_EQ(graph.feedForward(zeros({1})).item<int>(), i);
        EXPECT_EQ(outer({zeros({1})})[0].item<int>(), i + 1);
    }
    EXPECT_GT(graph.replayStats().replays, 0U);
}

TEST(Graphs, ThreadsReplayOneGraphAtOnce) {
    const Graph graph = imageNetwork(gpu);
    const NDArray x = images().features;
    const NDArray expected = imageNetwork(Device::cpu()).feedForward(x);
    std::array<std::jthread, 3> threads;
    for (std::jthread& thread : threads) {
        thread = std::jthread{[&] {
            for (int i = 0; i < 10; ++i) {
                const Slice one{i, i + 1};
                EXPECT_TRUE(isNear(graph.feedForward(x[one]), expected[one]));
            }
            EXPECT_EQ(graph.replayStats().replays, 8U);
        }};
    }
}

// Adam would turn rounding errors in gradients that should be zero into whole steps.
TEST(Training, GivesTheWeightsOfTheHost) {
    for (const auto& [make, data] :
         {std::pair{&imageNetwork, images()}, std::pair{&sequenceNetwork, sequences()}}) {
        for (const int workers : {0, 2}) {
            const train::TrainerOptions options{
                .batchSize = 8,
                .optimizer = {.method = train::Method::Sgd, .learningRate = 0.02},
                .learningRateDecay = 0.5,
                .validation = sourceOf(data),
                .workers = workers};
            Graph here = make(Device::cpu());
            Graph there = make(gpu);
            Trainer onHost{here, sourceOf(data), options};
            Trainer onGpu{there, sourceOf(data), options};
            for (int step = 0; step < 20; ++step) {
                ASSERT_NEAR(onGpu.step(), onHost.step(), 1e-4) << step;
            }
            expectSameParameters(there, here, 1e-3);
            EXPECT_NEAR(onGpu.validate().at("loss"), onHost.validate().at("loss"), 1e-4);
        }
    }
}

TEST(Training, ADatasetOnTheGpuGivesTheSameWeights) {
    const train::Dataset data = images();
    std::array graphs{imageNetwork(gpu), imageNetwork(gpu)};
    Trainer{graphs[0], data, {.batchSize = 8}}.run(20);
    Trainer{graphs[1], train::Dataset{data.features.to(gpu), data.labels.to(gpu)}, {.batchSize = 8}}
        .run(20);
    expectSameParameters(graphs[1], graphs[0], 0);
}

TEST(Training, AResumedRunEndsWithTheWeightsOfAnUnbrokenOne) {
    const TempFolder folder;
    Graph unbroken = imageNetwork(gpu);
    Trainer{unbroken, images(), {.batchSize = 8}}.run(15);
    for (const bool resume : {false, true}) {
        Graph graph = imageNetwork(gpu);
        Trainer{graph,
                images(),
                {.batchSize = 8, .run = {{.folder = folder / "run", .resume = resume}}}}
            .run(resume ? 15 : 8);
        if (resume) {
            expectSameParameters(graph, unbroken, 0);
        }
    }
}

TEST(Training, ABadBatchInAReplayChangesNoWeight) {
    const train::Dataset data = images();
    const train::Dataset batch{data.features[Slice{0, 8}].dup(), data.labels[Slice{0, 8}].dup()};
    Graph graph = imageNetwork(gpu);
    Graph undisturbed = imageNetwork(gpu);
    Trainer trainer{graph, sourceOf(batch), {.batchSize = 8}};
    trainer.run(5);
    batch.labels[0].assign(3);
    EXPECT_ERROR(trainer.step(), Error, "label 3 is out of range");
    batch.labels[0].assign(data.labels[0]);
    batch.features[0].assign(std::nan(""));
    EXPECT_ERROR(trainer.step(), Error, "the loss at step 6");
    batch.features[0].assign(data.features[0]);
    trainer.run(8);
    Trainer{undisturbed, sourceOf(batch), {.batchSize = 8}}.run(8);
    expectSameParameters(graph, undisturbed, 0);
}

TEST_F(Simulated, ASteadyStepLaunchesThreeGraphsAndAllocatesNothing) {
    Graph graph = imageNetwork(gpu);
    Trainer trainer{graph, images(), {.batchSize = 8}};
    trainer.run(24);
    const Counts before = counts();
    trainer.run(36);  // with short batches and new epochs
    EXPECT_EQ(counts().allocations, before.allocations);
    EXPECT_EQ(counts().graphs - before.graphs, 3 * 12U);
    EXPECT_EQ(counts().waits - before.waits, 12U);
    // Four copies save BatchNorm's statistics, and five bring the batch, the seeds and the rate.
    EXPECT_LE(counts().launches - before.launches, 9 * 12U);
}

TEST_F(Simulated, AccumulatedBatchesAreReplayedAndMatchTheHost) {
    const Graph here = imageNetwork(Device::cpu());
    const Graph there = imageNetwork(gpu);
    const train::TrainerOptions options{.batchSize = 11,
                                        .optimizer = {.method = train::Method::Sgd},
                                        .schedule = train::cosineDecay(8),
                                        .accumulation = 2};
    Trainer{here, images(), options}.run(6);
    Trainer trainer{there, images(), options};
    trainer.run(4);
    EXPECT_EQ(rise(&Counts::graphs, [&] { trainer.run(6); }), (2 * 2 + 1) * 2U);
    expectSameParameters(there, here, 1e-3);
}

TEST_F(Simulated, SteadyInferenceLaunchesOneGraphAndAllocatesNothing) {
    const Graph graph = imageNetwork(gpu);
    const NDArray x = images().features;
    const NDArray y = empty({44, 3});
    const auto run = [&] {
        for (int i = 0; i < 5; ++i) {
            graph.feedForwardInto({x}, {y});
        }
    };
    run();
    EXPECT_EQ(rise(&Counts::allocations, run), 0U);
    EXPECT_EQ(rise(&Counts::launches, run), 2 * 5U);  // the copies of x and y
    EXPECT_EQ(rise(&Counts::graphs, run), 5U);
    EXPECT_EQ(rise(&Counts::waits, run), 5U);
}

TEST_F(Simulated, AStepSurvivesRunningOutOfMemoryAtAnyPoint) {
    Graph expected = imageNetwork(gpu);
    Trainer{expected, images(), {.batchSize = 11}}.run(4);
    int failures = 0;
    for (std::size_t room = 0; room < mib; room += room / 4 + 1'000) {
        manager().destroyAllWorkspacesForCurrentThread();
        leaveRoomFor(simulator::usualCapacity);
        Graph graph = imageNetwork(gpu);
        Trainer trainer{graph, images(), {.batchSize = 11}};
        leaveRoomFor(room);
        try {
            trainer.run(4);
        } catch (const OutOfMemoryError&) {
            ++failures;
        }
        leaveRoomFor(simulator::usualCapacity);
        trainer.run(4);
        expectSameParameters(graph, expected, 0);
    }
    EXPECT_GT(failures, 5);
}

}  // namespace
}  // namespace nd::test
