#include <nd/threads.hpp>

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "core/cpu_quota.hpp"
#include "core/fail.hpp"
#include "core/fixed_threads.hpp"

namespace nd {
namespace {

// libgomp ends the process when it cannot start a thread, so absurd counts are refused here.
constexpr int mostThreads = 1024;

/// One word, so that it needs no lock that a `fork` could catch held.
struct alignas(8) Budget {
    std::int32_t left;  ///< the setting, less the workers that started since; it may be negative
    std::uint32_t setting;  ///< counts the calls of `setNumThreads`
};

/// Threads beyond a quota would use it up early in each period, and then all wait together.
int defaultThreads() noexcept {
    int count = omp_get_max_threads();
    try {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): nd changes no variable
        count = std::getenv("OMP_NUM_THREADS") != nullptr
                    ? count
                    : std::min(count, detail::cpuQuota().value_or(count));
    } catch (const std::bad_alloc&) {
        count = 1;
    }
    return std::clamp(count, 1, mostThreads);
}

std::atomic<Budget>& budget() noexcept {
    static std::atomic<Budget> shared{{defaultThreads(), 0}};
    return shared;
}

// Reading the quota takes system calls and the heap, which some thread's first op must not make.
[[maybe_unused]] const auto& atStart = budget();

/// Returns the budget from before the change.
template <class Change>
Budget update(const Change& change) noexcept {
    Budget before = budget().load();
    while (!budget().compare_exchange_weak(before, change(before))) {
    }
    return before;
}

[[gnu::tls_model("initial-exec")]] constinit thread_local int fixedCount = 0;

}  // namespace

int detail::checkedThreads(const char* op, long long count, int least) {
    if (count < least || count > mostThreads) {
        fail("{}: the count must be from {} to {}, but is {}", op, least, mostThreads, count);
    }
    return static_cast<int>(count);
}

void setNumThreads(int count) {
    detail::checkedThreads("setNumThreads", count);
    update([count](Budget old) { return Budget{count, old.setting + 1}; });
}

int numThreads() noexcept {
    return fixedCount != 0 ? fixedCount
                           : std::max(budget().load(std::memory_order_relaxed).left, 1);
}

WorkerGroup::WorkerGroup(int workers)
    : workers_(detail::checkedThreads("WorkerGroup", workers, 0)),
      setting_(update([workers](Budget old) {
                   return Budget{old.left - workers, old.setting};
               }).setting) {}

WorkerGroup::~WorkerGroup() {
    update([this](Budget old) {
        return Budget{old.left + (old.setting == setting_ ? workers_ : 0), old.setting};
    });
}

detail::FixedThreads::FixedThreads(int count) noexcept
    : before_(std::exchange(fixedCount, count)) {}

detail::FixedThreads::~FixedThreads() {
    fixedCount = before_;
}

}  // namespace nd
