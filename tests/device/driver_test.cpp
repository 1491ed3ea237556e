// How nd gets along with CUDA's driver, and with other users of it in the process.

#include <sys/wait.h>
#include <unistd.h>

#include "device/device_test.hpp"

namespace nd::test {
namespace {

using ::testing::HasSubstr;

/// Calls a function of NVIDIA's driver, and returns its status.
template <class... Arguments>
int callDriver(const char* name, Arguments... arguments) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

void* currentContext() {
    void* context = nullptr;
    EXPECT_EQ(callDriver("cuCtxGetCurrent", &context), 0);
    return context;
}

/// Uses a kernel of nd's, cuBLAS, cuDNN and CUB, and gives `4 * 9 * 3'000 * x`.
NDArray useAllLibraries(const NDArray& x) {
    const NDArray images = ones({1, 4, 3, 3}, DType::Float64, x.device());
    const NDArray row = sort(broadcastTo(ravel(conv(images, images)), {3'000}));
    return matmul(row, onesLike(row) * x);
}

TEST(RealGpu, AThreadKeepsItsCurrentContext) {
    onAnotherThread([] {
        const Replay replayed{
            gpu, [](ArrayList given) { return std::vector{useAllLibraries(given[0])}; }};
        const auto work = [&] {
            for (int i = 0; i < 4; ++i) {
                EXPECT_VALUES(replayed({i})[0], 108'000.0 * i);
            }
            replayed.workspace().trim();
        };
        work();
        EXPECT_EQ(currentContext(), nullptr);
        void* own = nullptr;
        ASSERT_EQ(callDriver("cuCtxCreate_v2", &own, 0U, 0), 0);
        work();
        EXPECT_EQ(currentContext(), own);
        EXPECT_EQ(callDriver("cuCtxDestroy_v2", own), 0);
    });
}

TEST_F(Simulated, EachGpuRunsAllLibrariesAndLeavesNoContextCurrent) {
    for (const Device device : {gpu, Device::cuda(1)}) {
        const Replay replayed{
            device, [](ArrayList given) { return std::vector{useAllLibraries(given[0])}; }};
        for (int i = 0; i < 4; ++i) {
            EXPECT_VALUES(replayed({i})[0], 108'000.0 * i);
            EXPECT_FALSE(simulatorControl()->hasCurrentContext());
        }
        EXPECT_EQ(replayed.stats().replays, 2U);
    }
}

/// Returns the number of replays.
std::uint64_t useLibrariesWithPinnedScratch(Device device) {
    const NDArray result = zeros({}, device);
    const Replay replayed{
        device,
        [&](ArrayList given) {
            result.assign(useAllLibraries(given[0]));
            return std::vector<NDArray>{};
        },
        with(Config::planned(), &Config::policyMirroring, MirroringPolicy::HostOnly)};
    for (int i = 0; i < 5; ++i) {
        replayed({i});
        EXPECT_VALUES(result, 108'000.0 * i);
    }
    return replayed.stats().replays;
}

TEST(Driver, LibrariesGetDeviceMemoryWhereScratchIsPinned) {
    EXPECT_EQ(useLibrariesWithPinnedScratch(gpu), 3U);
}

TEST_F(Simulated, WithoutAPoolABorrowedWorkAreaIsNotReplayed) {
    EXPECT_EQ(useLibrariesWithPinnedScratch(Device::cuda(1)), 0U);
}

TEST_F(Simulated, AFunctionRunsEagerlyIfItsGraphIsRefused) {
    NDArray total = zeros({}, gpu);
    const Replay add{gpu, [&](ArrayList given) {
                         total += given[0];
                         return std::vector{total * 1};
                     }};
    simulatorControl()->setSpoilsCaptures(true);
    for (int i = 1; i < 6; ++i) {
        EXPECT_VALUES(add({i})[0], 0.5 * i * (i + 1));
    }
    simulatorControl()->setSpoilsCaptures(false);
    EXPECT_EQ(add.stats().replays, 0U);
    EXPECT_THAT(add.stats().obstacle, HasSubstr("refused"));
}

// A wait for the whole device, by any thread, spoils a capture that is under way.
TEST(RealGpu, AFunctionRunsEagerlyIfAnotherThreadSpoilsItsCapture) {
    NDArray total = zeros({}, gpu);
    const std::jthread spoiler{[](const std::stop_token& stop) {
        void* primary = nullptr;
        ASSERT_EQ(callDriver("cuDevicePrimaryCtxRetain", &primary, 0), 0);
        ASSERT_EQ(callDriver("cuCtxSetCurrent", primary), 0);
        while (!stop.stop_requested()) {
            callDriver("cuCtxSynchronize");
        }
    }};
    int refusals = 0;
    for (int round = 0; round < 100 && refusals < 3; ++round) {
        const Replay add{gpu, [&](ArrayList) {
                             for (int i = 0; i < 200; ++i) {
                                 total += 1;
                             }
                             return std::vector<NDArray>{};
                         }};
        add();
        add();
        refusals += add.stats().obstacle.empty() ? 0 : 1;
        add();
        ASSERT_EQ(total.item<int>(), 600 * (round + 1));
    }
    EXPECT_EQ(refusals, 3);
}

TEST(Driver, AChildOfForkGetsAnErrorAndTheParentGoesOn) {
    NDArray x = ones({3}, gpu);
    EXPECT_VALUES(x, 1, 1, 1);
    const pid_t child = fork();
    if (child == 0) {
        EXPECT_ERROR(ones({1}, gpu), Error, "after fork");
        EXPECT_ERROR(x + 1, Error, "after fork");
        EXPECT_ERROR(x.toVector<float>(), Error, "after fork");
        EXPECT_THAT(systemInfo().devices.at(1).reason, HasSubstr("after fork"));
        x = {};
        EXPECT_VALUES(ones({1}) + 1, 2);
        _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_VALUES(x + 1, 2, 2, 2);
}

}  // namespace
}  // namespace nd::test
