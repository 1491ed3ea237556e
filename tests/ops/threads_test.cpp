#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include <nd/nd.hpp>

#include "support/errors.hpp"
#include "support/thread_limit.hpp"

namespace nd {
namespace {

std::ptrdiff_t threadsInProcess() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

/// One product for a BLAS library and one for nd's own kernel, and an op that is no product.
bool largeOpsAreRight() {
    return all(matmul(ones({700, 700}), ones({700, 700})) == 700).item<bool>() &&
           all(matmul(ones({64, 700}), ones({700, 700})) == 700).item<bool>();
}

/// How many threads the large ops start, from a thread that has no OpenMP pool yet.
std::ptrdiff_t threadsStartedByANewCaller() {
    std::ptrdiff_t started = 0;
    std::thread{[&] {
        const std::ptrdiff_t before = threadsInProcess();
        EXPECT_TRUE(largeOpsAreRight());
        started = threadsInProcess() - before;
    }}.join();
    return started;
}

TEST(Threads, TheLimitHoldsForACallerOnANewThread) {
    {
        const test::ThreadLimit limit{1};
        EXPECT_LE(threadsStartedByANewCaller(),
                  0);  // an earlier test's threads may still be ending
    }
    const test::ThreadLimit limit{3};
    const std::ptrdiff_t started = threadsStartedByANewCaller();
    EXPECT_GE(started, 1);
    EXPECT_LE(started, 2);
}

TEST(Threads, TheLimitCanBeSetFromAnyThread) {
    const test::ThreadLimit limit{1};
    std::thread{[] { setNumThreads(5); }}.join();
    EXPECT_EQ(numThreads(), 5);
    EXPECT_ERROR(setNumThreads(0), Error, "from 1 to 1024, but is 0");
    EXPECT_EQ(numThreads(), 5);
}

TEST(Threads, SeveralCallersAtOnceAllGetRightResults) {
    const test::ThreadLimit limit{2};
    const auto work = [] { EXPECT_TRUE(largeOpsAreRight()); };
    const std::jthread first{work};
    const std::jthread second{work};
    work();
}

TEST(Threads, AChildOfForkCanUseThreadsAfterItsParentHas) {
    const test::ThreadLimit limit{2};
    ASSERT_TRUE(largeOpsAreRight());
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);  // a hang becomes a failure
        const WorkspaceScope scope{"child"};
        _exit(largeOpsAreRight() ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(largeOpsAreRight());
}

}  // namespace
}  // namespace nd
