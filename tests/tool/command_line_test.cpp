#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "command_line.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/onnx_model.hpp"

namespace nd {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using test::CommandLine;
using test::Outcome;

TEST_F(CommandLine, PrintsResultsToStandardOutputAndPlainProgressToStandardError) {
    const Outcome outcome = train("--model mlp --epochs 5");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, HasSubstr("test accuracy 1.0000 after 20 steps"));
    EXPECT_THAT(outcome.out,
                ::testing::ContainsRegex("workspace +capacity +peak live(.|\n)*\nnd.train "));
    EXPECT_THAT(outcome.err, HasSubstr("epoch 5/5  4/4 steps  loss "));
    EXPECT_THAT(outcome.err, Not(HasSubstr("\r")));
}

TEST_F(CommandLine, TrainsTheConvolutionalNetworkOnImagesThatAreLargeEnough) {
    expectFailure(train("--model cnn"), 1, "at least 4 by 4, but is (2, 2)");
    const test::IdxFolder larger{8};
    const Outcome outcome =
        run("train --model cnn --epochs 30 --lr-decay 1 --json --data " + larger.path().string());
    EXPECT_EQ(nlohmann::json::parse(outcome.out).at("test_accuracy"), 1.0) << outcome.err;
}

class RunCommand : public CommandLine {
protected:
    void SetUp() override {
        test::OnnxModel m;
        m.node("Sub", {m.input("a", {"n"}), m.input("b", {"n"})});
        test::writeFile(folder / "m.onnx", m.output("v0").proto.SerializeAsString());
        save(folder / "a.npy", array({5.0f, 7.0f}));
        save(folder / "b.npy", array({1.0f, 2.0f}));
        save(folder / "long.npy", ones({3}));
    }
};

TEST_F(RunCommand, WritesTheOutputsByNameInEitherMode) {
    for (const std::string mode : {"", " --realtime"}) {
        const Outcome outcome =
            run("run --input b=b.npy m.onnx --input a=a.npy --output y.npz --repeat 5 "
                "--memory-report r.html --json" +
                mode);
        const auto result = nlohmann::json::parse(outcome.out);
        EXPECT_GT(result.at("run_us").get<double>(), 0);
        EXPECT_EQ(result.at("workspace_bytes"), 64);
        EXPECT_EQ(result.at("peak_live_bytes"), 64);
        EXPECT_THAT(loadAll(folder / "y.npz").at("v0").toVector<float>(),
                    ::testing::ElementsAre(4, 5));
        EXPECT_THAT(test::readFile(folder / "r.html"), HasSubstr("Sub"));
        std::filesystem::remove(folder / "y.npz");
    }
    EXPECT_THAT(run("run m.onnx --input a=a.npy --input b=b.npy").out,
                HasSubstr("v0: float32 (2,)\n"));
}

TEST_F(RunCommand, RoundsTheWeightsToItsPrecision) {
    test::OnnxModel m;
    m.node("MatMul", {m.input("x", {16}), m.constant(full({16, 2}, 1 + 0x1p-10F))});
    test::writeFile(folder / "m.onnx", m.output("v1").proto.SerializeAsString());
    save(folder / "x.npy", ones({16}));
    for (const auto& [precision, sum] : {std::pair{"f32", 16 + 0x1p-6F}, {"bf16", 16.0F}}) {
        EXPECT_EQ(
            run(std::string{"run m.onnx --input x=x.npy --output y.npz --precision "} + precision)
                .err,
            "");
        EXPECT_THAT(loadAll(folder / "y.npz").at("v1").toVector<float>(),
                    ::testing::ElementsAre(sum, sum));
    }
    expectFailure(run("run m.onnx --precision int4"), 2, "--precision");
}

TEST_F(RunCommand, ANameAndAFileMayEachHoldAnEqualsSign) {
    test::OnnxModel m;
    m.node("Sub", {m.input("x=1", {2}), m.input("x", {2})});
    test::writeFile(folder / "m.onnx", m.output("v0").proto.SerializeAsString());
    std::filesystem::rename(folder / "b.npy", folder / "lr=2.npy");
    EXPECT_EQ(run("run m.onnx --input x=1=a.npy --input x=lr=2.npy --output y.npz").err, "");
    EXPECT_THAT(loadAll(folder / "y.npz").at("v0").toVector<float>(), ::testing::ElementsAre(4, 5));
}

TEST_F(RunCommand, PrintsEscapesInAModelsNamesAsText) {
    test::OnnxModel m;
    m.node("Neg", {m.input("a", {2})});
    m.proto.mutable_graph()->mutable_node(0)->set_output(0, "\x1b]0;y\a");
    test::writeFile(folder / "m.onnx", m.output("\x1b]0;y\a").proto.SerializeAsString());
    EXPECT_THAT(run("run m.onnx --input a=a.npy").out, HasSubstr(R"(\x1b]0;y\x07: float32)"));
}

TEST_F(RunCommand, TakesInputsFromAnArchiveOrMakesThemFromShapes) {
    saveAll(folder / "both.npz", {{"a", array({5.0f, 7.0f})}, {"b", array({1.0f, 2.0f})}});
    EXPECT_EQ(run("run m.onnx --input both.npz --output y.npz").err, "");
    EXPECT_THAT(loadAll(folder / "y.npz").at("v0").toVector<float>(), ::testing::ElementsAre(4, 5));
    EXPECT_EQ(run("run m.onnx --shape a=900 --shape b=900 --output y.npz").err, "");
    EXPECT_NEAR(var(loadAll(folder / "y.npz").at("v0")).item<double>(), 2, 0.5);
    expectFailure(run("run m.onnx --input both.npz --shape a=2"), 2, "is given twice");
    expectFailure(run("run m.onnx --shape a=2x"), 2, "is not a shape");
    expectFailure(run("run m.onnx --shape c=2"), 1, R"(no input "c")");
}

TEST_F(RunCommand, ProfilesEachStep) {
    const std::string call = "run m.onnx --input a=a.npy --shape b=2 --repeat 3 --profile";
    EXPECT_THAT(run(call).out, ::testing::ContainsRegex("Sub +\\(2,\\) +v0.*Sub +1 100.0%"));
    const auto steps = nlohmann::json::parse(run(call + " --json").out).at("steps");
    ASSERT_EQ(steps.size(), 1);
    EXPECT_EQ(steps[0].at("op"), "Sub");
    EXPECT_GT(steps[0].at("us").get<double>(), 0);
    expectFailure(run(call + " --realtime"), 2, "cannot go with --realtime");
}

TEST_F(RunCommand, InfoListsAModelsPortsAndWhatItLacks) {
    EXPECT_THAT(run("info m.onnx").out, HasSubstr("input        b: float32 (n)\n"));
    test::OnnxModel m;
    m.output(m.node("StringSplit", {m.input("x\xff", {3, "n", ""}, DType::Int64)}));
    test::writeFile(folder / "m.onnx", m.proto.SerializeAsString());
    EXPECT_THAT(run("info m.onnx").out, HasSubstr("unsupported  operator StringSplit\n"));
    const auto info = nlohmann::json::parse(run("info m.onnx --json").out);
    EXPECT_EQ(info.at("inputs").at(0).at("shape").dump(), R"([3,"n",null])");
    EXPECT_EQ(info.at("operators").at("StringSplit"), 1);
    expectFailure(run("info a.npy"), 1, "it is no ONNX model");
}

TEST_F(RunCommand, NamesWhatIsWrong) {
    expectFailure(run("run"), 2, "model");
    expectFailure(run("run m.onnx --input a.npy"), 2, "is not NAME=FILE.npy");
    expectFailure(run("run m.onnx --input a=a.npy --input a=b.npy"), 2, "is given twice");
    expectFailure(run("run m.onnx --output y.npy"), 2, "must be .npz or .safetensors");
    expectFailure(run("run a.npy"), 1, "a.npy: it is no ONNX model");
    expectFailure(run("run m.onnx --input a=a.npy"), 1, "--input b=FILE.npy is missing");
    expectFailure(run("run m.onnx --input c=a.npy"), 1, R"(no input "c". It has "a", "b")");
    expectFailure(run("run m.onnx --input a=a.npy --input b=long.npy"), 1,
                  "the dimension \"n\" is 2");
}

TEST_F(RunCommand, RunsAndTrainsOnAGpu) {
    if (test::device() == Device::cpu()) {
        GTEST_SKIP() << "ND_TEST_ON_GPU is not set";
    }
    const std::string call = "run m.onnx --device cuda --input a=a.npy --input b=b.npy --repeat 5 ";
    EXPECT_EQ(run(call + "--output y.npz --memory-report r.html").err, "");
    EXPECT_THAT(loadAll(folder / "y.npz").at("v0").toVector<float>(), ::testing::ElementsAre(4, 5));
    EXPECT_THAT(test::readFile(folder / "r.html"), HasSubstr("Sub"));
    EXPECT_NE(run(call + "--realtime").status, 0);

    const Outcome outcome = train("--device cuda --steps 50 --batch-size 32 --out run --json");
    EXPECT_EQ(nlohmann::json::parse(outcome.out).at("test_accuracy"), 1.0) << outcome.err;
    EXPECT_THAT(run("train --resume run --eval-only").out, HasSubstr("test accuracy 1.0000"));
}

#ifdef ND_LAUNCHER
TEST_F(CommandLine, TrainsWithRanksOnGpus) {
    if (test::device() == Device::cpu()) {
        GTEST_SKIP() << "ND_TEST_ON_GPU is not set";
    }
    const Outcome two =
        run("train --data . --threads 1 --device cuda --steps 50 --batch-size 16 --json",
            ND_LAUNCHER " 2");
    EXPECT_EQ(nlohmann::json::parse(two.out).at("test_accuracy"), 1.0) << two.err;
}
#endif

TEST_F(CommandLine, JsonIsOneObjectAndNoProgress) {
    const Outcome outcome = train("--steps 50 --batch-size 32 --json");
    EXPECT_EQ(outcome.err, "");
    const auto result = nlohmann::json::parse(outcome.out);
    EXPECT_EQ(result.at("steps"), 50);
    EXPECT_EQ(result.at("test_accuracy"), 1.0);
    EXPECT_TRUE(result.at("step_us").is_number());
    EXPECT_GE(result.at("workspace_bytes").get<double>(),
              result.at("peak_live_bytes").get<double>());
    EXPECT_EQ(nlohmann::json::parse(train("--steps 50 --epochs 2 --json").out).at("steps"), 8);
}

TEST_F(CommandLine, TheSavedModelLoadsAndDependsOnTheSeedAlone) {
    for (const char* const flags : {"--out a/b --seed 7", "--out c --seed 7", "--out d --seed 8"}) {
        ASSERT_EQ(train(flags).status, 0);
    }
    const auto bytes = [&](const std::string& name) {
        return test::readFile(folder / (name + "/model.safetensors"));
    };
    EXPECT_TRUE(bytes("a/b") == bytes("c"));
    EXPECT_TRUE(bytes("c") != bytes("d"));

    Generator random{0};
    Graph graph = train::mlp(4, 4, random);
    graph.loadParameters(loadAll(folder / "c/model.safetensors"));
    EXPECT_EQ(train::accuracy(graph, train::loadDataSplits(folder.path()).test), 1.0);

    expectFailure(train("--out c --seed 8"), 1, "exists already");
    EXPECT_TRUE(bytes("a/b") == bytes("c"));
}

TEST_F(CommandLine, TheSavedModelScoresOnTheStoredPixelsAsReported) {
    // Brightness alone tells the classes apart, so the scale of the input decides.
    const NDArray x = astype(reshape(arange(256), {-1, 1}), DType::UInt8);
    const NDArray y = astype(arange(256) >= 128, DType::Int64);
    saveAll(folder / "d.npz", {{"x_train", x}, {"y_train", y}, {"x_test", x}, {"y_test", y}});
    const Outcome outcome =
        run("train --data d.npz --threads 1 --epochs 4 --batch-size 16 --lr 0.01 --out run --json");
    const double reported = nlohmann::json::parse(outcome.out).at("test_accuracy");
    EXPECT_GT(reported, 0.8);

    Generator random{0};
    Graph graph = train::mlp(1, 2, random);
    graph.loadParameters(loadAll(folder / "run/model.safetensors"));
    EXPECT_EQ(mean(argmax(graph.feedForward(x), 1) == y).item<double>(), reported);

    const auto expectSameAsOnnx = [&] {
        EXPECT_TRUE(test::isNear(onnx::load(folder / "run/model.onnx").feedForward(x),
                                 graph.feedForward(x)));
    };
    expectSameAsOnnx();
    ASSERT_EQ(run("train --resume run --epochs 5").status, 0);
    graph.loadParameters(loadAll(folder / "run/model.safetensors"));
    expectSameAsOnnx();
}

TEST_F(CommandLine, WritesAMemoryReport) {
    ASSERT_EQ(train("--steps 3 --memory-report report.html").status, 0);
    EXPECT_THAT(test::readFile(folder / "report.html"), HasSubstr("linear"));

    const Outcome idle = train("--steps 0 --memory-report none.html");
    EXPECT_THAT(idle.out, HasSubstr("test accuracy"));
    EXPECT_THAT(idle.err, HasSubstr("there is no memory report"));
}

TEST_F(CommandLine, AWrongCallExitsWith2AndNamesTheFlag) {
    expectFailure(train("--epoch 3"), 2, "--epoch");
    expectFailure(train("--model resnet"), 2, "resnet");
    expectFailure(train("--batch-size 0"), 2, "--batch-size");
    expectFailure(train("--epochs 1.5"), 2, "--epochs");
    expectFailure(train("--lr nan"), 2, "--lr");
    expectFailure(train("--seed -1"), 2, "--seed");
    expectFailure(run("fly"), 2, "fly");
    expectFailure(run(""), 2, "train");
}

TEST_F(CommandLine, AFailureExitsWith1AndNamesTheCause) {
    expectFailure(run("train --data absent"), 1, "absent: there is no such folder");
    expectFailure(run("train --data . --device cuda", "ND_CUDA_PLUGIN=absent.so"), 1, "absent.so");
    expectFailure(train("--lr 1e30"), 1, "lower the learning rate");
    expectFailure(train("--memory-report absent/report.html"), 1,
                  "cannot write to the folder absent");
    expectFailure(run("info >/dev/full"), 1, "standard output");
}

TEST_F(CommandLine, LoadsNoCudaLibraryUntilAGpuIsAskedFor) {
    const std::string loaded = run("train --data . --steps 2", "LD_DEBUG=files").err;
    EXPECT_THAT(loaded, HasSubstr("file=libnd.so"));
    EXPECT_THAT(loaded,
                Not(::testing::ContainsRegex("file=[^ ]*(nd_cuda|libcuda|libcublas|libcudnn)")));
}

TEST_F(CommandLine, InfoSaysWhatRunsAndWhyADeviceIsMissing) {
    EXPECT_THAT(run("info", "ND_CUDA_PLUGIN=absent.so").out,
                ::testing::ContainsRegex("not available: .*absent.so"));
    const auto info = nlohmann::json::parse(run("info --json").out);
    EXPECT_EQ(info.at("version"), systemInfo().version);
    EXPECT_EQ(info.at("simd_target"), systemInfo().simdTarget);
    EXPECT_EQ(info.at("precisions").at(2).at("name"), "int8");
    EXPECT_EQ(info.at("devices").at(0).at("available"), true);
}

TEST_F(CommandLine, LearnsFashionMnistFromItsDebianPackage) {
    if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) {
        GTEST_SKIP() << "the package dataset-fashion-mnist is not installed";
    }
    // Chance is 0.1, and a hundred steps of this recipe reach about 0.75.
    const auto result = nlohmann::json::parse(run("train --steps 100 --json").out);
    EXPECT_GT(result.at("test_accuracy").get<double>(), 0.7);
}

}  // namespace
}  // namespace nd
