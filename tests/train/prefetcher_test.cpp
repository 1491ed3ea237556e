#include <atomic>
#include <set>
#include <thread>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/errors.hpp"
#include "support/thread_limit.hpp"

namespace nd::train {
namespace {

void fillWithNumber(std::int64_t number, Device device, Batch& batch) {
    batch.push_back(full({300 + number % 5}, number, device));
}

bool holds(const Batch& batch, std::int64_t number) {
    return batch.size() == 1 && all(batch[0] == number).item<bool>();
}

TEST(Prefetcher, HandsBatchesOverInOrderAndNeverChangesOneThatIsKept) {
    const std::size_t reserved = getWorkspaceManager().reservedBytes();
    for (const int workers : {1, 3}) {
        std::map<std::int64_t, Batch> kept;
        {
            Prefetcher prefetcher{fillWithNumber, {.workers = workers, .first = 10, .end = 210}};
            Batch batch;
            std::int64_t number = 10;
            for (; prefetcher.next(batch); ++number) {
                ASSERT_TRUE(holds(batch, number));
                EXPECT_TRUE(batch[0].isAttached());
                if (number % 7 == 0) {
                    kept[number] = batch;
                    std::this_thread::yield();
                }
            }
            EXPECT_EQ(number, 210);
            EXPECT_FALSE(prefetcher.next(batch));
        }
        for (const auto& [number, batch] : kept) {
            EXPECT_TRUE(holds(batch, number));
        }
    }
    EXPECT_EQ(getWorkspaceManager().reservedBytes(), reserved);
}

TEST(Prefetcher, HasARingForEachDeviceThatSettlesAndStaysFewBatchesAhead) {
    std::atomic<std::int64_t> taken = 0;
    std::map<std::string, std::set<std::uint64_t>> allocations;
    {
        Prefetcher prefetcher{[&](std::int64_t number, Device device, Batch& batch) {
                                  EXPECT_LE(number, taken + 2);
                                  EXPECT_EQ(numThreads(), 1);
                                  fillWithNumber(number, device, batch);
                                  const Workspace& ring =
                                      *getWorkspaceManager().getCurrentWorkspace();
                                  if (number >= 100) {
                                      allocations[ring.id()].insert(ring.stats().systemAllocations);
                                  }
                              },
                              {.devices = {Device::cpu(), Device::cpu()}}};
        for (Batch batch; taken < 300; ++taken) {
            prefetcher.next(batch);
        }
    }
    EXPECT_THAT(allocations,
                ::testing::ElementsAre(::testing::Pair(::testing::_, ::testing::SizeIs(1)),
                                       ::testing::Pair(::testing::_, ::testing::SizeIs(1))));
}

TEST(Prefetcher, GivesTheBatchesBeforeAnErrorAndThenThatError) {
    for (const int workers : {1, 2, 5}) {
        Prefetcher prefetcher{[](std::int64_t number, Device device, Batch& batch) {
                                  if (number >= 3) {
                                      throw std::out_of_range{"batch " + std::to_string(number)};
                                  }
                                  fillWithNumber(number, device, batch);
                              },
                              {.workers = workers}};
        Batch batch;
        for (int number = 0; number < 3; ++number) {
            EXPECT_TRUE(prefetcher.next(batch) && holds(batch, number));
        }
        EXPECT_ERROR(prefetcher.next(batch), std::out_of_range, "batch 3");
        EXPECT_ERROR(prefetcher.next(batch), std::out_of_range, "batch 3");
    }
}

TEST(Prefetcher, NamesWhatIsOutOfRange) {
    EXPECT_ERROR((Prefetcher{fillWithNumber, {.workers = 0}}), Error,
                 "workers: the count must be from 1");
    EXPECT_ERROR((Prefetcher{fillWithNumber, {.first = 2, .end = 1}}), Error,
                 "batch numbers that rise");
    EXPECT_ERROR((Prefetcher{fillWithNumber, {.devices = {Device::cuda(99)}}}), Error,
                 "not available");
}

TEST(WorkerGroup, TakesThreadsAndGivesThemBackInAnyOrder) {
    const test::ThreadLimit limit{4};
    for (const bool firstEndsFirst : {true, false}) {
        std::optional<WorkerGroup> first{3};
        EXPECT_EQ(numThreads(), 1);
        std::optional<Prefetcher> second{Prefetcher{fillWithNumber, {.workers = 2}}};
        EXPECT_EQ(numThreads(), 1);
        firstEndsFirst ? first.reset() : second.reset();
        EXPECT_EQ(numThreads(), firstEndsFirst ? 2 : 1);
        first.reset();
        second.reset();
        EXPECT_EQ(numThreads(), 4);
    }
}

TEST(WorkerGroup, LeavesWhatTheUserSetInTheMeantime) {
    const test::ThreadLimit limit{4};
    std::optional<WorkerGroup> before{2};
    setNumThreads(7);
    EXPECT_EQ(numThreads(), 7);
    std::optional<WorkerGroup> after{3};
    before.reset();
    EXPECT_EQ(numThreads(), 4);
    after.reset();
    EXPECT_EQ(numThreads(), 7);
}

}  // namespace
}  // namespace nd::train
