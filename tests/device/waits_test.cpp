// When the host waits for the GPU, and that a check which it skips could not have failed.

#include <nd/routing.hpp>
#include <nd/train.hpp>

#include "device/device_test.hpp"

namespace nd::test {
namespace {

using simulator::Counts;

TEST_F(Simulated, PositionsThatAnOpHasFoundNeedNoCheck) {
    const NDArray x = noise({4, 9}).to(gpu);
    NDArray picked;
    EXPECT_EQ(rise(&Counts::waits,
                   [&] {
                       const NDArray best = argmax(x, 1, KeepDims::Yes);
                       const NDArray all = concatenate({best, argsort(x), zerosLike(best)}, 1);
                       picked = gather(x, gather(all, slice(argsort(all), {0, 3}, 1), 1).dup(), 1);
                       crossEntropy(x, ravel(best));
                   }),
              0U);
    EXPECT_EQ(picked.shape(), (Shape{4, 3}));
}

TEST(KnownIndices, AreCheckedAgainAfterAnyWrite) {
    const NDArray x = noise({5}).to(gpu);
    const std::vector<std::function<void(NDArray&)>> writes{
        [](NDArray& i) { i += 7; },
        [](NDArray& i) { i[1].assign(7); },
        [](NDArray& i) { i[1].assign(full({}, 7, gpu)); },
        [](NDArray& i) { i[Slice{0, 2}].assign(array({7, 0})); },
        [](NDArray& i) { i.data<std::int64_t>()[2] = 7; },
        [](NDArray& i) {
            i += 7;
            i[0].assign(0);
        }};
    for (const auto& write : writes) {
        const auto pick = [&](ArrayList /*given*/) {
            NDArray positions = argsort(x);
            take(x, positions);
            write(positions);
            return std::vector{take(x, positions)};
        };
        EXPECT_ERROR(pick({}), Error, "is out of range");
        EXPECT_ERROR((Replay{gpu, pick}()), Error, "is out of range");
    }
}

TEST(KnownIndices, AreNotTakenFromAPointerThatWasKept) {
    const NDArray x = noise({5}).to(gpu);
    const NDArray positions = zeros({2}, DType::Int64, gpu);
    auto* const kept = positions.data<std::int64_t>();
    kept[0] = 99;
    EXPECT_ERROR(take(x, positions), Error, "index 99 is out of range");
    kept[0] = 3;  // which does not reach the GPU
    EXPECT_ERROR(take(x, positions), Error, "index 99 is out of range");
}

TEST_F(Simulated, AFewIntegersOfManyAreCheckedOnTheGpu) {
    const NDArray x = noise({5}).to(gpu);
    const auto waitsFor = [&](std::int64_t length) {
        const NDArray picked = take(zeros({length}, DType::Int64).to(gpu), array({0, 1}));
        return rise(&Counts::waits, [&] { take(x, picked); });
    };
    EXPECT_EQ(waitsFor(100), 0U);
    EXPECT_EQ(waitsFor(100'000), 1U);  // the host would have had to go through them all
}

TEST_F(Simulated, ALoaderOfSlicesLeavesTheStepItsGraphs) {
    Generator random{1};
    Graph graph = train::mlp(12, 3, random);
    const NDArray features = noise({512, 12}).to(gpu);
    const NDArray labels = random.integers({512}, 0, 3, DType::Int64, gpu);
    std::int64_t first = 0;
    const auto load = [&](const NDArray& /*examples*/, Generator& /*random*/, train::Batch& batch) {
        const Slice rows{first, first + 8};
        first += 8;
        batch = {features[rows].dup(), labels[rows].dup()};
    };
    train::Trainer trainer{graph.moveTo(gpu), train::DataSource{512, load}, {.batchSize = 8}};
    trainer.run(12);
    EXPECT_EQ(rise(&Counts::graphs, [&] { trainer.step(); }), 3U);
}

TEST(KnownIndices, AreCheckedForAShorterAxis) {
    const NDArray x = array({1.0F, 9.0F, 3.0F, 4.0F}).to(gpu);
    EXPECT_VALUES(take(x[Slice{0, 2}], argmax(x)), 9);
    EXPECT_ERROR(take(x[Slice{0, 3}], argsort(x)), Error, "index 3 is out of range");
    EXPECT_ERROR(take(x, concatenate({argsort(x), argsort(x) + 1})), Error, "index 4 is out");
}

TEST_F(Simulated, AClippedStepOnExamplesOnTheGpuWaitsForTheLossAlone) {
    for (const bool clips : {false, true}) {
        Generator random{1};
        Graph graph = train::mlp(12, 3, random);
        train::TrainerOptions options{.batchSize = 8};
        options.optimizer.maxGradientNorm = clips ? std::optional{0.1} : std::nullopt;
        train::Trainer trainer{
            graph.moveTo(gpu),
            train::Dataset{noise({64, 12}).to(gpu), random.integers({64}, 0, 3, DType::Int64, gpu)},
            options};
        trainer.run(4);
        EXPECT_EQ(rise(&Counts::waits, [&] { trainer.step(); }), 1U);
    }
}

TEST_F(Simulated, DecodingWaitsNoMoreForALongerTour) {
    Generator random{1};
    routing::Model model{{.width = 8, .heads = 2}, random};
    model.moveTo(gpu);
    const auto waitsFor = [&](std::int64_t nodes, routing::Decoding decoding) {
        const auto instances = routing::randomInstances(routing::Problem::Tsp, 2, nodes, random);
        const auto solve = [&] { model.solve(instances, {.decoding = decoding}); };
        solve();
        solve();
        return rise(&Counts::waits, solve);
    };
    for (const auto decoding : {routing::Decoding::Greedy, routing::Decoding::Sample}) {
        EXPECT_EQ(waitsFor(9, decoding), waitsFor(4, decoding));
    }
}

}  // namespace
}  // namespace nd::test
