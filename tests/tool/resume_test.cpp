#include <random>

#include <nlohmann/json.hpp>

#include <nd/nd.hpp>

#include "command_line.hpp"

namespace nd {
namespace {

using test::Outcome;
using ::testing::HasSubstr;

class Resume : public test::CommandLine {
protected:
    bool sameModel(const std::string& a, const std::string& b) const {
        const std::string bytes = test::readFile(folder / a / "model.safetensors");
        return !bytes.empty() && bytes == test::readFile(folder / b / "model.safetensors");
    }

    static std::int64_t stepsOf(const Outcome& outcome) {
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        return nlohmann::json::parse(outcome.out).at("steps");
    }

    /// The start of a command that sends a signal to the rest once the run has a new checkpoint.
    static std::string signalled(const char* signal, const std::string& run, double delay) {
        return "strike() { seen=$(ls " + run +
               " 2>&1 | grep checkpoint); \"$@\" & "
               "while kill -0 $! && [ \"$(ls " +
               run +
               " 2>&1 | grep checkpoint)\" = \"$seen\" ]; do sleep 0.005; done; "
               "sleep " +
               std::to_string(delay) + "; kill -" + signal + " $!; wait $!; }; strike";
    }
};

TEST_F(Resume, TakesItsSettingsFromTheFolderAndMayExtendTheRun) {
    const std::string flags =
        " --lr 0.003 --batch-size 16 --seed 4 --optimizer adamw --weight-decay 0.1 --workers 1";
    ASSERT_EQ(train("--out whole --epochs 3" + flags).status, 0);
    ASSERT_EQ(train("--out parts --steps 7" + flags).status, 0);
    EXPECT_EQ(stepsOf(run("train --resume parts --json")), 7);
    EXPECT_EQ(stepsOf(run("train --resume parts --out ./parts --steps 13 --lr 3e-3 --json")), 13);
    const Outcome last = run("train --resume parts --epochs 3 --workers 0 --json");
    EXPECT_EQ(stepsOf(last), 39);
    EXPECT_TRUE(sameModel("whole", "parts"));

    const Outcome tested = run("train --resume parts --eval-only --threads 2 --json");
    EXPECT_EQ(stepsOf(tested), 39);
    EXPECT_EQ(nlohmann::json::parse(tested.out).at("test_accuracy"),
              nlohmann::json::parse(last.out).at("test_accuracy"));

    expectFailure(run("train --resume parts --lr 0.1"), 2,
                  "--lr 0.1 contradicts the run in parts, which has 0.003");
    expectFailure(run("train --resume parts --model cnn"), 2, "--model cnn contradicts");
    expectFailure(run("train --resume parts --threads 2"), 2, "--threads 2 contradicts");
    expectFailure(run("train --resume parts --out whole"), 2, "--out contradicts --resume");
    expectFailure(run("train --eval-only"), 2, "--resume");
    expectFailure(run("train --resume nowhere"), 1, "nowhere holds no run");
    const test::IdxFolder other{1};
    expectFailure(run("train --resume parts --data " + other.path().string()), 1,
                  "data is not that of the run");
}

TEST_F(Resume, KeepsThePrecision) {
    ASSERT_EQ(train("--out plain --steps 9").status, 0);
    ASSERT_EQ(train("--out whole --steps 9 --precision f16").status, 0);
    ASSERT_EQ(train("--out parts --steps 4 --precision f16").status, 0);
    EXPECT_EQ(stepsOf(run("train --resume parts --steps 9 --json")), 9);
    EXPECT_TRUE(sameModel("whole", "parts"));
    EXPECT_FALSE(sameModel("whole", "plain"));
    expectFailure(run("train --resume parts --precision bf16"), 2, "--precision bf16 contradicts");
    expectFailure(train("--precision int8"), 2, "--precision");
}

TEST_F(Resume, EndsAsAnUnbrokenRunDoesAfterKillsAndSignals) {
    const std::string flags =
        " --data . --threads 1 --workers 1 --batch-size 2 --steps 1000000 --checkpoint-every 0.002 "
        "--json";
    std::mt19937 random{1};
    std::string start = "train --out broken" + flags;
    for (const char* const signal : {"KILL", "KILL", "TERM", "KILL", "KILL", "INT"}) {
        const Outcome outcome =
            run(start, signalled(signal, "broken", static_cast<double>(random() % 30) / 1000));
        const bool killed = std::string{signal} == "KILL";
        EXPECT_EQ(outcome.status, killed ? 128 + 9 : 0) << outcome.err;
        EXPECT_EQ(outcome.err.find("To go on: nd train --resume broken") == std::string::npos,
                  killed);
        EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("damaged")));
        start = "train --resume broken --json";
    }
    const std::string steps =
        " --steps " + std::to_string(stepsOf(run(start + " --eval-only")) + 5);
    ASSERT_EQ(run(start + steps).status, 0);
    ASSERT_EQ(train("--out whole --batch-size 2" + steps).status, 0);
    EXPECT_TRUE(sameModel("whole", "broken"));
}

TEST_F(Resume, TheRunDoesNotDependOnTheTerminal) {
    ASSERT_EQ(train("--epochs 3 --out usual").status, 0);
    for (const std::string streams : {"<&- 2>&-", "2>/dev/full"}) {
        std::filesystem::remove_all(folder / "run");
        EXPECT_EQ(train("--epochs 3 --out run " + streams).status, 0) << streams;
        EXPECT_TRUE(sameModel("usual", "run"));
        EXPECT_EQ(test::readFile(folder / "run/metrics.jsonl"),
                  test::readFile(folder / "usual/metrics.jsonl"));
    }
}

TEST_F(Resume, SettingsThatWereEditedWorkOrAreNamed) {
    ASSERT_EQ(train("--epochs 1 --out run").status, 0);
    const std::string settings = test::readFile(folder / "run/args.json");
    const auto resumeWith = [&](const std::string& before, const std::string& after) {
        test::writeFile(folder / "run/args.json",
                        std::string{settings}.replace(settings.find(before), before.size(), after));
        return run("train --resume run --json");
    };
    const std::string epochs = R"("epochs": 1)";
    expectFailure(resumeWith(epochs, R"("Epochs": 2)"), 1,
                  R"(no setting "Epochs". Write "epochs")");
    expectFailure(resumeWith(epochs, R"("epochs": null)"), 1, "epochs is null");
    expectFailure(resumeWith(epochs, R"("epochs": [2])"), 1, R"("epochs" must be a number)");
    expectFailure(resumeWith(epochs, R"("epochs": 2.5)"), 1, "epochs must be a whole number");
    expectFailure(resumeWith(epochs, R"("epochs": 2, "epochs": 3)"), 1, R"("epochs" twice)");
    expectFailure(resumeWith("{\n", "{\n,"), 1, "line 2");
    expectFailure(resumeWith(epochs, R"("epochs": )" + std::string(200'000, '[')), 1, "128 deep");
    expectFailure(resumeWith(R"("mlp")", R"("\u001b[2J\u009b")"), 1, R"(no model "\x1b[2J\x9b")");
    EXPECT_THAT(resumeWith(epochs, R"("epochs": 1, "epoch": 2)").err,
                HasSubstr(R"("epoch" is no setting)"));
    EXPECT_EQ(stepsOf(resumeWith(R"("threads": 1)", R"("threads": 1.0)")), 4);
    EXPECT_EQ(stepsOf(resumeWith(epochs, R"("epochs": 2.0)")), 8);
}

TEST_F(Resume, ChannelsLastTrainAsChannelsFirstAndARunKeepsItsReading) {
    const auto saveImages = [&](const char* name, const NDArray& x) {
        const NDArray y = arange(4) % 2;
        saveAll(folder / name, {{"x_train", x}, {"y_train", y}, {"x_test", x}, {"y_test", y}});
    };
    const NDArray images = Generator{1}.integers({4, 6, 6, 4}, 0, 256, DType::UInt8);
    saveImages("last.npz", images);
    saveImages("first.npz", transpose(images, {0, 3, 1, 2}));
    saveImages("cube.npz", zeros({4, 5, 5, 5}));
    const std::string cnn = "train --model cnn --threads 1 --json ";
    EXPECT_EQ(stepsOf(run(cnn + "--data first.npz --steps 2 --out first")), 2);
    EXPECT_EQ(stepsOf(run(cnn + "--data last.npz --steps 1 --out last")), 1);
    EXPECT_EQ(stepsOf(run(cnn + "--resume last --steps 2")), 2);
    EXPECT_TRUE(sameModel("first", "last"));
    expectFailure(run(cnn + "--resume last --channels first"), 2, "--channels first contradicts");
    expectFailure(run(cnn + "--data cube.npz"), 2, "(5, 5, 5) could be");
    expectFailure(train("--channels last"), 2, "--channels needs --model cnn");
    EXPECT_EQ(stepsOf(run(cnn + "--data cube.npz --channels last --steps 1")), 1);

    EXPECT_EQ(stepsOf(run(cnn + "--data last.npz --channels first --steps 1 --out silent")), 1);
    auto settings = nlohmann::json::parse(test::readFile(folder / "silent/args.json"));
    EXPECT_EQ(settings.erase("channels"), 1U);
    test::writeFile(folder / "silent/args.json", settings.dump());
    EXPECT_EQ(stepsOf(run(cnn + "--resume silent --steps 2")), 2);
    EXPECT_EQ(loadAll(folder / "silent/model.safetensors").at("conv1.weight").size(), 32 * 6 * 9);
}

TEST_F(Resume, TasksOfSrunThatCannotMeetAreAnErrorButABatchScriptIsNot) {
    const std::string call = "train --data . --steps 1 --json";
    const std::string job = "SLURM_JOB_ID=7 SLURM_NTASKS=2 ";
    expectFailure(run(call, job + "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0"), 1,
                  "srun started several");
    expectFailure(run(call, job + "SLURM_PROCID=1"), 1, "srun started several");
    EXPECT_EQ(stepsOf(run(call, job + "SLURM_PROCID=0")), 1);
    EXPECT_EQ(stepsOf(run(call, job + "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0")), 1);
    EXPECT_EQ(stepsOf(run(call, job + "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 SLURM_PTY_PORT=9")),
              1);
}

#ifdef ND_LAUNCHER
TEST_F(Resume, RanksWithDifferentFlagsOrDataAreAnErrorThatNamesThem) {
    const auto runTwo = [&](const std::string& first, const std::string& second) {
        return run("train --json " + first + " : -n 1 " + test::quotedTool() + " train " + second,
                   "timeout 100 " ND_LAUNCHER " 1");
    };
    expectFailure(runTwo("--data .", "--data . --lr 0.1 --seed 3 --epochs 2"), 1,
                  "--epochs is 10 and 2; --lr is 0.001 and 0.1; --seed is 0 and 3");
    expectFailure(runTwo("--data . --out a", "--data . --out b"), 1, "--out is ");
    expectFailure(runTwo("--data .", "--resume a"), 1, "--resume is none and ");
    const test::IdxFolder other{3};
    expectFailure(runTwo("--data . --out a", "--out a --data " + other.path().string()), 1,
                  "the training or validation data differs");
    EXPECT_FALSE(std::filesystem::exists(folder / "a"));

    const test::IdxFolder copy;
    EXPECT_EQ(stepsOf(runTwo("--data . --steps 2 --out a",
                             "--steps 2 --lr 1e-3 --out ./a/ --data " + copy.path().string())),
              2);
}
#endif

TEST_F(Resume, UnderALauncherAMissingPluginIsAnError) {
    const std::string copy = "mkdir alone && cp \"$(ldd " + test::quotedTool() +
                             " | grep -o '/[^ ]*libnd.so[^ ]*')\" alone && "
                             "LD_LIBRARY_PATH=alone PMI_SIZE=2";
    expectFailure(
        run("train --data .", copy), 1,
        "PMI_SIZE is set, so a launcher started this process: nd's plug-in cannot be loaded");
}

TEST_F(Resume, TwoRanksTrainResumeAndFailAsOne) {
#ifndef ND_LAUNCHER
    GTEST_SKIP() << "this build has no MPI plug-in to test";
#else
    const std::string two = "timeout 100 " ND_LAUNCHER " 2";
    const std::string flags = " --data . --threads 1 --batch-size 32 --json";
    const Outcome whole = run("train --out whole --epochs 6" + flags, two);
    EXPECT_EQ(stepsOf(whole), 24);  // and it is one JSON object, so one rank printed
    EXPECT_EQ(nlohmann::json::parse(whole.out).at("test_accuracy"), 1.0);
    EXPECT_EQ(stepsOf(run("train --out parts --steps 6" + flags, two)), 6);
    expectFailure(run("train --resume parts"), 1, "its setting world_size is 2, and not 1");
    EXPECT_EQ(stepsOf(run("train --resume parts --epochs 6 --json", two)), 24);
    EXPECT_TRUE(sameModel("whole", "parts"));
    // Rank 0 alone looks at the folder, while rank 1 waits for it.
    expectFailure(run("train --out whole" + flags, two), 1,
                  "nd: rank 0: whole/args.json exists already");
#endif
}

}  // namespace
}  // namespace nd
