#include <nlohmann/json.hpp>

#include <nd/nd.hpp>

#include "command_line.hpp"
#include "support/device.hpp"

namespace nd {
namespace {

using ::testing::HasSubstr;

class RouteTrain : public test::CommandLine {
protected:
    /// Three steps to an epoch, of which the last has one instance.
    test::Outcome tiny(const std::string& flags, const std::string& before = "") const {
        return run(
            "route train --graph-size 5 --embedding-dim 8 --n-encode-layers 1 "
            "--feed-forward-dim 8 --epoch-size 17 --val-size 9 --threads 1 " +
                flags,
            before);
    }

    static nlohmann::json resultOf(const test::Outcome& outcome) {
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        return nlohmann::json::parse(outcome.out);
    }

    void expectCloseModels(const std::string& a, const std::string& b) const {
        const auto weights = loadAll(folder / a / "model.safetensors");
        for (const auto& [name, expected] : loadAll(folder / b / "model.safetensors")) {
            EXPECT_LT(max(abs(weights.at(name) - expected)).item<double>(), 1e-4)
                << a << ' ' << name;
        }
    }
};

TEST_F(RouteTrain, RoundsToItsPrecisionAndResumesInIt) {
    const auto weightsAfter = [&](const std::string& out, const std::string& flags) {
        EXPECT_EQ(tiny("--batch-size 8 --out " + out + ' ' + flags).status, 0);
        return test::readFile(folder / out / "model.safetensors");
    };
    const std::string narrow = weightsAfter("narrow", "--steps 4 --precision bf16");
    EXPECT_NE(narrow, weightsAfter("wide", "--steps 4"));
    weightsAfter("parts", "--steps 2 --precision bf16");
    EXPECT_EQ(run("route train --resume parts --steps 4 --threads 1").status, 0);
    EXPECT_EQ(test::readFile(folder / "parts" / "model.safetensors"), narrow);
}

TEST_F(RouteTrain, KeepsARunThatResumesAndCanBeTested) {
    const test::Outcome whole =
        tiny("--batch-size 8 --epochs 2 --out whole --memory-report m.html");
    EXPECT_THAT(whole.err,
                ::testing::ContainsRegex("epoch 2/2  3/3 steps .* validation cost [0-9]"));
    EXPECT_THAT(whole.out, HasSubstr("after 6 steps"));
    EXPECT_THAT(test::readFile(folder / "m.html"), HasSubstr("nd.train"));
    EXPECT_EQ(resultOf(tiny("--batch-size 8 --steps 4 --out parts --json")).at("steps"), 4);
    const test::Outcome resumed = run("route train --resume parts --epochs 2 --workers 1 --json");
    EXPECT_EQ(resumed.err, "");
    EXPECT_EQ(test::readFile(folder / "parts/model.safetensors"),
              test::readFile(folder / "whole/model.safetensors"));
    const nlohmann::json result = resultOf(resumed);
    EXPECT_GT(result.at("peak_live_bytes"), 0);
    for (const test::Outcome& tested : {run("route train --resume parts --eval-only --json"),
                                        tiny("--load parts --eval-only --json")}) {
        EXPECT_NEAR(resultOf(tested).at("validation_cost"), result.at("validation_cost"), 1e-6);
    }
    // All tours of three nodes have one length.
    save(folder / "triangle.npy", reshape(array({0.0, 0.0, 0.3, 0.0, 0.0, 0.4}), {1, 3, 2}));
    EXPECT_NEAR(
        resultOf(run("route train --resume parts --eval-only --val-data triangle.npy --json"))
            .at("validation_cost"),
        1.2, 1e-6);
    expectFailure(run("route train --resume parts --val-data triangle.npy"), 1,
                  "val_data_checksum");
    expectFailure(run("route train --resume parts --baseline none"), 2,
                  "--baseline none contradicts the run in parts, which has rollout");
    expectFailure(run("train --resume parts"), 2,
                  "no run of nd train. Try nd route train --resume");
    ASSERT_EQ(train("--steps 1 --out images").status, 0);
    expectFailure(run("route train --resume images"), 2, "no run of nd route train. Try nd train");
}

// fixtures/route-v1 stopped after step 3, in its second epoch, with a rollout baseline.
TEST_F(RouteTrain, ARunOfFormatVersion1StillResumes) {
    std::filesystem::copy(ND_FIXTURES "/route-v1", folder / "old");
    const test::Outcome resumed = run("route train --resume old --steps 4 --json");
    EXPECT_EQ(resumed.err, "");
    EXPECT_EQ(resultOf(resumed).at("steps"), 4);
    const auto last = loadAll(folder / "old/checkpoint-000000000004.safetensors");
    EXPECT_EQ(last.at("state/warm_up.epoch").item<int>(), 2);
    EXPECT_EQ(last.at("optimizer/steps/W_placeholder").item<int>(), 4);
}

TEST_F(RouteTrain, LoadingNamesWhatGotNoWeights) {
    ASSERT_EQ(tiny("--steps 0 --out tsp --seed 1").status, 0);
    const test::Outcome cvrp =
        tiny("--steps 0 --problem cvrp --load tsp/model.safetensors --out cvrp");
    EXPECT_THAT(cvrp.err,
                ::testing::ContainsRegex("has no weights that fit .*init_embed_depot.bias"));
    EXPECT_TRUE(arrayEqual(loadAll(folder / "cvrp/model.safetensors").at("project_out.weight"),
                           loadAll(folder / "tsp/model.safetensors").at("project_out.weight")));
    EXPECT_EQ(resultOf(run("route train --resume cvrp --steps 1 --json")).at("steps"), 1);
    EXPECT_THAT(cvrp.err, ::testing::HasSubstr("the model does not use (1): W_placeholder"));
    expectFailure(run("route train --load tsp --embedding-dim 24 --feed-forward-dim 5"), 1,
                  "fit the model");
    expectFailure(run("route train --load tsp --eval-only --problem cvrp"), 1, "init_embed_depot");
    expectFailure(run("route train --load tsp --eval-only --out other"), 2, "takes no --out");
    expectFailure(tiny("--load tsp --resume tsp"), 2, "--load cannot go with --resume");
}

TEST_F(RouteTrain, LoadingTakesTheModelFromTheWeights) {
    const auto costOf = [&](const std::string& flags) {
        return resultOf(run("route train --graph-size 9 --val-size 8 --json " + flags))
            .at("validation_cost");
    };
    const auto trained = costOf(
        "--problem cvrp --embedding-dim 6 --n-heads 3 --encoder mlp --feed-forward-dim 4 "
        "--decoder-neighbours 2 --batch-size 4 --steps 1 --out near");
    EXPECT_EQ(costOf("--load near --eval-only"), trained);
    EXPECT_EQ(costOf("--load near/model.safetensors --steps 0"), trained);
    EXPECT_NE(costOf("--load near --eval-only --decoder-neighbours 0"), trained);
}

TEST_F(RouteTrain, AWrongCallIsNamed) {
    expectFailure(run("route"), 2, "train");
    expectFailure(tiny("--eval-only"), 2, "needs --resume or --load");
    expectFailure(tiny("--n-heads 3"), 2, "heads");
    expectFailure(tiny("--lr-critic 0.1"), 2, "--lr-critic needs --baseline critic or critic-lstm");
    expectFailure(tiny("--baseline critic --problem cvrp"), 2,
                  "--baseline critic needs --problem tsp");
    expectFailure(tiny("--model pointer"), 2, "needs --model attention");
}

// Adam would blow up the rounding of gradients that are zero, such as a bias's before a norm.
constexpr const char* plainSteps = " --epochs 2 --optimizer sgd --lr 0.01 --json";

TEST_F(RouteTrain, MatchesTheHostOnAGpu) {
    if (test::device() == Device::cpu()) {
        GTEST_SKIP() << "ND_TEST_ON_GPU is not set";
    }
    const auto compareWith = [&](const std::string& baseline) {
        const std::string flags = plainSteps + (" --batch-size 9 --baseline " + baseline);
        resultOf(tiny("--out cpu-" + baseline + flags));
        resultOf(tiny("--device cuda --out gpu-" + baseline + flags));
        expectCloseModels("gpu-" + baseline, "cpu-" + baseline);
    };
    compareWith("rollout");
    compareWith("critic");
}

#ifdef ND_LAUNCHER
TEST_F(RouteTrain, TwoRanksAtHalfTheBatchMatchOne) {
    const std::string flags = plainSteps + std::string{" --bl-warmup-epochs 2 --bl-alpha 0.5"};
    const nlohmann::json one = resultOf(tiny("--batch-size 8 --out one" + flags));
    const nlohmann::json two =
        resultOf(tiny("--batch-size 4 --out two" + flags, "timeout 100 " ND_LAUNCHER " 2"));
    EXPECT_NEAR(two.at("validation_cost"), one.at("validation_cost"), 1e-5);
    expectCloseModels("two", "one");
}
#endif

}  // namespace
}  // namespace nd
