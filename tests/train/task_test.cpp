#include <cmath>
#include <numbers>
#include <set>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/heap_probe.hpp"
#include "support/temp_folder.hpp"

namespace nd::train {
namespace {

using ::testing::ElementsAre;

DataSource noisyLines(int epochSize) {
    return DataSource::generated(epochSize, [](Generator& random, Batch& example) {
        example.push_back(random.normal({2}));
        example.push_back(sum(example[0]) + random.normal({1}, 0, 0.1));
    });
}

NDArray squaredError(ArrayList outputs, ArrayList targets) {
    return mean(square(outputs[0] - targets[0]));
}

class NoisyNet final : public Layer {
public:
    NoisyNet(std::uint64_t seed, double rate, int width = 4) {
        Generator random{seed};
        wide_ = addLayer("wide", Dense{2, width, random});
        drop_ = addLayer("drop", Dropout{rate, random});
        out_ = addLayer("out", Dense{width, 1, random});
    }

private:
    NDArray compute(const LayerCall& call) override {
        return out_(call, drop_(call, tanh(wide_(call, call.input()))));
    }

    Sublayer<> wide_;
    Sublayer<> drop_;
    Sublayer<> out_;
};

/// A task with something in each of its parts. Its target moves at the end of each epoch.
struct Chase {
    explicit Chase(std::uint64_t seed) : net(seed, 0.3), noise(seed) {}

    Task task() {
        const auto loss = [this](ArrayList batch) {
            seen += batch[0].shape()[0];
            const NDArray guess = net.forward(batch[0], true) + offset + noise.normal({});
            return mean(square(guess - batch[1] - target)) *
                   (std::exchange(fails, false) ? NAN : 1);
        };
        const auto endEpoch = [this] {
            target += noise.uniform({});
            return Metrics{{"target", target.item<double>()}};
        };
        return {.model = net,
                .loss = loss,
                .validate = [this] { return Metrics{{"offset", offset.item<double>()}}; },
                .endEpoch = endEpoch,
                .auxiliary = {{"offset", offset}, {"seen", seen}},
                .state = {{"target", target}, {"noise", noise}, {"best", best}},
                .settings = {{"flavour", "mild"}}};
    }

    NoisyNet net;
    Generator noise;
    NDArray offset = zeros({}).setRequiresGrad();
    NDArray seen = zeros({}, DType::Int64);
    NDArray target = zeros({});
    NDArray best = full({}, INFINITY);
    bool fails = false;
};

class Tasks : public ::testing::Test {
protected:
    TrainerOptions in(const std::string& name, bool resume) const {
        return {.batchSize = 2,
                .workers = resume ? 2 : 0,
                .threads = 1,
                .run = RunOptions{.folder = folder / name, .resume = resume},
                .schedule = warmUp(2, cosineDecay(8)),
                .accumulation = 3};
    }

    void expectSameRuns(const std::string& last) const {
        for (const std::string& file : {std::string{"metrics.jsonl"}, last}) {
            const std::string bytes = test::readFile(folder / "whole" / file);
            EXPECT_TRUE(!bytes.empty() && bytes == test::readFile(folder / "parts" / file)) << file;
        }
    }

    test::TempFolder folder;
};

TEST_F(Tasks, AllTheirStateResumesBitForBit) {
    Chase whole{1};
    Trainer{whole.task(), noisyLines(13), in("whole", false)}.run(10);
    for (const int steps : {2, 3, 7, 10}) {
        Chase part{steps == 2 ? 1U : 5U};
        Trainer{part.task(), noisyLines(13), in("parts", steps > 2)}.run(steps);
    }
    expectSameRuns("checkpoint-000000000010.safetensors");
    EXPECT_VALUES(whole.seen, 3 * 13 + 6);
    EXPECT_NE(whole.offset.item<double>(), 0);
    EXPECT_THAT(test::readFile(folder / "whole/metrics.jsonl"),
                ::testing::ContainsRegex(R"("target":[0-9.]+,"validation_offset")"));
    EXPECT_EQ(loadAll(folder / "whole/model.safetensors").size(), whole.net.parameters().size());
    const SavedModel saved = readCheckpoint(folder / "whole");
    EXPECT_EQ(saved.steps, 10);
    EXPECT_TRUE(arrayEqual(saved.parameters.at("out.bias"), whole.net.parameters().at("out.bias")));
    EXPECT_EQ(readCheckpoint(folder / "whole/checkpoint-000000000009.safetensors").steps, 9);
}

TEST_F(Tasks, AFailedStepOrEndOfEpochIsMadeAgainAsItWouldHaveBeen) {
    Chase whole{1};
    Trainer{whole.task(), noisyLines(13), in("whole", false)}.run(7);
    {
        Chase part{1};
        TrainerOptions options = in("parts", false);
        options.onEpoch = [](Trainer& /*trainer*/, const Progress& /*progress*/) {
            throw Error{"no room"};
        };
        Trainer trainer{part.task(), noisyLines(13), options};
        part.fails = true;
        EXPECT_ERROR(trainer.step(), Error, "the loss at step 1 is");
        EXPECT_ERROR(trainer.run(7), Error, "no room");
    }
    Chase part{5};
    Trainer{part.task(), noisyLines(13), in("parts", true)}.run(7);
    expectSameRuns("checkpoint-000000000007.safetensors");
}

TEST_F(Tasks, APlainLayerWithDropoutTrainsAndResumesUnderItsOwnNames) {
    const auto train = [&](const char* name, bool resume, int steps) {
        NoisyNet net{resume ? 5U : 1U, 0.3};
        TrainerOptions options = in(name, resume);
        options.loss = squaredError;
        options.validation = noisyLines(5);
        Trainer{net, noisyLines(13), options}.run(steps);
    };
    train("whole", false, 7);
    train("parts", false, 4);
    train("parts", true, 7);
    expectSameRuns("model.safetensors");
    NoisyNet net{1, 0.3};
    const NDArray first = net.parameters().at("wide.weight").dup();
    EXPECT_EQ(loadCheckpoint(folder / "whole", net), 7);
    EXPECT_FALSE(arrayEqual(net.parameters().at("wide.weight"), first));
}

TEST_F(Tasks, WhatCannotWorkIsNamed) {
    Chase chase{1};
    const auto startWith = [&](const auto& spoil, bool resume = false) {
        Task task = chase.task();
        TrainerOptions options = in("run", resume);
        spoil(task, options);
        Trainer{task, noisyLines(4), options};
    };
    using Spoil = std::function<void(Task&, TrainerOptions&)>;
    using Options = TrainerOptions;
    const std::vector<std::pair<Spoil, const char*>> atStart{
        {[](Task& t, Options&) { t.loss = {}; }, "no function for its loss"},
        {[](Task& t, Options&) { t.state = ones({}); }, "has no name"},
        {[](Task& t, Options&) { t.auxiliary = t.model; }, R"(both have a "out.bias")"},
        {[](Task& t, Options&) { t.settings["lr"] = 1.0; }, R"(setting "lr" has the name)"},
        {[](Task&, Options& o) { o.loss = squaredError; }, "are for a graph or a layer"},
        {[](Task&, Options& o) { o.accumulation = 0; }, "the accumulation is 0"},
        {[](Task&, Options& o) { o.accumulation = INT64_MAX; }, "fewer than 2^31 examples"}};
    for (const auto& row : atStart) {
        EXPECT_ERROR(startWith(row.first), Error, row.second);
    }
    startWith(Spoil{[](Task&, Options&) {}});
    const std::vector<std::pair<Spoil, const char*>> atResume{
        {[](Task& t, Options&) { t.settings["flavour"] = "hot"; }, R"(flavour is "mild")"},
        {[](Task& t, Options&) { t.settings.clear(); }, R"("flavour", which this task lacks)"},
        {[](Task& t, Options&) { t.state = {}; }, "is of another network"},
        {[](Task&, Options& o) { o.accumulation = 1; }, "accumulation is 3, and not 1"}};
    for (const auto& row : atResume) {
        EXPECT_ERROR(startWith(row.first, true), Error, row.second);
    }
    const WorkspaceScope scope{"brief"};
    chase.target = zeros({});
    EXPECT_ERROR((Trainer{chase.task(), noisyLines(4)}), Error, "Make it outside all workspaces");
}

TEST(Accumulation, EqualsTheLargeBatchInTheMemoryOfTheSmallOne) {
    const auto train = [](NoisyNet& net, int batchSize, int accumulation) {
        Trainer::workspace().trim();
        Trainer trainer{net,
                        noisyLines(64 + 21),
                        {.batchSize = batchSize,
                         .optimizer = {.method = Method::Sgd, .learningRate = 0.01},
                         .loss = squaredError,
                         .threads = 1,
                         .accumulation = accumulation}};
        const NDArray losses = zeros({4});
        for (int step = 0; step < 4; ++step) {
            losses[step].assign(trainer.step());
        }
        return std::pair{losses, Trainer::workspace().stats().peakLiveBytes};
    };
    NoisyNet large{1, 0, 256};
    NoisyNet inParts{1, 0, 256};
    NoisyNet small{1, 0, 256};
    const auto [expected, largeBytes] = train(large, 64, 1);
    const auto [losses, bytes] = train(inParts, 16, 4);
    EXPECT_TRUE(test::isNear(losses, expected));
    for (const auto& [name, parameter] : large.parameters()) {
        EXPECT_TRUE(test::isNear(inParts.parameters().at(name), parameter)) << name;
    }
    EXPECT_LT(bytes, largeBytes / 3);
    EXPECT_LT(bytes, train(small, 16, 1).second + 4096);
}

TEST(Accumulation, ASteadyStepMakesNoHeapCall) {
    NoisyNet net{1, 0.3};
    Trainer trainer{net,
                    Dataset{ones({24, 2}), ones({24, 1})},
                    {.batchSize = 4, .loss = squaredError, .threads = 1, .accumulation = 3}};
    trainer.run(6);
    const test::HeapCounter heap;
    for (int step = 0; step < 4; ++step) {
        trainer.step();
    }
    EXPECT_EQ(heap.calls(), 0U);
}

TEST(GeneratedData, AnExampleDependsOnTheSeedTheEpochAndItsNumberAlone) {
    const auto seenWith = [](int batchSize, std::uint64_t seed) {
        const NDArray weight = ones({}).setRequiresGrad();
        std::vector<float> seen;
        const auto loss = [&](ArrayList batch) {
            std::ranges::copy(batch[1].toVector<float>(), std::back_inserter(seen));
            return square(weight);
        };
        Trainer trainer{Task{{{"weight", weight}}, loss},
                        noisyLines(7),
                        {.batchSize = batchSize, .seed = seed, .sampling = Sampling::InOrder}};
        trainer.run(2 * trainer.stepsPerEpoch());
        return seen;
    };
    const std::vector<float> seen = seenWith(7, 0);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 14U);
    EXPECT_EQ(seenWith(3, 0), seen);
    EXPECT_NE(seenWith(7, 1), seen);
}

TEST(GeneratedData, ValidatesOnTheSameExamplesAndRefusesUnevenOnes) {
    NoisyNet net{1, 0};
    const auto validateWith = [&](int batchSize, const DataSource& data) {
        Trainer trainer{
            net, data, {.batchSize = batchSize, .loss = squaredError, .validation = data}};
        return trainer.validate().at("loss");
    };
    EXPECT_NEAR(validateWith(2, noisyLines(7)), validateWith(7, noisyLines(7)), 1e-5);
    int length = 0;
    const auto growing = [&](Generator& /*random*/, Batch& one) {
        one.push_back(ones({++length}));
    };
    EXPECT_ERROR(validateWith(2, DataSource::generated(2, growing)), Error,
                 "(1,) in one generated example, and float32 of (2,) in another");
}

TEST(Schedules, GiveTheFactorsOfTheirFormulas) {
    const Schedule schedule = warmUp(4, cosineDecay(6, 0.2));
    const NDArray factors = zeros({12}, DType::Float64);
    for (int step = 0; step < 12; ++step) {
        factors[step].assign(schedule(step));
    }
    const double sixth = 0.4 * std::numbers::sqrt3 / 2;
    EXPECT_TRUE(test::hasValues(
        factors, {0.25, 0.5, 0.75, 1, 1, 0.6 + sixth, 0.8, 0.6, 0.4, 0.6 - sixth, 0.2, 0.2},
        1e-12));
    EXPECT_EQ(warmUp(0)(0), 1);
    EXPECT_ERROR(warmUp(-1), Error, "0 or more, but is -1");
    EXPECT_ERROR(cosineDecay(0), Error, "it needs a step");
    EXPECT_ERROR(cosineDecay(5, NAN), Error, "in [0, 1]");
}

TEST(Schedules, MultiplyTheDecayInEachStep) {
    const NDArray weight = zeros({}, DType::Float64).setRequiresGrad();
    Trainer trainer{Task{{{"weight", weight}}, [&](ArrayList /*batch*/) { return -weight; }},
                    noisyLines(2),
                    {.batchSize = 1,
                     .optimizer = {.method = Method::Sgd, .learningRate = 1, .momentum = 0},
                     .learningRateDecay = 0.5,
                     .schedule = [](std::int64_t step) { return step < 3 ? 1 + step : -1; }}};
    std::vector<double> places;
    while (trainer.steps() < 3) {
        trainer.step();
        places.push_back(weight.item<double>());
    }
    EXPECT_THAT(places, ElementsAre(1, 3, 4.5));
    EXPECT_ERROR(trainer.step(), Error, "gives -1 for step 3");
}

TEST(Optimizer, AGroupWithALimitIsClippedByItself) {
    const NDArray a = zeros({2}).setRequiresGrad();
    const NDArray b = zeros({2}).setRequiresGrad();
    const NDArray c = zeros({}).setRequiresGrad();
    const NDArray d = zeros({}).setRequiresGrad();
    Optimizer sgd{{{"a", a}, {"b", b}, {"c", c}, {"d", d}},
                  {.method = Method::Sgd,
                   .learningRate = 1,
                   .maxGradientNorm = 1,
                   .groups = {{.pattern = "a", .maxGradientNorm = 10},
                              {.pattern = "b", .maxGradientNorm = 10},
                              {.pattern = "c", .learningRate = 2}}}};
    (sum(a * array({30.0f, 40.0f})) + sum(b * array({3.0f, 4.0f})) + 6 * c + 8 * d).backward();
    EXPECT_NEAR(sgd.gradientNorm(), std::sqrt(2500 + 25 + 100), 1e-4);
    sgd.step();
    EXPECT_TRUE(
        test::hasValues(concatenate({a, b, stack({c, d})}), {-6, -8, -3, -4, -1.2, -0.8}, 1e-5));
    EXPECT_ERROR((Optimizer{{{"a", a}}, {.groups = {{.pattern = "a", .maxGradientNorm = 0}}}}),
                 Error, "must be above 0");
}

}  // namespace
}  // namespace nd::train
