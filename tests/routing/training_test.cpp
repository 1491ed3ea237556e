#include <nd/nd.hpp>
#include <nd/routing/training.hpp>

#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace nd::routing {
namespace {

class RoutingRuns : public ::testing::Test {
protected:
    Model newModel(std::uint64_t seed) const {
        Generator random{seed};
        return {options, random};
    }

    train::TrainerOptions in(const std::string& name, bool resume) const {
        return {.batchSize = 8,
                .optimizer = {.learningRate = 0.02, .maxGradientNorm = 1},
                .threads = 1,
                .run = train::RunOptions{.folder = folder / name, .resume = resume}};
    }

    /// A resumed model starts from other weights, which must not matter.
    Model trainIn(const std::string& name, bool resume, int steps) const {
        Model model = newModel(resume ? 2 : 1);
        makeTrainer(model, training, in(name, resume)).run(steps);
        return model;
    }

    ModelOptions options{.width = 8, .heads = 2, .layers = 1, .feedForwardWidth = 8};
    TrainingOptions training{.size = 6, .epochSize = 17, .validationSize = 16};
    test::TempFolder folder;
};

TEST_F(RoutingRuns, ResumeBitForBitWithEachKindOfState) {
    using enum BaselineKind;
    for (const BaselineKind kind : {Exponential, Critic, Rollout}) {
        const std::string whole = std::to_string(static_cast<int>(kind));
        const std::string parts = whole + "-in-parts";
        options.problem = kind == Exponential ? Problem::Cvrp : Problem::Tsp;
        training.baseline = {.kind = kind, .significance = 0.5, .warmUpEpochs = 2};
        trainIn(whole, false, 8);
        for (const int steps : {2, 4, 8}) {
            trainIn(parts, steps > 2, steps);
        }
        for (const char* const file : {"checkpoint-000000000008.safetensors", "metrics.jsonl"}) {
            const std::string bytes = test::readFile(folder / whole / file);
            EXPECT_TRUE(!bytes.empty() && bytes == test::readFile(folder / parts / file))
                << parts << file;
        }
    }
    const auto last = loadAll(folder / "5/checkpoint-000000000008.safetensors");
    EXPECT_GT(last.at("state/rollout.replacements").item<int>(), 0);
}

TEST_F(RoutingRuns, LeaveThePolicyAloneUnderItsOwnNames) {
    options.tanhClipping = 5;
    training.baseline.kind = BaselineKind::Critic;
    const Model trained = trainIn("run", false, 2);
    for (const char* const path :
         {"run", "run/model.safetensors", "run/checkpoint-000000000002.safetensors"}) {
        const auto weights = readWeights(folder / path);
        EXPECT_EQ(weights.size(), trained.parameters().size());
        for (const auto& [name, expected] : trained.parameters()) {
            EXPECT_TRUE(arrayEqual(weights.at(name), expected)) << path << name;
        }
        EXPECT_EQ(loadModel(folder / path).options().tanhClipping, 5);
    }
    saveAll(folder / "other.safetensors", {{"weight", ones({2})}});
    EXPECT_ERROR(loadModel(folder / "other.safetensors"), Error,
                 "other.safetensors holds no routing");
    EXPECT_ERROR(loadModel(folder.path()), Error, "has no checkpoint");
}

TEST_F(RoutingRuns, ACriticLearnsAtARateOfItsOwn) {
    training.baseline.kind = BaselineKind::Critic;
    training.criticLearningRate = 0.003;
    trainIn("run", false, 1);
    const auto before = loadAll(folder / "run/checkpoint-000000000000.safetensors");
    const auto after = loadAll(folder / "run/checkpoint-000000000001.safetensors");
    // Adam's first step moves each weight by the rate.
    const auto moveOf = [&](const char* name) {
        return max(abs(after.at(name) - before.at(name))).item<double>();
    };
    EXPECT_NEAR(moveOf("auxiliary/critic.value.bias"), 0.003, 1e-5);
    EXPECT_NEAR(moveOf("parameters/init_embed.weight"), 0.02, 1e-5);
}

TEST_F(RoutingRuns, SteadyTspStepsTakeNoMemoryFromTheSystem) {
    training.epochSize = 1000;
    training.baseline.warmUpEpochs = 0;
    train::Trainer trainer = makeTrainer(newModel(1), training, {.batchSize = 8, .threads = 1});
    const auto allocations = [] {
        std::uint64_t count = 0;
        for (const Workspace* workspace :
             getWorkspaceManager().getAllWorkspacesForCurrentThread()) {
            count += workspace->stats().systemAllocations;
        }
        return count;
    };
    trainer.run(4);
    const std::uint64_t before = allocations();
    trainer.run(8);
    EXPECT_GT(before, 0U);
    EXPECT_EQ(allocations(), before);
}

TEST_F(RoutingRuns, ToursGetShorter) {
    training = {.size = 8, .epochSize = 320, .validationSize = 100};
    train::Trainer trainer = makeTrainer(
        newModel(1), training,
        {.batchSize = 32, .optimizer = {.learningRate = 0.01, .maxGradientNorm = 1}, .threads = 1});
    const double before = trainer.validate().at("cost");
    trainer.run(160);  // after which 14 seeds gave 0.75 to 0.86
    EXPECT_LT(trainer.validate().at("cost"), 0.9 * before);
}

TEST_F(RoutingRuns, WhatCannotWorkIsRefusedBeforeTheFirstStep) {
    Generator random{1};
    const auto startWith = [&](const TrainingOptions& odd) {
        return makeTrainer(newModel(1), odd);
    };
    EXPECT_ERROR(startWith({.size = 1}), Error, "of size 2 or more");
    EXPECT_ERROR(startWith({.validationSize = 1}), Error, "the rollout's t-test needs");
    EXPECT_ERROR(startWith({.validation = randomInstances(Problem::Cvrp, 2, 5, random)}), Error,
                 "are of CVRP, but the model is for TSP");
    EXPECT_ERROR(startWith({.validation = Instances{zeros({0, 5, 2})}}), Error, "at least one");

    training.validation = randomInstances(Problem::Tsp, 2, 5, random);
    trainIn("run", false, 0);
    training.validation = randomInstances(Problem::Tsp, 2, 5, random);
    training.baseline.kind = BaselineKind::None;
    EXPECT_THAT(
        test::messageOf([&] { trainIn("run", true, 1); }),
        ::testing::ContainsRegex(R"(baseline is "rollout", and not "none".*val_data_checksum)"));
}

TEST(RoutingSettings, AreReadBackOrNamed) {
    const train::Settings settings = settingsOf(
        {.encoder = Encoder::Gcn, .width = 16, .recomputeEncoder = true},
        {.baseline = {.kind = BaselineKind::CriticLstm, .decay = 0.5, .warmUpEpochs = 3}});
    ModelOptions model;
    TrainingOptions training;
    applySettings(settings, model, training);
    EXPECT_EQ(model.encoder, Encoder::Gcn);
    EXPECT_EQ(training.baseline.warmUpEpochs, 3);
    EXPECT_EQ(settingsOf(model, training), settings);
    EXPECT_ERROR(applySettings({{"encoder", "gin"}}, model, training), Error,
                 "one of gat, gcn, mlp");
    EXPECT_ERROR(applySettings({{"n_heads", 1.5}}, model, training), Error, "a whole number");
    EXPECT_ERROR(applySettings({{"exp_beta", "x"}}, model, training), Error, "must be a number");
    EXPECT_ERROR(applySettings({{"checkpoint_encoder", 1.0}}, model, training), Error,
                 "true or false");
}

}  // namespace
}  // namespace nd::routing
