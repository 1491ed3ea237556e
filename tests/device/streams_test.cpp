// Each thread has a stream, and arrays pass between them.

#include <latch>

#include <nd/train.hpp>

#include "device/device_test.hpp"

namespace nd::test {
namespace {

TEST(Streams, AReadFollowsAnotherThreadsWriteAndAWriteItsRead) {
    NDArray x = full({3}, 2.0F, gpu);
    NDArray seen;
    onAnotherThread([&] { seen = x * 10; });
    x += 1;
    EXPECT_VALUES(x, 3, 3, 3);
    EXPECT_VALUES(seen, 20, 20, 20);
}

TEST(Streams, AHundredThreadsAtOnceShareOneArray) {
    constexpr int count = 100;
    NDArray shared = full({4}, 1.0F, gpu) + 1;
    std::vector<NDArray> results(count);
    std::latch allHaveAStream{count};
    {
        std::vector<std::jthread> threads;
        threads.reserve(count);
        for (int i = 0; i < count; ++i) {
            threads.emplace_back([&, i] {
                const WorkspaceScope scope{"ws"};
                results[i] = sum(shared * i).detach();
                allHaveAStream.arrive_and_wait();
            });
        }
    }
    shared.assign(0);
    EXPECT_VALUES(shared, 0, 0, 0, 0);
    EXPECT_TRUE(isNear(stack(results), arange(count) * 8, 0));
}

TEST_F(Simulated, ThreadsInTurnShareAStreamAndLeaveNoMemory) {
    const auto work = [] {
        const WorkspaceScope scope = manager().getAndActivateWorkspace(fixed(mib), "ws");
        EXPECT_VALUES(sum(ones({5}, gpu)), 5);
    };
    onAnotherThread(work);
    const simulator::Counts before = counts();
    for (int i = 0; i < 50; ++i) {
        onAnotherThread(work);
    }
    EXPECT_EQ(counts().streams, before.streams);
    EXPECT_LE(counts().deviceBytes, before.deviceBytes);
}

TEST(Streams, EachOfAHundredBatchesFromARingOfThreeSumsToOne) {
    for (const MirroringPolicy mirroring : {MirroringPolicy::Full, MirroringPolicy::HostOnly}) {
        Workspace& ring =
            manager().createNewWorkspace(with(fixedRing(std::size_t{3} * 400, SpillPolicy::Fail),
                                              &Config::policyMirroring, mirroring),
                                         "ring", gpu);
        std::vector<NDArray> sums;
        std::vector<NDArray> places;
        for (int i = 0; i < 100; ++i) {
            NDArray batch;
            {
                const WorkspaceScope scope = ring.notifyScopeEntered();
                batch = zeros({100}, gpu);
                i % 2 == 0 ? static_cast<void>(batch[i].assign(1))
                           : static_cast<void>(batch.data<float>()[i] = 1);
            }
            onAnotherThread([&] {
                sums.push_back(sum(batch));
                places.push_back(argmax(batch));
                batch = {};
            });
        }
        EXPECT_TRUE(isNear(stack(sums), ones({100}), 0));
        EXPECT_TRUE(isNear(stack(places), arange(100), 0));
        manager().destroyWorkspace(ring);
    }
}

TEST_F(Simulated, APrefetcherFillsRingsOnTwoGpusInTurn) {
    const auto fill = [](std::int64_t number, Device device, train::Batch& batch) {
        batch.push_back(full({50}, number).to(device));
    };
    train::Prefetcher prefetcher{fill,
                                 {.workers = 3, .end = 60, .devices = {gpu, Device::cuda(1)}}};
    std::vector<NDArray> sums;
    for (train::Batch batch; prefetcher.next(batch);) {
        sums.push_back(sum(batch[0]));
    }
    ASSERT_EQ(sums.size(), 60U);
    for (int i = 0; i < 60; ++i) {
        EXPECT_EQ(sums[i].device(), Device::cuda(i % 2));
        EXPECT_EQ(sums[i].item<int>(), 50 * i);
    }
}

}  // namespace
}  // namespace nd::test
