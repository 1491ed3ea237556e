#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include <gtest/gtest.h>

#include "support/errors.hpp"
#include "support/temp_folder.hpp"
#include "workspace/workspace_support.hpp"

namespace nd::test {
namespace {

// The configurations of ND4J's own tests, whose figures these are.
const Config doubling{.overallocationLimit = 1, .alignment = 8};
const Config strict{.alignment = 8, .policyAllocation = AllocationPolicy::Strict};

Config overTime(Config config, int cycles) {
    config.policyLearning = LearningPolicy::OverTime;
    config.cyclesBeforeInitialization = cycles;
    return config;
}

Config mapped(std::size_t bytes, const std::string& path = {}) {
    return with(with(fixed(bytes), &Config::policyLocation, LocationPolicy::Mmap),
                &Config::tempFilePath, path);
}

TEST(Configuration, NamesTheFieldsOfACombinationThatCannotWork) {
    const auto refuses = [](const Config& config, std::initializer_list<const char*> fields) {
        for (const char* const field : fields) {
            EXPECT_ERROR(&create(config), WorkspaceError, field);
            EXPECT_ERROR(manager().setDefaultWorkspaceConfiguration(config), WorkspaceError, field);
        }
        EXPECT_FALSE(manager().checkIfWorkspaceExists("ws"));
    };
    for (const std::size_t alignment : {0U, 4U, 48U}) {
        refuses({.alignment = alignment}, {"alignment"});
    }
    for (const double limit : {-0.1, std::nan(""), HUGE_VAL}) {
        refuses({.overallocationLimit = limit}, {"overallocationLimit"});
    }
    refuses({.cyclesBeforeInitialization = -1}, {"cyclesBeforeInitialization"});
    refuses({.initialSize = 200, .memoryLimit = 100}, {"initialSize", "memoryLimit"});
    refuses({.minSize = 200, .memoryLimit = 100}, {"minSize", "memoryLimit"});
    refuses(fixed(0, SpillPolicy::Fail), {"policyLearning", "policySpill", "initialSize"});
    refuses({.policyReset = ResetPolicy::EndOfBufferReached},
            {"policyReset", "overallocationLimit"});
    refuses(with(Config::planned(), &Config::policyReset, ResetPolicy::EndOfBufferReached),
            {"policyReset", "policyLearning"});
    refuses({.initialSize = 64, .policyLocation = LocationPolicy::Mmap},
            {"policyLocation", "policyLearning"});
    refuses(mapped(0), {"policyLocation", "initialSize"});
    refuses({.tempFilePath = "file"}, {"tempFilePath", "policyLocation"});
}

TEST(Configuration, AnIdAloneTakesTheDefaultOrWhatExists) {
    EXPECT_TRUE(WorkspaceScope{"a"} -> configuration() == Config::planned());
    manager().setDefaultWorkspaceConfiguration(strict);
    EXPECT_TRUE(WorkspaceScope{"a"} -> configuration() == Config::planned());
    EXPECT_TRUE(WorkspaceScope{"b"} -> configuration() == strict);
}

TEST(Configuration, AnotherOneForTheSameIdNamesTheField) {
    create(strict);
    EXPECT_NO_THROW(manager().getWorkspaceForCurrentThread(strict, "ws"));
    const auto differs = [](const Config& other, const char* field) {
        EXPECT_ERROR(manager().getAndActivateWorkspace(other, "ws"), WorkspaceError, field);
    };
    differs(with(strict, &Config::initialSize, 8), "initialSize");
    differs(with(strict, &Config::alignment, 16), "alignment");
    differs(with(strict, &Config::policyEscape, EscapePolicy::Detach), "policyEscape");
}

TEST(Sizing, TheInitialSizeGetsHeadroomAndEndsLearning) {
    EXPECT_EQ(
        create(
            {.initialSize = 1024, .overallocationLimit = 1, .policyLearning = LearningPolicy::None})
            .stats()
            .capacity,
        2048U);
    Workspace& sized = create({.initialSize = 1001}, "sized");
    runCycle(sized, {8000});
    EXPECT_EQ(sized.stats().capacity, 1301U);
}

TEST(Sizing, AnAbsurdInitialSizeIsOutOfMemory) {
    EXPECT_THROW(create({.initialSize = SIZE_MAX}), OutOfMemoryError);
    EXPECT_FALSE(manager().checkIfWorkspaceExists("ws"));
}

TEST(Sizing, FirstLoopTakesTheSumOfTheFirstCycle) {
    Workspace& doubled = create(doubling, "doubled");
    EXPECT_EQ(doubled.stats().capacity, 0U);
    runCycle(doubled, {800});
    EXPECT_EQ(doubled.stats().capacity, 1600U);

    Workspace& exact = create(strict);
    {
        const auto scope = exact.notifyScopeEntered();
        request(800);
        request(80);
        EXPECT_EQ(exact.stats().offset, 0U);
        EXPECT_EQ(exact.stats().peakLiveBytes, 800U);
    }
    EXPECT_EQ(exact.stats().capacity, 880U);
    EXPECT_EQ(exact.stats().spilledBytes, 880U);
}

TEST(Sizing, OverTimeWithoutACountWaitsToBeInitialized) {
    Workspace& workspace = create(overTime(doubling, 0));
    for (std::size_t bytes = 80; bytes <= 800; bytes += 80) {
        runCycle(workspace, {bytes});
        EXPECT_EQ(workspace.stats().capacity, 0U);
    }
    workspace.initializeWorkspace();
    EXPECT_EQ(workspace.stats().capacity, 1600U);
}

TEST(Sizing, OverTimeGrowsAfterItsCyclesOnlyUnderReallocate) {
    Workspace& external = create(overTime(strict, 3), "external");
    Workspace& growing =
        create(with(overTime(strict, 3), &Config::policySpill, SpillPolicy::Reallocate));
    for (std::size_t i = 1; i <= 10; ++i) {
        runCycle(external, {800 * i});
        runCycle(growing, {800 * i});
        EXPECT_EQ(external.stats().capacity, i < 3 ? 0U : 2400U);
        EXPECT_EQ(growing.stats().capacity, i < 3 ? 0U : 800 * i);
    }
}

TEST(Sizing, TheCapWinsOverTheFloor) {
    const Config floored = with(doubling, &Config::minSize, 10 * mib);
    Workspace& workspace = create(floored);
    Workspace& capped = create(with(floored, &Config::maxSize, 1000), "capped");
    runCycle(workspace, {800});
    runCycle(capped, {800});
    EXPECT_EQ(workspace.stats().capacity, 10'485'760U);
    EXPECT_EQ(capped.stats().capacity, 1000U);
}

TEST(Sizing, EachRegrowthAddsHeadroomUpToTheCap) {
    Workspace& workspace = create({.maxSize = 5000,
                                   .overallocationLimit = 1,
                                   .alignment = 8,
                                   .policySpill = SpillPolicy::Reallocate});
    const std::size_t before = manager().reservedBytes();
    using Step = std::pair<std::size_t, std::size_t>;
    for (const auto& [bytes, capacity] : {Step{800, 1600}, Step{2000, 4000}, Step{4008, 5000}}) {
        runCycle(workspace, {bytes});
        EXPECT_EQ(workspace.stats().capacity, capacity);
        EXPECT_EQ(manager().reservedBytes(), before + capacity);
    }
}

TEST(Sizing, AfterAFailedGrowthTheNextCycleSpills) {
    Workspace& workspace = create(with(strict, &Config::minSize, std::size_t{1} << 60));
    runCycle(workspace, {800});
    runCycle(workspace, {800});
    EXPECT_EQ(workspace.stats().capacity, 0U);
    EXPECT_EQ(workspace.stats().spilledBytes, 800U);
}

TEST(Sizing, LearningIgnoresRequestsWhileToggledOff) {
    Workspace& workspace = create(strict);
    for (const std::size_t step : {0U, 800U}) {
        const auto scope = workspace.notifyScopeEntered();
        request(800);
        EXPECT_EQ(workspace.stats().offset, step);
        workspace.toggleWorkspaceUse(false);
        EXPECT_TRUE(request(800).isAttached());
        EXPECT_EQ(workspace.stats().offset, step);
        workspace.toggleWorkspaceUse(true);
        request(800);
        EXPECT_EQ(workspace.stats().offset, 2 * step);
        workspace.toggleWorkspaceUse(false);  // the leave undoes this
    }
    EXPECT_EQ(workspace.stats().capacity, 1600U);
    EXPECT_EQ(workspace.stats().spilledBytes, 800U);
}

TEST(Sizing, ARingLearnsSeveralCyclesWorth) {
    Config ring{
        .overallocationLimit = 4, .alignment = 8, .policyReset = ResetPolicy::EndOfBufferReached};
    Workspace& slow = create(overTime(ring, 5), "slow");
    for (int cycle = 1; cycle <= 100; ++cycle) {
        runCycle(slow, {800});
        EXPECT_EQ(slow.stats().capacity, cycle <= 4 ? 0U : 5240U);
    }
    ring.overallocationLimit = 3;
    Workspace& quick = create(ring);
    runCycle(quick, {4000, 4000});
    EXPECT_EQ(quick.stats().capacity, 41'632U);
}

TEST(SpillPolicyFail, RefusesOneRequestAndStaysUsable) {
    const WorkspaceScope scope{
        with(fixed(mib, SpillPolicy::Fail), &Config::policyLearning, LearningPolicy::FirstLoop),
        "ws"};
    request(40);
    EXPECT_THROW(request(80'000'000), WorkspaceFullError);
    EXPECT_EQ(scope->stats().offset, 40U);
    request(40);
    EXPECT_EQ(scope->stats().offset, 80U);
}

TEST(SpillPolicyFail, GivesTheBytesNeededAndFree) {
    const WorkspaceScope scope{fixed(1024, SpillPolicy::Fail), "ws"};
    EXPECT_ERROR(request(1025), WorkspaceFullError, "needs 1032 bytes");  // after rounding
    EXPECT_ERROR(request(1025), WorkspaceFullError, "has 1024");
    EXPECT_TRUE(request(512).isAttached());
    EXPECT_ERROR(request(520), WorkspaceFullError, "has 512");
}

TEST(SpillPolicyFail, ExemptsTheLearningCycles) {
    Workspace& workspace =
        create(with(overTime(strict, 2), &Config::policySpill, SpillPolicy::Fail));
    runCycle(workspace, {80});
    runCycle(workspace, {800});
    runCycle(workspace, {800});
    EXPECT_THROW(runCycle(workspace, {808}), WorkspaceFullError);
}

TEST(MemoryLimit, CoversTheBlockAndTheLiveSpills) {
    const WorkspaceScope scope{with(fixed(1000), &Config::memoryLimit, 1800), "ws"};
    const NDArray inBlock = request(1000);
    NDArray spill = request(800);
    EXPECT_ERROR(request(8), WorkspaceFullError, "memoryLimit");
    scope->toggleWorkspaceUse(false);
    EXPECT_THROW(request(8), WorkspaceFullError);
    spill = {};
    EXPECT_NO_THROW(request(800));
}

TEST(MemoryLimit, LetsTheBlockGrowToItBecauseTheOldOneGoesFirst) {
    Workspace& workspace =
        create(with(fixed(1000, SpillPolicy::Reallocate), &Config::memoryLimit, 1800));
    runCycle(workspace, {1000, 800});
    EXPECT_EQ(workspace.stats().capacity, 1800U);
}

TEST(Mmap, KeepsItsBytesFromCycleToCycle) {
    Workspace& workspace =
        create(with(mapped(1'000'000), &Config::policyAllocation, AllocationPolicy::Overallocate));
    {
        const auto scope = workspace.notifyScopeEntered();
        full({100}, 10.0);
    }
    const auto scope = workspace.notifyScopeEntered();
    const std::vector<double> values = empty({100}, DType::Float64).toVector<double>();
    EXPECT_EQ(std::reduce(values.begin(), values.end()), 1000);
}

TEST(Mmap, ExtendsAFileAndNeverTruncatesOrWipesIt) {
    const TempFolder folder;
    writeFile(folder / "block", "abcdefgh");
    for (const std::size_t bytes : {8192U, 64U}) {
        {
            const WorkspaceScope scope{mapped(bytes, folder / "block"), "ws"};
            const NDArray x = request(16);
            EXPECT_EQ(bytesOf(x)[7], 'h');
            bytesOf(x)[8] = 'i';
        }
        manager().destroyWorkspace("ws");
        EXPECT_EQ(readFile(folder / "block"), "abcdefghi" + std::string(8192 - 9, '\0'));
    }
}

TEST(Mmap, RefusesAFileThatIsInUseOrCannotBeOpened) {
    const TempFolder folder;
    create(mapped(64, folder / "block"), "first");
    EXPECT_ERROR(&create(mapped(64, folder / "block")), WorkspaceError, "in use");
    EXPECT_ERROR(&create(mapped(64, folder / "missing/block")), WorkspaceError, "missing/block");
    manager().destroyWorkspace("first");
    EXPECT_NO_THROW(create(mapped(64, folder / "block")));
}

TEST(DebugModes, SpillEverythingKeepsArraysAttached) {
    manager().setDebugMode(DebugMode::SpillEverything);
    NDArray x;
    {
        const WorkspaceScope scope{fixed(), "ws"};
        x = request(800);
        EXPECT_EQ(scope->stats().offset, 0U);
        EXPECT_EQ(scope->stats().spilledBytes, 800U);
        EXPECT_TRUE(x.isAttached());
    }
    EXPECT_FALSE(x.isInScope());
}

TEST(DebugModes, BypassEverythingUsesTheHeapFromTheNextCycle) {
    {
        const WorkspaceScope scope{"ws"};
        manager().setDebugMode(DebugMode::BypassEverything);
        EXPECT_TRUE(request(800).isAttached());
    }
    const WorkspaceScope scope{"ws"};
    EXPECT_FALSE(request(800).isAttached());
}

/// Ends the process with 0 if an array in a workspace is attached, 1 if not, and 2 for an error.
[[noreturn]] void exitWithEffectOf(const char* mode) {
    setenv("ND_DEBUG_MODE", mode, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread
    try {
        const WorkspaceScope scope{fixed(64), "ws"};
        const bool attached = request(8).isAttached();
        std::fputs(scope->stats().spilledBytes > 0 ? "spilled" : "no spill", stderr);
        std::_Exit(attached ? 0 : 1);
    } catch (const WorkspaceError& error) {
        std::fputs(error.what(), stderr);
        std::_Exit(2);
    }
}

TEST(DebugModes, ComeFromTheEnvironment) {
    using ::testing::ExitedWithCode;
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, in which no mode has been set
    EXPECT_EXIT(exitWithEffectOf("Disabled"), ExitedWithCode(0), "no spill");
    EXPECT_EXIT(exitWithEffectOf("SpillEverything"), ExitedWithCode(0), "spilled");
    EXPECT_EXIT(exitWithEffectOf("BypassEverything"), ExitedWithCode(1), "no spill");
    EXPECT_EXIT(exitWithEffectOf("spill"), ExitedWithCode(2), "ND_DEBUG_MODE is \"spill\"");
}

}  // namespace
}  // namespace nd::test
