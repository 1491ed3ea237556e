#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/closeness.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace nd::train {
namespace {

namespace fs = std::filesystem;
using test::readFile;
using test::writeFile;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// It has all the kinds of state: weights, running statistics and two streams of noise.
Graph network(std::uint64_t seed = 1, int width = 4) {
    Generator random{seed};
    Graph graph;
    graph.addInput("x")
        .addLayer("wide", Dense{2, width, random})
        .addLayer("norm", BatchNorm{width});
    graph.addLayer("bend", RReLU{random}).addLayer("drop", Dropout{0.1, random});
    graph.addLayer("logits", Dense{width, 2, random});
    return graph;
}

/// Five steps to an epoch.
Dataset examples() {
    const NDArray numbers = arange(36);
    return {astype(stack({numbers % 5, numbers % 7}, 1), DType::Float32) / 4, numbers % 2};
}

class Runs : public ::testing::Test {
protected:
    TrainerOptions options(const std::string& name, bool resume) {
        const auto warn = [this](const std::string& text) { warnings.push_back(text); };
        return {.batchSize = 8,
                .optimizer = {.method = method, .learningRate = 0.01},
                .learningRateDecay = 0.9,
                .validation = examples(),
                .workers = 2,
                .threads = resume ? std::nullopt : std::optional{1},
                .run = RunOptions{.folder = folder / name, .resume = resume, .warn = warn}};
    }

    /// A resumed network starts from other weights and seeds, which must not matter.
    void train(const std::string& name, bool resume, int steps) {
        const Graph graph = network(resume ? 2 : 1);
        Trainer{graph, examples(), options(name, resume)}.run(steps);
    }

    void expectSameRun(const std::string& a, const std::string& b) const {
        for (const char* const file : {"/model.safetensors", "/metrics.jsonl", "/args.json"}) {
            EXPECT_TRUE(readFile(folder / (a + file)) == readFile(folder / (b + file)))
                << b << file;
        }
        EXPECT_EQ(fs::file_size(folder / (a + "/events.out.tfevents.nd")),
                  fs::file_size(folder / (b + "/events.out.tfevents.nd")));
    }

    fs::path checkpoint(const std::string& name, int steps) const {
        const std::string digits = std::to_string(steps);
        return folder / name /
               ("checkpoint-" + std::string(12 - digits.size(), '0') + digits + ".safetensors");
    }

    test::TempFolder folder;
    Method method = Method::Adam;
    std::vector<std::string> warnings;
};

TEST_F(Runs, OneThatStopsInAnEpochOrAtItsEndResumesBitForBit) {
    for (const Method each : {Method::Adam, Method::Sgd}) {
        method = each;
        const std::string whole = "whole" + std::to_string(static_cast<int>(each));
        const std::string parts = whole + "-in-parts";
        train(whole, false, 103);
        train(parts, false, 0);
        for (const int steps : {3, 10, 10, 11, 99, 103}) {
            train(parts, true, steps);
        }
        expectSameRun(whole, parts);
        EXPECT_THAT(readFile(folder / whole / "metrics.jsonl"),
                    ::testing::AllOf(HasSubstr(R"({"step":100,"loss":)"),
                                     HasSubstr(R"("epoch":1,)"), HasSubstr("validation_accuracy")));
    }
    EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(Runs, OneThatEndsWithoutACheckpointGoesBackToItsLast) {
    train("whole", false, 110);
    {
        const Graph graph = network();
        Trainer trainer{graph, examples(), options("cut", false)};
        while (trainer.steps() < 103) {
            trainer.step();
        }
    }
    std::ofstream{folder / "cut/metrics.jsonl", std::ios::app} << R"({"step":1)";
    writeFile(folder / "cut/.nd-999999999-1.tmp", "half a checkpoint");
    train("cut", true, 110);
    expectSameRun("whole", "cut");
    EXPECT_EQ(std::distance(fs::directory_iterator{folder / "cut"}, {}), 6);
}

TEST_F(Runs, ADamagedCheckpointIsReportedAndTheOneBeforeItIsUsed) {
    train("whole", false, 20);
    Generator random{3};
    for (int round = 0; round < 12; ++round) {
        const std::string name = "damaged" + std::to_string(round);
        train(name, false, 12);
        std::string bytes = readFile(checkpoint(name, 12));
        const auto at = static_cast<std::size_t>(random.integers({}, 0, bytes.size()).item<int>());
        round % 3 == 0 ? bytes.resize(at) : static_cast<void>(bytes[at] ^= 0x41);
        writeFile(checkpoint(name, 12), bytes);
        train(name, true, 20);
        expectSameRun("whole", name);
        EXPECT_THAT(std::exchange(warnings, {}),
                    ElementsAre(HasSubstr("000012.safetensors is damaged")));
        EXPECT_EQ(readFile(checkpoint(name, 12) += ".damaged"), bytes);
    }
    writeFile(checkpoint("whole", 15), "");
    writeFile(checkpoint("whole", 20), "");
    EXPECT_ERROR(train("whole", true, 30), Error, "all checkpoints in");
}

TEST_F(Runs, ACheckpointThatCannotBeOpenedIsNotTakenForDamaged) {
    train("run", false, 3);
    fs::create_symlink(checkpoint("run", 4), checkpoint("run", 4));
    EXPECT_ERROR(train("run", true, 5), Error, "cannot open the file");
    EXPECT_TRUE(fs::is_symlink(checkpoint("run", 4)));
    EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(Runs, AFullDiskLeavesTheLastCheckpointWhole) {
    train("whole", false, 12);
    train("full", false, 4);
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{fs::file_size(checkpoint("full", 4)) - 1, before.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const std::string message = test::messageOf([&] { train("full", true, 12); });
    setrlimit(RLIMIT_FSIZE, &before);
    std::signal(SIGXFSZ, handler);
    EXPECT_THAT(message, HasSubstr("000005.safetensors\": cannot write"));
    train("full", true, 12);
    expectSameRun("whole", "full");
}

TEST_F(Runs, ALossOrWeightThatIsNotFiniteKeepsTheLastGoodCheckpoint) {
    for (const bool inWeights : {false, true}) {
        const std::string name = inWeights ? "weights" : "loss";
        TrainerOptions spoiled = options(name, false);
        int calls = 0;
        spoiled.validation.reset();
        // The root of 0 is finite, and its slope is not.
        spoiled.loss = [&](ArrayList outputs, ArrayList /*targets*/) {
            const NDArray loss = mean(square(outputs[0]));
            return ++calls < 10 ? loss : sqrt(inWeights ? loss - stopGradient(loss) : -loss);
        };
        Graph graph = network();
        EXPECT_ERROR((Trainer{graph, examples(), spoiled}.run(20)), Error,
                     inWeights ? "is not finite" : "the loss at step 10 is");
        EXPECT_EQ(loadCheckpoint(folder / name, graph), 5);
        EXPECT_TRUE(all(isFinite(graph.parameters().at("wide.weight"))).item<bool>());
    }
}

TEST_F(Runs, AnEpochWhoseEndFailedIsClosedOnResumingAndCallbacksEditsAreKept) {
    const auto trainShrinking = [&](const std::string& name, bool resume, std::int64_t failAt) {
        const Graph graph = network();
        const auto shrink = [&](Trainer& /*trainer*/, const Progress& progress) {
            if (!progress.validation.empty() && progress.steps == failAt) {
                throw Error{"no room"};
            }
            const NoGrad noGrad;
            graph.parameters().at("wide.weight") *= 0.9;
        };
        TrainerOptions editing = options(name, resume);
        editing.onStep = editing.onEpoch = shrink;
        return Trainer{graph, examples(), editing}.run(12);
    };
    trainShrinking("whole", false, -1);
    EXPECT_ERROR(trainShrinking("failed", false, 10), Error, "no room");
    EXPECT_TRUE(fs::exists(checkpoint("failed", 10)));
    trainShrinking("failed", true, -1);
    expectSameRun("whole", "failed");
}

TEST_F(Runs, ALogThatLostItsEndKeepsItsWholeLines) {
    train("run", false, 10);
    fs::resize_file(folder / "run/metrics.jsonl", fs::file_size(folder / "run/metrics.jsonl") - 9);
    train("run", true, 15);
    EXPECT_THAT(readFile(folder / "run/metrics.jsonl"),
                ::testing::MatchesRegex("[{].step.:5,[^{]*[}]\n[{].step.:15,[^{]*[}]\n"));
}

TEST_F(Runs, CheckpointsComeOnRequestAndByTheClock) {
    TrainerOptions timed = options("run", false);
    const Graph graph = network();
    Trainer trainer{graph, examples(), timed};
    trainer.step();
    trainer.requestCheckpoint();
    trainer.step();
    EXPECT_FALSE(fs::exists(checkpoint("run", 1)));
    EXPECT_TRUE(fs::exists(checkpoint("run", 2)));
    timed.run = RunOptions{.folder = folder / "timed", .checkpointEvery = std::chrono::seconds{0}};
    Trainer{graph, examples(), timed}.step();
    EXPECT_TRUE(fs::exists(checkpoint("timed", 1)));
}

TEST_F(Runs, NoneOverwritesAnotherOrResumesAsSomethingElse) {
    EXPECT_ERROR(train("run", true, 3), Error, "holds no run");
    train("run", false, 3);
    const std::string settings = readFile(folder / "run/args.json");
    EXPECT_ERROR(train("run", false, 3), Error, "the folder holds a run");
    const Graph graph = network();
    TrainerOptions other = options("run", true);
    {
        const Trainer first{graph, examples(), other};
        EXPECT_ERROR(train("run", true, 4), Error, "another trainer is using the folder");
    }
    const Graph wider = network(1, 5);
    EXPECT_ERROR((Trainer{wider, examples(), other}), Error, "is of another network");
    EXPECT_ERROR((Trainer{graph, Dataset{examples().features + 1, examples().labels}, other}),
                 Error, "data is not that of the run");
    other.batchSize = 9;
    EXPECT_ERROR((Trainer{graph, examples(), other}), Error,
                 "its setting batch_size is 8, and not 9");
    TrainerOptions reseeded = other;
    reseeded.seed = 77;
    EXPECT_ERROR((Trainer{graph, examples(), reseeded}), Error, "and not 9; its setting seed is");
    EXPECT_EQ(readFile(folder / "run/args.json"), settings);
    const std::size_t size = settings.find("\"batch_size\": 8") + 14;
    writeFile(folder / "run/args.json", std::string{settings}.replace(size, 1, "9"));
    EXPECT_ERROR((Trainer{graph, examples(), other}), Error, "args.json has been changed since");
    writeFile(folder / "run/args.json", settings);
    const std::size_t threads = settings.find("\"threads\": 1") + 12;
    writeFile(folder / "run/args.json", std::string{settings}.insert(threads, ".4"));
    EXPECT_ERROR(train("run", true, 4), Error, "threads must be a whole number, but is 1.4");
    writeFile(folder / "run/args.json", settings);
    fs::remove(checkpoint("run", 0));
    fs::remove(checkpoint("run", 3));
    EXPECT_ERROR(train("run", true, 4), Error, "no checkpoint left");
    writeFile(folder / "run/args.json", R"({"format_version": 2})");
    EXPECT_ERROR(train("run", true, 4), Error, "has format version 2");
}

TEST_F(Runs, NotesOfEachTypeAreReadBack) {
    const Settings notes{{"flag", true},
                         {"offset", std::int64_t{-3}},
                         {"hash", UINT64_MAX},
                         {"share", 0.1},
                         {"label", std::string{"a \"b\""}}};
    const Graph graph = network();
    TrainerOptions noted = options("run", false);
    noted.run = RunOptions{.folder = folder / "run", .notes = notes};
    Trainer{graph, examples(), noted}.run(1);
    EXPECT_THAT(readSettings(folder / "run"), ::testing::IsSupersetOf(notes));
}

// fixtures/run-v1 stopped after step 7. Its weights after step 12 hold the order of the examples
// and the noise to what they were, on any CPU to rounding.
TEST_F(Runs, OneOfFormatVersion1StillResumes) {
    fs::copy(ND_FIXTURES "/run-v1", folder / "old");
    train("old", true, 12);
    const auto weights = loadAll(folder / "old/model.safetensors");
    for (const char* const name : {"wide.weight", "norm.variance", "logits.weight"}) {
        EXPECT_TRUE(test::isNear(weights.at(name),
                                 loadAll(ND_FIXTURES "/run-v1-step-12.safetensors").at(name), 1e-3))
            << name;
    }
    EXPECT_THAT(warnings, ElementsAre());
}

}  // namespace
}  // namespace nd::train
