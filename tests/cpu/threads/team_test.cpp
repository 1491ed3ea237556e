#include "cpu/threads/team.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "cpu/threads/pool_account.hpp"
#include "support/thread_limit.hpp"

namespace nd::detail::cpu {
namespace {

using namespace std::chrono_literals;

TEST(Team, GivesEachItemToExactlyOneMember) {
    const test::ThreadLimit limit{3};
    for (const std::int64_t count : {0, 1, 2, 3, 4, 100}) {
        std::vector<int> visits(count);
        parallelFor(count, 1, [&](std::int64_t begin, std::int64_t end) {
            for (std::int64_t i = begin; i < end; ++i) {
                ++visits[i];
            }
        });
        EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
}

TEST(Team, BalancesEachItemToExactlyOneMember) {
    for (const int threads : {1, 2, 6}) {
        const test::ThreadLimit limit{threads};
        for (const std::int64_t count : {0, 1, 7, 100, 101}) {
            std::vector<std::atomic<int>> visits(count);
            Team{threads}.balance(count, 3, [&](std::int64_t begin, std::int64_t end, int) {
                for (std::int64_t i = begin; i < end; ++i) {
                    ++visits[i];
                }
            });
            EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
        }
    }
}

// If the members run one after another, the first takes all, and nobody waits.
TEST(Team, GivesThePiecesOfAStalledMemberToAnother) {
    const test::ThreadLimit limit{2};
    std::atomic<int> doneByFirst = 0;
    Team{2}.balance(10, 1, [&](std::int64_t, std::int64_t, int member) {
        doneByFirst += member == 0 ? 1 : 0;
        for (int naps = 0; member == 1 && doneByFirst < 9 && naps < 5000; ++naps) {
            std::this_thread::sleep_for(1ms);
        }
    });
    EXPECT_GE(doneByFirst, 9);
}

TEST(Team, GoesToOneCallerAtATime) {
    const test::ThreadLimit limit{3};
    {
        const Team first{8};
        EXPECT_EQ(first.size(), 3);
        EXPECT_EQ(Team{8}.size(), 1);
    }
    EXPECT_EQ(Team{2}.size(), 2);
}

TEST(Team, GoesToOnlyAFewLiveThreadsIfItIsLarge) {
    const test::ThreadLimit limit{128};
    EXPECT_EQ(Team{2}.size(), 2);
    std::vector<int> sizes;
    const std::function<void(int)> nest = [&](int threads) {
        std::jthread{[&] {
            sizes.push_back(Team{2}.size());
            if (threads > 1) {
                nest(threads - 1);
            }
        }}.join();
    };
    nest(5);
    nest(1);
    EXPECT_EQ(sizes, (std::vector{2, 2, 2, 1, 1, 2}));
}

TEST(LibraryThreads, SetsTheCountForOneCallAndRestoresTheCallers) {
    const test::ThreadLimit limit{3};
    const int before = omp_get_max_threads();
    omp_set_num_threads(7);
    {
        const LibraryThreads threads;
        EXPECT_EQ(omp_get_max_threads(), 3);
    }
    EXPECT_EQ(omp_get_max_threads(), 7);
    omp_set_num_threads(before);
}

/// Notes regions that each wait for the scheduler until the pool rests, and counts them.
int stallsUntilRest(PoolAccount& account, PoolAccount::Time& now) {
    int stalls = 0;
    for (; stalls < 100 && !account.isResting(now); ++stalls, now += 8ms) {
        account.noteRegion(now, now + 8ms, 190us);
    }
    return stalls;
}

TEST(PoolAccount, DoesNotRestForTheTimeThatThreadsTakeToStart) {
    PoolAccount account;
    const PoolAccount::Time start{1h};
    account.noteRegion(start, start + 40ms, 100us);
    account.noteRegion(start + 40ms, start + 48ms, 100us);
    EXPECT_FALSE(account.isResting(start + 48ms));
}

TEST(PoolAccount, RestsOnABusyMachineAndThenTriesAgain) {
    PoolAccount account;
    PoolAccount::Time now{1h};
    EXPECT_LT(stallsUntilRest(account, now), 5);
    now += 1s;
    EXPECT_EQ(stallsUntilRest(account, now), 2) << "one to wake the threads, and one that counts";
    EXPECT_TRUE(account.isResting(now + 300ms));
    EXPECT_FALSE(account.isResting(now + 1s));
}

TEST(PoolAccount, ForgivesARareStallButNotARunOfThem) {
    PoolAccount account;
    PoolAccount::Time now{1h};
    for (int i = 0; i < 100'000; ++i, now += 100us) {
        account.noteRegion(now, now + 100us, 190us);
    }
    const int stalls = stallsUntilRest(account, now);
    EXPECT_GT(stalls, 1);
    EXPECT_LT(stalls, 5);
}

}  // namespace
}  // namespace nd::detail::cpu
