#include "cpu/threads/team.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <utility>

#include <nd/threads.hpp>

#include "cpu/threads/headroom.hpp"
#include "cpu/threads/pool_account.hpp"

namespace nd::detail::cpu {
namespace {

std::atomic_flag poolIsTaken;
std::atomic<int> seatsTaken{0};
constinit PoolAccount account;  // belongs to whoever has the pool

/// OpenMP keeps a pool for each thread that has started a region, until that thread ends. So that
/// many callers cannot use up the system's threads, only the first few get one.
class Seat {
public:
    static constexpr int mostThreads = 512;  ///< in all the pools, unless there are only two

    Seat() = default;
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat() { seatsTaken -= std::exchange(isTaken_, false) ? 1 : 0; }

    /// Only whoever has the pool may call this.
    bool take(int poolSize) noexcept {
        if (!isTaken_ && seatsTaken < std::max(mostThreads / poolSize, 2)) {
            ++seatsTaken;
            isTaken_ = true;
        }
        return isTaken_;
    }

    /// For the one thread of a forked child.
    void forgetOthers() const noexcept { seatsTaken = isTaken_ ? 1 : 0; }

private:
    bool isTaken_ = false;
};

thread_local Seat seat;

/// The size of the calling thread's pool, which is less than it asked for if the system has no
/// more. Work is still cut for the size that was asked for.
class PoolSize {
public:
    int grant(int wanted) noexcept {
        if (std::exchange(asked_, wanted) != wanted) {
            granted_ =
                wanted <= granted_ ? wanted : granted_ + threadsThatCanStart(wanted - granted_);
        }
        return granted_;
    }

private:
    int asked_ = 1;
    int granted_ = 1;
};

constinit thread_local PoolSize ownPool;

// A child of fork has none of the pool's threads, and would wait for them for ever. So the pool is
// dismissed before the fork, and each side starts a new one when it next needs it.
void prepareForFork() noexcept {
    [[maybe_unused]] static const int registered = pthread_atfork(
        [] {
            omp_pause_resource_all(omp_pause_soft);
            ownPool = {};
        },
        nullptr,
        [] {
            poolIsTaken.clear();
            seat.forgetOthers();
        });
}

}  // namespace

std::int64_t plannedThreads(std::int64_t wanted) noexcept {
    return isSolo ? 1 : std::clamp<std::int64_t>(wanted, 1, numThreads());
}

void Team::claim(std::int64_t wanted) noexcept {
    const int limit = numThreads();
    if (limit > 1 && omp_in_parallel() == 0 &&
        !poolIsTaken.test_and_set(std::memory_order_acquire)) {
        if (!seat.take(limit)) {
            release();
            return;
        }
        prepareForFork();
        poolSize_ = limit;
        size_ = static_cast<int>(std::min<std::int64_t>(wanted, limit));
    }
}

void Team::release() noexcept {
    poolIsTaken.clear(std::memory_order_release);
}

void Team::spread(void (*call)(const void*, int), const void* body) const {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    const int threads = account.isResting(start) ? 1 : ownPool.grant(poolSize_);
    if (threads == 1) {
        for (int member = 0; member < size_; ++member) {
            call(body, member);
        }
        return;
    }
    Clock::duration firstShare{};
    // The region always has the whole pool: libgomp ends and restarts threads when the size varies.
#pragma omp parallel num_threads(threads)
    for (int member = omp_get_thread_num(); member < size_; member += omp_get_num_threads()) {
        const Clock::time_point begin = member == 0 ? Clock::now() : start;
        call(body, member);
        if (member == 0) {
            firstShare = Clock::now() - begin;
        }
    }
    account.noteRegion(start, Clock::now(), firstShare * size_);
}

LibraryThreads::LibraryThreads(std::int64_t wanted) noexcept
    : team_(wanted), callersCount_(omp_get_max_threads()) {
    omp_set_num_threads(team_.size() > 1 ? ownPool.grant(team_.size()) : 1);
}

LibraryThreads::~LibraryThreads() {
    omp_set_num_threads(callersCount_);
    // A library may have used fewer threads, and the room of the others may be gone by the next op.
    if (team_.size() > 1 && isAddressSpaceLimited()) {
        ownPool = {};
    }
}

}  // namespace nd::detail::cpu
