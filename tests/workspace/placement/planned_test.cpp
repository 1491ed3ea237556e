#include <array>

#include <gtest/gtest.h>

#include "support/heap_probe.hpp"
#include "workspace/patterns.hpp"

namespace nd::test {
namespace {

constexpr std::size_t unit = 64;  // the default alignment
constexpr std::size_t mostVariables = 32;

void run(Workspace& workspace, const Pattern& pattern) {
    const auto scope = workspace.notifyScopeEntered();
    std::array<NDArray, mostVariables> variables;
    for (const auto& [variable, bytes] : pattern) {
        variables[variable] = {};
        if (bytes > 0) {
            variables[variable] = request(bytes);
        }
    }
}

std::size_t peakOf(const Pattern& pattern) {
    std::array<std::size_t, mostVariables> held{};
    std::size_t live = 0;
    std::size_t peak = 0;
    for (const auto& [variable, bytes] : pattern) {
        live -= std::exchange(held[variable], (bytes + unit - 1) / unit * unit);
        live += held[variable];
        peak = std::max(peak, live);
    }
    return peak;
}

/// The pattern with its sizes scaled to give about this peak.
Pattern withPeak(Pattern pattern, std::size_t peak) {
    const std::size_t before = peakOf(pattern);
    for (Step& step : pattern) {
        step.bytes = step.bytes * peak / before;
    }
    return pattern;
}

/// A network's requests. Training keeps each activation until the backward pass reaches it.
Pattern network(std::size_t batch, bool training) {
    constexpr std::array<std::size_t, 5> widths{784, 256, 256, 128, 10};
    Pattern pattern;
    for (std::size_t layer = 0; layer < widths.size(); ++layer) {
        pattern.push_back({training ? layer : layer % 2, 4 * batch * widths[layer]});
    }
    for (std::size_t layer = widths.size() - 1; training && layer > 0; --layer) {
        pattern.push_back({10 + layer % 2, 4 * batch * widths[layer]});
        pattern.push_back({12, 4 * widths[layer] * widths[layer - 1]});
        pattern.push_back({12, 0});
        pattern.push_back({layer, 0});
    }
    return pattern;
}

/// Runs the patterns in a random order, and expects them to end up free of heap calls and spills.
void settle(Workspace& workspace, const std::vector<Pattern>& patterns, Dice& dice) {
    for (std::size_t i = 0; i < 30 * patterns.size(); ++i) {
        run(workspace, patterns[dice.below(patterns.size())]);
    }
    const std::uint64_t allocations = workspace.stats().systemAllocations;
    const HeapCounter heap;
    for (std::size_t i = 0; i < 10 * patterns.size(); ++i) {
        run(workspace, patterns[dice.below(patterns.size())]);
    }
    EXPECT_EQ(heap.calls(), 0U);
    EXPECT_EQ(workspace.stats().systemAllocations, allocations);
}

double overPeak(std::size_t bytes, const Workspace& workspace) {
    return static_cast<double>(bytes) / static_cast<double>(workspace.stats().peakLiveBytes);
}

TEST(Planned, SharesBytesBetweenArraysThatAreNeverLiveTogether) {
    Workspace& workspace = create(Config::planned());
    const Pattern chain{{0, 512}, {1, 256}, {0, 128}};
    run(workspace, chain);
    EXPECT_EQ(workspace.stats().capacity, 768U);
    const HeapCounter heap;
    run(workspace, chain);
    EXPECT_EQ(heap.calls(), 0U);
    EXPECT_EQ(workspace.stats().spilledBytes, 0U);
}

TEST(Planned, IsDeterministic) {
    Dice dice{1};
    const Pattern pattern = randomPattern(dice, 200, 20, 10'000);
    const auto offsets = [&](Workspace& workspace) {
        run(workspace, pattern);
        const auto scope = workspace.notifyScopeEntered();
        std::array<NDArray, mostVariables> variables;
        std::vector<std::size_t> ends;
        for (const auto& [variable, bytes] : pattern) {
            variables[variable] = {};
            variables[variable] = request(bytes);
            ends.push_back(workspace.stats().offset);
        }
        return ends;
    };
    EXPECT_EQ(offsets(create(Config::planned(), "a")), offsets(create(Config::planned(), "b")));
}

/// Runs the pattern on `resource()`, and checks the books and that no two live requests overlap.
void runChecked(Workspace& workspace, const Pattern& pattern) {
    const auto scope = workspace.notifyScopeEntered();
    std::pmr::memory_resource& resource = *workspace.resource();
    std::array<std::span<std::byte>, mostVariables> held{};
    std::size_t live = 0;
    const auto drop = [&](std::span<std::byte>& bytes) {
        if (!bytes.empty()) {
            resource.deallocate(bytes.data(), bytes.size());
            live -= (std::exchange(bytes, {}).size() + unit - 1) / unit * unit;
        }
    };
    for (const auto& [variable, bytes] : pattern) {
        drop(held[variable]);
        if (bytes > 0) {
            const std::span made{static_cast<std::byte*>(resource.allocate(bytes)), bytes};
            for (const std::span other : held) {
                ASSERT_TRUE(other.data() >= made.data() + bytes ||
                            made.data() >= other.data() + other.size());
            }
            held[variable] = made;
            live += (bytes + unit - 1) / unit * unit;
        }
        ASSERT_EQ(workspace.stats().liveBytes, live);
    }
    std::ranges::for_each(held, drop);
}

TEST(Planned, ACycleMayDepartFromManyEqualOnesAtAnyPoint) {
    Dice dice{2};
    const Pattern usual = randomPattern(dice, 30, 6, 2'000);
    for (std::size_t at = 0; at < usual.size(); ++at) {
        std::vector<Pattern> others(4, usual);
        others[0][at].bytes = 3 * usual[at].bytes + unit;
        others[1][at].bytes /= 2;
        others[2][at].variable = 7;  // so one request dies late
        others[3].insert(others[3].begin() + static_cast<std::ptrdiff_t>(at), {at % 6, 0});
        for (const Pattern& other : others) {
            SCOPED_TRACE(testing::Message()
                         << "pattern " << &other - others.data() << " at " << at);
            Workspace& workspace = create(Config::planned());
            for (const Pattern* const pattern : {&usual, &other, &usual}) {
                for (int cycle = 0; cycle < 5; ++cycle) {
                    runChecked(workspace, *pattern);
                }
                EXPECT_EQ(workspace.stats().spilledBytes, 0U);
            }
            EXPECT_EQ(workspace.stats().peakLiveBytes, std::max(peakOf(usual), peakOf(other)));
            getWorkspaceManager().destroyWorkspace(workspace);
        }
    }
}

TEST(Planned, KnowsTheEndOfTheLatestRequestInEachOfManyCycles) {
    Workspace& workspace = create(Config::planned());
    for (const std::size_t bytes : {512U, 512U, 512U, 512U, 128U, 256U}) {
        const auto scope = workspace.notifyScopeEntered();
        EXPECT_EQ(workspace.stats().offset, 0U);
        request(bytes);
        EXPECT_EQ(workspace.stats().offset, workspace.stats().spilledBytes > 0 ? 0 : bytes);
    }
}

TEST(Planned, AShortBatchFitsTheSamePlan) {
    Workspace& workspace = create(Config::planned());
    run(workspace, network(64, true));
    const std::uint64_t allocations = workspace.stats().systemAllocations;
    for (std::size_t batch = 1; batch <= 64; ++batch) {
        run(workspace, network(batch, true));
    }
    EXPECT_EQ(workspace.stats().systemAllocations, allocations);
}

TEST(Planned, ACycleThatStraysSpillsOnceAndIsLearned) {
    const Pattern usual{{0, 512}, {1, 256}, {0, 512}};
    for (const Pattern& stray : {Pattern{{0, 512}, {1, 640}, {0, 512}},  // a larger size
                                 Pattern{{1, 256}, {0, 512}, {0, 512}},  // another order
                                 Pattern{{0, 512}, {1, 256}, {2, 512}},  // a longer life
                                 Pattern{{0, 512}, {1, 256}, {0, 512}, {2, 64}}}) {  // a branch
        Workspace& workspace = manager().createNewWorkspace(Config::planned());
        run(workspace, usual);
        run(workspace, stray);
        EXPECT_GT(workspace.stats().spilledBytes, 0U);
        run(workspace, stray);
        EXPECT_EQ(workspace.stats().spilledBytes, 0U);
    }
}

TEST(Planned, ChangingBatchSizesAndModesSettle) {
    Workspace& workspace = create(Config::planned());
    WorkspaceStats settled;
    for (int round = 0; round < 20; ++round) {
        for (const std::size_t batch : {8U, 64U, 3U, 64U, 17U}) {
            run(workspace, network(batch, true));
            run(workspace, network(batch, false));
        }
        settled = round == 2 ? workspace.stats() : settled;
    }
    EXPECT_EQ(workspace.stats().systemAllocations, settled.systemAllocations);
    EXPECT_EQ(workspace.stats().capacity, settled.capacity);
    EXPECT_LE(overPeak(settled.capacity, workspace), 1.05);
}

TEST(Planned, UnlikePatternsOfSimilarPeakSettleNearThatPeak) {
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice{seed};
        std::vector<Pattern> patterns(2 + seed % 4);
        for (Pattern& pattern : patterns) {
            pattern = withPeak(randomPattern(dice, 40, 3 + dice.below(8), 50'000),
                               90'000 + dice.below(10'000));
        }
        Workspace& workspace = manager().createNewWorkspace(Config::planned());
        settle(workspace, patterns, dice);
        EXPECT_LE(overPeak(workspace.stats().capacity, workspace), 1.15);
    }
}

TEST(Planned, CyclesThatNeverRepeatLevelOffWithinTwiceThePeak) {
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice{seed};
        Workspace& workspace = manager().createNewWorkspace(Config::planned());
        int lateSpills = 0;
        for (int cycle = 0; cycle < 400; ++cycle) {
            run(workspace, randomPattern(dice, 20 + dice.below(80), 2 + 3 * seed, 20'000));
            const WorkspaceStats stats = workspace.stats();
            if (cycle >= 100) {
                lateSpills += stats.spilledBytes > 0 ? 1 : 0;
                ASSERT_LE(overPeak(stats.capacity + stats.spilledBytes, workspace), 2);
            }
        }
        EXPECT_LE(lateSpills, 2);
    }
}

TEST(Planned, SizesThatKeepGrowingSeldomAllocate) {
    Workspace& workspace = create(Config::planned());
    int spills = 0;
    for (std::size_t length = 1; length <= 1000; ++length) {
        run(workspace, {{0, unit * length}, {1, 2 * unit * length}, {0, unit * length}});
        spills += workspace.stats().spilledBytes > 0 ? 1 : 0;
    }
    EXPECT_LE(spills, 50);
    EXPECT_LE(overPeak(workspace.stats().capacity, workspace), 2);
}

TEST(Planned, LearnsACycleOfAHundredThousandArrays) {
    Dice dice{1};
    const Pattern pattern = randomPattern(dice, 125'000, mostVariables, 2000);
    Workspace& workspace = create(Config::planned());
    run(workspace, pattern);
    run(workspace, pattern);
    EXPECT_EQ(workspace.stats().spilledBytes, 0U);
    EXPECT_LE(overPeak(workspace.stats().capacity, workspace), 1.5);
}

TEST(Planned, TrimReturnsToTheLevelOfASmallBatch) {
    Workspace& workspace = create(Config::planned());
    run(workspace, network(1, false));
    const std::size_t small = manager().reservedBytes();
    run(workspace, network(512, false));
    EXPECT_GT(manager().reservedBytes(), small);
    workspace.trim();
    run(workspace, network(1, false));
    EXPECT_EQ(manager().reservedBytes(), small);
}

TEST(Planned, TheInitialSizeOnlyReserves) {
    Workspace& workspace = create(with(Config::planned(), &Config::initialSize, 1024));
    const Pattern chain{{0, 512}, {1, 512}, {0, 512}, {1, 512}};
    run(workspace, chain);
    run(workspace, chain);
    EXPECT_EQ(workspace.stats().systemAllocations, 1U);

    Workspace& small = create(with(with(Config::planned(), &Config::initialSize, 64),
                                   &Config::policySpill, SpillPolicy::Fail),
                              "small");
    run(small, chain);
    EXPECT_EQ(small.stats().capacity, 1024U);
    EXPECT_THROW(run(small, {{0, 2048}}), WorkspaceFullError);
    run(small, chain);
}

TEST(Planned, APatternThatFitsABlockThatCannotGrowIsNotPushedOutByALargerOne) {
    const Pattern small{{0, 256}, {1, 256}};
    const Pattern large{{0, 256}, {1, 256}, {2, 4096}};
    for (const Config& config :
         {with(Config::planned(), &Config::policySpill, SpillPolicy::External),
          with(Config::planned(), &Config::maxSize, 512)}) {
        Workspace& workspace = manager().createNewWorkspace(config);
        for (int round = 0; round < 4; ++round) {
            run(workspace, small);
            EXPECT_TRUE(round == 0 || workspace.stats().spilledBytes == 0);
            run(workspace, large);
        }
        EXPECT_EQ(workspace.stats().capacity, 512U);
    }
}

TEST(Planned, AnArrayDroppedOnAnotherThreadIsLearnedAsLivingOn) {
    Workspace& workspace = create(Config::planned());
    for (int cycle = 0; cycle < 2; ++cycle) {
        const auto scope = workspace.notifyScopeEntered();
        NDArray x = request(512);
        onAnotherThread([&] { x = {}; });
        request(512);
    }
    EXPECT_EQ(workspace.stats().capacity, 1024U);
    EXPECT_EQ(workspace.stats().spilledBytes, 0U);
}

}  // namespace
}  // namespace nd::test
