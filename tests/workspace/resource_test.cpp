#include <dlfcn.h>

#include <memory_resource>
#include <optional>

#include <gtest/gtest.h>

#include "support/heap_probe.hpp"
#include "workspace/workspace_support.hpp"

namespace nd::test {
namespace {

using Bytes = std::pmr::vector<std::uint8_t>;

/// A container that is made in one cycle of `workspace`, and outlives it.
Bytes outliveCycle(Workspace& workspace, std::size_t count, std::uint8_t mark) {
    const auto scope = workspace.notifyScopeEntered();
    return {count, mark, workspace.resource()};
}

TEST(Resource, ServesContainersFromTheBlock) {
    const WorkspaceScope scope{fixed(kib), "ws"};
    {
        const Bytes bytes(100, 1, scope->resource());
        EXPECT_EQ(scope->stats().offset, 104U);
        EXPECT_EQ(addressOf(request(8)), reinterpret_cast<std::uintptr_t>(bytes.data()) + 104);
        const Bytes spilled(2 * kib, 1, scope->resource());
        EXPECT_EQ(scope->stats().liveBytes, 104 + 2 * kib);
    }
    EXPECT_EQ(scope->stats().liveBytes, 0U);
}

TEST(Resource, GrowingContainersAreLearnedAndThenUseNoHeap) {
    Workspace& workspace = create(Config::planned());
    for (int cycle = 0; cycle < 4; ++cycle) {
        const HeapCounter heap;
        {
            const auto scope = workspace.notifyScopeEntered();
            std::pmr::vector<std::pmr::string> lines{workspace.resource()};
            for (std::size_t i = 0; i < 100; ++i) {
                lines.emplace_back(i, 'x');
            }
        }
        EXPECT_TRUE(cycle == 0 || heap.calls() == 0) << "cycle " << cycle;
    }
}

TEST(Resource, HonoursAnyAlignmentAndGivesEmptyRequestsAnAddress) {
    Workspace& workspace = create(fixed(8 * kib));
    std::pmr::memory_resource& resource = *workspace.resource();
    const auto check = [&] {
        for (std::size_t alignment = 1; alignment <= 16 * kib; alignment *= 2) {
            void* const first = resource.allocate(0, alignment);
            void* const second = resource.allocate(3, alignment);
            EXPECT_NE(first, second);
            EXPECT_EQ(reinterpret_cast<std::uintptr_t>(second) % alignment, 0U);
            resource.deallocate(first, 0, alignment);
            resource.deallocate(second, 3, alignment);
        }
    };
    check();
    const auto scope = workspace.notifyScopeEntered();
    check();
    EXPECT_EQ(workspace.stats().liveBytes, 0U);
}

TEST(Resource, RefusesASizeThatRoundingWouldWrapAndServesAnEmptyOneInEachCycle) {
    for (const Config& configuration : {fixed(8 * kib), Config::planned()}) {
        Workspace& workspace = create(configuration);
        std::pmr::memory_resource& resource = *workspace.resource();
        for (int cycle = 0; cycle < 5; ++cycle) {
            const auto scope = workspace.notifyScopeEntered();
            void* const empty = resource.allocate(0, 1);
            EXPECT_EQ(workspace.stats().liveBytes, configuration.alignment);
            for (const volatile std::size_t bytes : {SIZE_MAX, SIZE_MAX - 63, SIZE_MAX - 64}) {
                EXPECT_THROW(static_cast<void>(resource.allocate(bytes, 1)), OutOfMemoryError);
            }
            resource.deallocate(empty, 0, 1);
            EXPECT_EQ(workspace.stats().liveBytes, 0U);
        }
        getWorkspaceManager().destroyWorkspace(workspace);
    }
}

TEST(Resource, UsesTheHeapWhileClosedAndOnOtherThreads) {
    Workspace& workspace = create(fixed(kib, SpillPolicy::Fail));
    const Bytes closed(2 * kib, 1, workspace.resource());
    const auto scope = workspace.notifyScopeEntered();
    onAnotherThread([&] { const Bytes elsewhere(2 * kib, 2, workspace.resource()); });
    EXPECT_EQ(workspace.stats().peakLiveBytes, 0U);
    EXPECT_THROW(Bytes(2 * kib, 3, workspace.resource()), WorkspaceFullError);
    EXPECT_TRUE(allAre(closed, 1));
}

TEST(Resource, BytesOutliveTheirCycleTheirWorkspaceAndTheirThread) {
    const std::size_t before = manager().reservedBytes();
    std::vector<Bytes> kept;
    onAnotherThread([&] {
        Workspace& workspace = create(fixed(kib));
        kept.push_back(outliveCycle(workspace, 100, 0));
        kept.push_back(outliveCycle(workspace, 2 * kib, 1));
        workspace.trim();
        kept.push_back(outliveCycle(workspace, 100, 2));
        manager().destroyWorkspace(workspace);
        kept.push_back(outliveCycle(create(fixed(kib)), 100, 3));
    });
    EXPECT_EQ(manager().reservedBytes(), before + 5 * kib);  // three blocks and a spill
    for (std::uint8_t i = 0; i < 4; ++i) {
        kept[i].resize(4 * kib, i);
        EXPECT_TRUE(allAre(kept[i], i));
    }
    EXPECT_EQ(manager().reservedBytes(), before);
}

TEST(Resource, ABlockThatIsFreeAgainByTheNextCycleIsKept) {
    Workspace& workspace = create(fixed(kib));
    for (int cycle = 0; cycle < 5; ++cycle) {
        EXPECT_TRUE(allAre(outliveCycle(workspace, 100, 7), 7));
    }
    EXPECT_EQ(workspace.stats().systemAllocations, 1U);
}

TEST(Resource, ReleasingNeedsNoMemory) {
    const std::size_t before = manager().reservedBytes();
    Workspace& workspace = create(fixed(kib));
    std::optional<Bytes> first = outliveCycle(workspace, 100, 1);
    std::optional<Bytes> second = outliveCycle(workspace, 100, 2);
    {
        const auto scope = workspace.notifyScopeEntered();
        const FailingHeap noMemory{0, FailingHeap::Failures::All};
        first.reset();
    }
    manager().destroyWorkspace(workspace);
    {
        const FailingHeap noMemory{0, FailingHeap::Failures::All};
        second.reset();
    }
    EXPECT_EQ(manager().reservedBytes(), before);
}

TEST(AddressSanitizer, SeesTheFreeBytesOfABlockAsPoisoned) {
    const auto isPoisoned = reinterpret_cast<int (*)(const volatile void*)>(
        dlsym(RTLD_DEFAULT, "__asan_address_is_poisoned"));
    if (isPoisoned == nullptr) {
        GTEST_SKIP() << "needs AddressSanitizer: configure with -DND_SANITIZE=address";
    }
    for (const std::size_t capacity : {kib, mib}) {  // from the heap, and mapped
        NDArray escaped;
        const std::uint8_t* kept = nullptr;
        {
            const WorkspaceScope scope{fixed(capacity), std::to_string(capacity)};
            EXPECT_TRUE(isPoisoned(bytesOf(request(64)).data() + 64));
            escaped = request(64);
            kept = bytesOf(escaped).data();
            EXPECT_TRUE(isPoisoned(kept - 1));
            EXPECT_FALSE(isPoisoned(kept) || isPoisoned(kept + 63));
        }
        EXPECT_TRUE(isPoisoned(kept));
    }
}

}  // namespace
}  // namespace nd::test
