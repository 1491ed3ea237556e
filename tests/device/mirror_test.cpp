// Mirrored memory: which side is current, and what each policy does on a device.

#include <deque>
#include <random>

#include "device/device_test.hpp"
#include "support/device.hpp"
#include "support/temp_folder.hpp"
#include "workspace/policies.hpp"

namespace nd::test {
namespace {

using simulator::Counts;

[[maybe_unused]] const auto* const environment = ::testing::AddGlobalTestEnvironment(new NeedsGpu);

TEST(Mirror, EachSideSeesWhatTheOtherWrote) {
    NDArray x = array({1.0F, 2.0F, 3.0F}, gpu);
    const NDArray doubled = x * 2;
    x.data<float>()[0] = 10;  // while the product may still be to come
    x += 1;
    x.data<float>()[2] = -4;
    EXPECT_VALUES(x * 1, 11, 3, -4);
    EXPECT_VALUES(doubled, 2, 4, 6);
    EXPECT_EQ(doubled.device(), gpu);
}

TEST(Mirror, ViewsCrossBetweenDevicesWithTheirDtypeConverted) {
    const NDArray x = reshape(arange(6), {2, 3});
    EXPECT_VALUES(transpose(x).to(gpu), 0, 3, 1, 4, 2, 5);
    EXPECT_VALUES(flip(x.to(gpu)).to(Device::cpu()), 5, 4, 3, 2, 1, 0);
    const NDArray target = zeros({2, 2, 3}, gpu);
    target[1].assign(x[0]);
    EXPECT_VALUES(target, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 1, 2);
    x[0].assign(target[1][1] + 7);
    EXPECT_VALUES(x, 7, 8, 9, 3, 4, 5);
}

TEST(Mirror, AnOpOnTwoDevicesNamesBoth) {
    const NDArray here = ones({2, 2});
    const NDArray there = ones({2, 2}, gpu);
    for (const std::string& message :
         {messageOf([&] { return here + there; }), messageOf([&] { return matmul(there, here); }),
          messageOf([&] { return concatenate({here, there}); }),
          messageOf([&] { return where(here > 0, there, there); }),
          messageOf([&] { return linear(there, there, here[0]); }),
          messageOf([&] { return layerNorm(there, here[0], there[0]); }),
          messageOf([&] { return add(there, there, Out{here}); }),
          messageOf([&] { return conv(ones({1, 1, 3}, gpu), ones({1, 1, 2})); })}) {
        EXPECT_THAT(message,
                    ::testing::AllOf(::testing::HasSubstr("cpu"), ::testing::HasSubstr("cuda:0")));
    }
    EXPECT_ERROR(ones({1}, Device::cuda(99)), Error, "cuda:99 is not available: the GPUs have");
}

TEST(Mirror, AGradientReturnsToTheDeviceOfItsLeaf) {
    NDArray x = array({1.0F, 2.0F});
    x.setRequiresGrad(true);
    sum(square(x.to(gpu))).backward();
    EXPECT_EQ(x.grad().device(), Device::cpu());
    EXPECT_VALUES(x.grad(), 2, 4);

    const NDArray w = ones({2, 2}).setRequiresGrad();
    (sum(matmul(ones({3, 2}, DType::Float32, gpu), w.to(gpu))) + sum(w.to(gpu)[1])).backward();
    EXPECT_VALUES(w.grad(), 3, 3, 4, 4);
}

TEST(Mirror, SavingTakesNothingFromTheCallersWorkspace) {
    const NDArray x = arange(6, gpu);
    const TempFolder folder;
    const WorkspaceScope scope{"saving"};
    save(folder / "x.npy", x);
    EXPECT_EQ(scope->stats().peakLiveBytes, 0);
}

TEST_F(Simulated, AnArrayThatAnotherThreadDropsIsFreeForThatThread) {
    constexpr std::int64_t bytes = 64 << 20;
    NDArray large = empty({bytes}, DType::UInt8, gpu);
    simulatorControl()->setCapacity(simulatorControl()->counts().deviceBytes + bytes / 2);
    std::jthread{[&] {
        large = {};
        EXPECT_NO_THROW(empty({bytes}, DType::UInt8, gpu));
    }}.join();
}

TEST(Mirror, IsPrintedAndSaved) {
    const NDArray x = transpose(reshape(arange(6, gpu), {2, 3}));
    EXPECT_THAT(toString(x), ::testing::HasSubstr("[2, 5]"));
    const TempFolder folder;
    save(folder / "x.npy", x);
    saveAll(folder / "x.safetensors", {{"x", x}});
    EXPECT_VALUES(load(folder / "x.npy"), 0, 3, 1, 4, 2, 5);
    EXPECT_VALUES(loadAll(folder / "x.safetensors").at("x"), 0, 3, 1, 4, 2, 5);
}

TEST(Mirror, AMappedWorkspaceRefusesAGpu) {
    const Config mapped = with(fixed(8 * kib), &Config::policyLocation, LocationPolicy::Mmap);
    EXPECT_ERROR(&manager().createNewWorkspace(mapped, "a", gpu), WorkspaceError, "Mmap");
    const WorkspaceScope scope = create(mapped).notifyScopeEntered();
    EXPECT_ERROR(ones({1}, gpu), WorkspaceError, "Mmap");
    EXPECT_VALUES(ones({1}), 1);
}

TEST(Mirror, NoMemoryIsAnErrorAfterWhichSmallerRequestsWork) {
    const auto askTooMuch = [] {
        EXPECT_ERROR(empty({1LL << 42}, gpu), OutOfMemoryError, "cuda:0 refused");
        EXPECT_VALUES(sum(ones({3}, gpu)), 3);
    };
    askTooMuch();
    for (int cycle = 0; cycle < 3; ++cycle) {
        const WorkspaceScope scope{"ws"};
        askTooMuch();
    }
}

TEST(Mirror, PinnedBytesAreNotLentAgainWhileTheDeviceReadsThem) {
    Workspace& spilling = create(
        {.policyLearning = LearningPolicy::None, .policyMirroring = MirroringPolicy::HostOnly});
    const NDArray copy = empty({70'000}, gpu);
    {
        const WorkspaceScope scope = spilling.notifyScopeEntered();
        copy.assign(full(copy.shape(), 1.0F, gpu));
    }
    const NDArray next = empty(copy.shape(), gpu);
    std::fill_n(next.data<float>(), next.size(), 2.0F);
    EXPECT_VALUES(sum(copy), 70'000);
    EXPECT_VALUES(sum(next), 140'000);
}

TEST_F(Simulated, ASideIsCopiedOnlyWhenItIsReadAndOutOfDate) {
    NDArray x = ones({mib}).to(gpu) + 1;
    const auto copies = [&](const auto& call) {
        const Counts before = counts();
        call();
        return std::pair{counts().uploads - before.uploads, counts().downloads - before.downloads};
    };
    using Copies = std::pair<std::uint64_t, std::uint64_t>;
    EXPECT_EQ(copies([&] { x += exp(x); }), Copies(0, 0));
    EXPECT_EQ(copies([&] { x.data<const float>(); }), Copies(0, 1));
    EXPECT_EQ(copies([&] { x.data<const float>(), sum(x), x.data<const float>(); }), Copies(0, 0));
    EXPECT_EQ(copies([&] { x.data<float>(), x.data<float>(); }), Copies(0, 0));
    EXPECT_EQ(copies([&] { sum(x), sum(x), x.data<const float>(); }), Copies(1, 0));
}

TEST_F(Simulated, OnlyWhatTheHostTouchesIsPinnedAndNoOpWaits) {
    const std::size_t pinned = counts().pinnedBytes;
    const WorkspaceScope scope{"ws"};
    NDArray total;
    EXPECT_EQ(rise(&Counts::waits, [&] { total = sum(ones({mib}, gpu) * 2); }), 0U);
    EXPECT_VALUES(total, 2 * mib);
    EXPECT_LT(counts().pinnedBytes, pinned + mib);
}

TEST_F(Simulated, HostOnlyTakesNoDeviceMemory) {
    leaveRoomFor(0);
    Workspace& workspace =
        create(with(Config::planned(), &Config::policyMirroring, MirroringPolicy::HostOnly));
    for (int cycle = 0; cycle < 3; ++cycle) {
        const WorkspaceScope scope = workspace.notifyScopeEntered();
        const NDArray x = ones({40, 40}, gpu);
        EXPECT_VALUES(sum(matmul(x, x)), 64000);
    }
}

TEST_F(Simulated, AWorkspaceHasABlockOnEachDeviceAndGivesThemBack) {
    const Device second = Device::cuda(1);
    Workspace& workspace = manager().createNewWorkspace(fixed(mib), "ws", second);
    const std::size_t before = counts().deviceBytes;
    {
        const WorkspaceScope scope = workspace.notifyScopeEntered();
        EXPECT_EQ(rise(&Counts::allocations, [&] { ones({8}, second); }), 0U);
        const NDArray x = (arange(3, second) + 1).to(gpu) * 2;
        EXPECT_VALUES(x.to(second) + 1, 3, 5, 7);
        EXPECT_ERROR(x + x.to(second), Error, "cuda:1");
    }
    EXPECT_EQ(workspace.stats().capacity, 2 * mib);
    manager().destroyWorkspace("ws");
    EXPECT_LE(counts().deviceBytes, before - mib);
}

TEST_F(Simulated, ACycleThatRunsOutOfMemoryLeavesTheNextOnesRight) {
    const auto cycle = [](std::size_t count) {
        const WorkspaceScope scope{"ws"};
        const NDArray x = ones({count}, gpu);
        return sum(x + x * 2).item<double>();
    };
    leaveRoomFor(4 * mib);
    for (int round = 0; round < 3; ++round) {
        EXPECT_EQ(cycle(1000), 3000);
        EXPECT_ERROR(cycle(3 * mib / 4), OutOfMemoryError, "cuda:0");
        EXPECT_EQ(cycle(mib / 8), 3 * mib / 8);
    }
}

std::vector<Policy> devicePolicies() {
    std::vector<Policy> policies;
    for (const Policy& policy : allPolicies()) {
        if (policy.config.policyLocation == LocationPolicy::Ram) {
            policies.push_back(policy);
            policies.push_back(
                {policy.name + "HostOnly",
                 with(policy.config, &Config::policyMirroring, MirroringPolicy::HostOnly)});
        }
    }
    return policies;
}

class EveryPolicy : public ::testing::TestWithParam<Policy> {
protected:
    void TearDown() override {
        manager().destroyAllWorkspacesForCurrentThread();
        EXPECT_EQ(manager().reservedBytes(), reservedBefore_);
    }

    static Workspace& workspace() {
        return manager().getWorkspaceForCurrentThread(GetParam().config, "ws");
    }

private:
    std::size_t reservedBefore_ = manager().reservedBytes();
};

// Nothing is read before the end, so the device is many cycles behind the host.
TEST_P(EveryPolicy, ReusesBytesInStreamOrderAndSettles) {
    const NDArray totals = zeros({30}, gpu);
    std::uint64_t allocations = 0;
    for (int cycle = 0; cycle < 30; ++cycle) {
        allocations = cycle == 5 ? workspace().stats().systemAllocations : allocations;
        const WorkspaceScope scope = workspace().notifyScopeEntered();
        const NDArray x = empty({100}, gpu);
        std::fill_n(x.data<float>(), 100, static_cast<float>(cycle));
        totals[cycle].assign(sum(x * 2 + x));
    }
    EXPECT_TRUE(isNear(totals, arange(30) * 300, 0));
    EXPECT_EQ(workspace().stats().systemAllocations, allocations);
    EXPECT_EQ(workspace().stats().spilledBytes, 0U);
}

TEST_P(EveryPolicy, AnEscapedArrayIsIntactOrStale) {
    for (int cycle = 0; cycle < 4; ++cycle) {
        std::array<NDArray, 2> escaped;
        for (std::array<NDArray, 2> other; std::array<NDArray, 2> * made : {&escaped, &other}) {
            const WorkspaceScope scope = workspace().notifyScopeEntered();
            const float value = made == &escaped ? 3 : 4;
            *made = {full({2}, value, gpu), array({value, value}, gpu)};
        }
        for (const NDArray& x : escaped) {
            if (GetParam().keepsEscapes()) {
                EXPECT_VALUES(x + 1, 4, 4);
            } else {
                EXPECT_THROW(x + 1, StaleArrayError);
                EXPECT_THROW(x.data<const float>(), StaleArrayError);
            }
        }
    }
}

// Each array has a model on the host. Writes come from either side, and from other threads.
TEST_P(EveryPolicy, RandomProgramsKeepEachArrayAsItsModel) {
    struct Value {
        NDArray array;
        float model = 0;
    };
    std::minstd_rand random{7};
    std::deque<std::pair<NDArray, float>> sums;
    for (int cycle = 0; cycle < 25; ++cycle) {
        const WorkspaceScope scope = workspace().notifyScopeEntered();
        std::array<Value, 4> values;
        for (int step = 0; step < 12; ++step) {
            auto& [x, model] = values[random() % values.size()];
            const auto action = x.defined() ? random() % 7 : 0;
            const auto keepSum = [&] {
                const WorkspaceScope outside = manager().scopeOutOfWorkspaces();
                sums.emplace_back(sum(x), model * static_cast<float>(x.size()));
            };
            try {
                if (action == 0) {
                    x = full({1 + random() % 100}, static_cast<float>(step), gpu);
                    model = static_cast<float>(step);
                } else if (action == 1) {
                    std::fill_n(x.data<float>(), x.size(), model += 2);
                } else if (action == 2) {
                    onAnotherThread([&] { x += 1; });
                    model += 1;
                } else if (action == 3) {
                    onAnotherThread([&] { keepSum(), x = {}; });
                } else if (action == 4) {
                    onAnotherThread(keepSum);
                } else if (action == 5) {
                    x = x * 2;
                    model *= 2;
                } else {
                    keepSum();
                }
            } catch (const WorkspaceFullError&) {
                EXPECT_TRUE(GetParam().mayRefuse());
            }
        }
    }
    for (const auto& [total, expected] : sums) {
        ASSERT_EQ(total.item<float>(), expected);
    }
}

INSTANTIATE_TEST_SUITE_P(, EveryPolicy, ::testing::ValuesIn(devicePolicies()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace nd::test
