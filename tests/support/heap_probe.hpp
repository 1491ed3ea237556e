#pragma once

#include <cstddef>
#include <cstdint>

// The test programs replace the heap's entry points, so that a test can count calls and make them
// fail.

namespace nd::test {

/// Counts this thread's calls to `operator new`, `malloc` and their relatives from now on. Under a
/// sanitizer, which has its own `malloc`, it sees only `operator new`.
class HeapCounter {
public:
    HeapCounter() noexcept;

    std::uint64_t calls() const noexcept;

    /// The largest request to `operator new` since the latest counter was made on this thread.
    static std::size_t largestRequest() noexcept;

private:
    std::uint64_t start_;
};

/// While it lives, this thread's calls to `operator new` fail after the first `successes`: the next
/// one alone, or with `Failures::All` every one from there on.
class FailingHeap {
public:
    enum class Failures : std::uint8_t { One, All };

    explicit FailingHeap(std::uint64_t successes, Failures failures = Failures::One) noexcept;
    ~FailingHeap();
    FailingHeap(const FailingHeap&) = delete;
    FailingHeap& operator=(const FailingHeap&) = delete;

    /// Whether a call has failed since the latest of these was made on this thread.
    static bool hasFailed() noexcept;
};

}  // namespace nd::test
