#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "cpu/arithmetic.hpp"

namespace nd::detail::cpu {

/// Whether a `SoloKernels` lives on this thread. With this model, no access can allocate.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool isSolo = false;

/// The size of a team that finds the pool free. Work whose rounding depends on how it is cut goes
/// by this, and not by the team that it gets.
std::int64_t plannedThreads(std::int64_t wanted) noexcept;

/// The threads of one kernel call. One caller at a time gets the OpenMP pool; any other caller, and
/// any work that is too small, stays on its own thread and makes no OpenMP call at all.
class Team {
public:
    /// Asks for up to `wanted` threads, and gets at most `numThreads()`.
    explicit Team(std::int64_t wanted) noexcept {
        if (wanted > 1 && !isSolo) {
            claim(wanted);
        }
    }
    ~Team() {
        if (size_ > 1) {
            release();
        }
    }
    Team(const Team&) = delete;
    Team& operator=(const Team&) = delete;

    int size() const noexcept { return size_; }

    /// Calls `body(member)` once for each member from 0 to `size() - 1`. The calls may run one
    /// after another, so they must not wait for each other, and they must not throw.
    template <class Body>
    void run(const Body& body) const {
        if (size_ == 1) {
            body(0);
        } else {
            spread([](const void* of, int member) { (*static_cast<const Body*>(of))(member); },
                   &body);
        }
    }

    /// Splits [0, count) evenly and calls `body(begin, end, member)` for each part with work in it.
    template <class Body>
    void share(std::int64_t count, const Body& body) const {
        run([&](int member) {
            if (const Interval part = partFor(member, count); part.size() > 0) {
                body(part.begin, part.end, member);
            }
        });
    }

    /// As `share`, but a member does its part in pieces of up to so many items, and then takes
    /// pieces that its neighbours have not begun. So a slow core does not hold up the others.
    /// Where the pieces are cut does not depend on who takes them.
    template <class Body>
    void balance(std::int64_t count, std::int64_t piece, const Body& body) const {
        if (size_ == 1 || size_ > mostBalanced || piece * size_ >= count) {
            share(count, body);
            return;
        }
        struct alignas(64) Cursor {
            std::int64_t next;
        };
        std::array<Cursor, mostBalanced> cursors;
        for (int member = 0; member < size_; ++member) {
            cursors.begin()[member].next = partFor(member, count).begin;
        }
        run([&](int member) {
            for (int step = 0; step < std::min(size_, mostVisited); ++step) {
                const int owner = (member + step) % size_;
                const std::atomic_ref next{cursors.begin()[owner].next};
                const std::int64_t end = partFor(owner, count).end;
                const auto take = [&] { return next.fetch_add(piece, std::memory_order_relaxed); };
                for (std::int64_t begin = take(); begin < end; begin = take()) {
                    body(begin, std::min(begin + piece, end), member);
                }
            }
        });
    }

private:
    static constexpr int mostBalanced = 64;  // whose cursors take 4 KB of the stack
    static constexpr int mostVisited = 4;    // each is a miss in the cache

    Interval partFor(int member, std::int64_t count) const {
        const std::int64_t each = count / size_;
        const std::int64_t extra = count % size_;
        const std::int64_t begin = member * each + std::min<std::int64_t>(member, extra);
        return {begin, begin + each + (member < extra ? 1 : 0)};
    }

    void claim(std::int64_t wanted) noexcept;
    static void release() noexcept;
    void spread(void (*call)(const void*, int), const void* body) const;

    int size_ = 1;
    int poolSize_ = 1;
};

/// Calls `body(begin, end)` on parts of [0, count), with at least `grain` items for each thread.
template <class Body>
void parallelFor(std::int64_t count, std::int64_t grain, const Body& body) {
    if (count >= 2 * grain) {
        Team{count / grain}.share(
            count, [&](std::int64_t begin, std::int64_t end, int) { body(begin, end); });
    } else if (count > 0) {
        body(std::int64_t{0}, count);
    }
}

/// Holds OpenBLAS and oneDNN to nd's limit for the length of a call. They read the calling thread's
/// OpenMP count, which is set here and put back afterwards.
class LibraryThreads {
public:
    explicit LibraryThreads(std::int64_t wanted = INT32_MAX) noexcept;
    ~LibraryThreads();
    LibraryThreads(const LibraryThreads&) = delete;
    LibraryThreads& operator=(const LibraryThreads&) = delete;

private:
    Team team_;
    int callersCount_;
};

}  // namespace nd::detail::cpu
