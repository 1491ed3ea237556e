#include <nd/threads.hpp>

#include <omp.h>

#include <algorithm>
#include <atomic>

#include "core/fail.hpp"

namespace nd {
namespace {

// libgomp ends the process when it cannot start a thread, so absurd counts are refused here.
constexpr int mostThreads = 1024;

std::atomic<int>& threadLimit() noexcept {
    static std::atomic<int> limit{std::clamp(omp_get_max_threads(), 1, mostThreads)};
    return limit;
}

}  // namespace

void setNumThreads(int count) {
    if (count < 1 || count > mostThreads) {
        detail::fail("setNumThreads: the count must be from 1 to {}, but is {}", mostThreads,
                     count);
    }
    threadLimit().store(count, std::memory_order_relaxed);
}

int numThreads() noexcept {
    return threadLimit().load(std::memory_order_relaxed);
}

}  // namespace nd
