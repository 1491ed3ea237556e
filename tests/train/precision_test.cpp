#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/temp_folder.hpp"

namespace nd::train {
namespace {

TEST(LossScaling, StepsAsWithoutItAndSkipsAnOverflow) {
    const NDArray w = array({1.0F, 2.0F}).setRequiresGrad(true);
    Optimizer optimizer{
        {{"w", w}},
        {.method = Method::Sgd, .learningRate = 1, .momentum = 0, .maxGradientNorm = 5}};
    LossScaler scaler{8, 2};
    const auto stepWith = [&](float first, float second) {
        (sum(w * array({first, second})) * scaler.scale()).backward();
        return scaler.step(optimizer);
    };
    EXPECT_TRUE(stepWith(1, 2));
    EXPECT_VALUES(w, 0, 0);
    EXPECT_FALSE(stepWith(3e38F, 1));
    EXPECT_VALUES(w, 0, 0);
    EXPECT_EQ(scaler.scale(), 4);
    EXPECT_TRUE(stepWith(6, 8));
    EXPECT_TRUE(test::hasValues(w, {-3, -4}, 1e-6));
    EXPECT_EQ(scaler.scale(), 4);
    EXPECT_TRUE(stepWith(0, 0));
    EXPECT_EQ(scaler.scale(), 8);

    const auto diverge = [&] {
        for (int step = 0; step < 30; ++step) {
            stepWith(NAN, 0);
        }
    };
    EXPECT_ERROR(diverge(), Error, "not finite even with the loss scaled");
    EXPECT_ERROR(LossScaler{0}, Error, "must be above 0");
}

TEST(LossScaling, SeesAParameterThatOnlyNowCollectsAGradient) {
    const NDArray first = ones({1}).setRequiresGrad(true);
    NDArray later = ones({1});
    Optimizer optimizer{{{"first", first}, {"later", later}}};
    later.setRequiresGrad(true);
    (first + later * INFINITY).backward();
    EXPECT_FALSE(LossScaler{}.step(optimizer));
    EXPECT_VALUES(later, 1);
}

class NarrowRuns : public ::testing::Test {
protected:
    /// The loss is `weight` times the mean square error of a line.
    NDArray train(const std::string& name, Precision precision, int steps, double weight = 1,
                  bool resume = false) const {
        Generator random{1};
        Graph graph;
        graph.addInput("x").addLayer("dense", Dense{20, 1, random});
        const NDArray x = random.normal({64, 20});
        const auto loss = [weight](ArrayList outputs, ArrayList targets) {
            return weight * mean(square(outputs[0] - targets[0]));
        };
        Trainer trainer{graph,
                        Dataset{x, sum(x, 1, KeepDims::Yes)},
                        {.batchSize = 16,
                         .optimizer = {.method = Method::Sgd, .learningRate = 0.02 / weight},
                         .loss = loss,
                         .threads = 1,
                         .run = RunOptions{folder / name, resume},
                         .precision = precision}};
        trainer.run(steps);
        return graph.parameters().at("dense.weight");
    }

    test::TempFolder folder;
};

TEST_F(NarrowRuns, LearnAndResumeBitForBit) {
    for (const Precision precision : {Precision::BFloat16, Precision::Float16}) {
        const std::string name = toString(precision);
        const NDArray whole = train(name, precision, 200);
        EXPECT_TRUE(test::isNear(whole, ones({20, 1}), 0.01));
        EXPECT_FALSE(arrayEqual(whole, train(name + "-plain", Precision::Float32, 200)));
        train(name + "-parts", precision, 1);
        train(name + "-parts", precision, 9, 1, true);
        EXPECT_TRUE(arrayEqual(train(name + "-parts", precision, 200, 1, true), whole));
        EXPECT_ERROR(train(name, Precision::Float32, 201, 1, true), Error,
                     "its setting precision is \"" + name);
    }
}

TEST_F(NarrowRuns, OfFloat16SkipStepsUntilTheGradientsFit) {
    const NDArray start = train("start", Precision::Float16, 0, 1000);
    EXPECT_TRUE(arrayEqual(train("few", Precision::Float16, 5, 1000), start));
    EXPECT_VALUES(
        loadAll(folder / "few" / "checkpoint-000000000005.safetensors").at("loss_scale/scale"),
        2048);
    EXPECT_TRUE(
        test::isNear(train("few", Precision::Float16, 200, 1000, true), ones({20, 1}), 0.01));
}

TEST_F(NarrowRuns, OfFloat16LearnFromGradientsBelowItsRange) {
    EXPECT_TRUE(test::isNear(train("tiny", Precision::Float16, 200, 1e-8), ones({20, 1}), 0.01));
}

TEST_F(NarrowRuns, RefuseInt8) {
    EXPECT_ERROR(train("bytes", Precision::Int8, 1), Error, "int8 is for inference");
}

}  // namespace
}  // namespace nd::train
