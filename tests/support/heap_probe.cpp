#include "support/heap_probe.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace {

constexpr std::uint64_t never = UINT64_MAX;

struct Probe {
    std::uint64_t calls = 0;
    std::size_t largest = 0;
    std::uint64_t successesLeft = never;
    bool failAll = false;
    bool failed = false;
};
constinit thread_local Probe probe;

void* allocate(std::size_t bytes, std::align_val_t alignment = {}) noexcept {
    ++probe.calls;
    probe.largest = std::max(probe.largest, bytes);
    if (probe.successesLeft == 0) {
        probe.successesLeft = probe.failAll ? 0 : never;
        probe.failed = true;
        return nullptr;
    }
    probe.successesLeft -= probe.successesLeft == never ? 0 : 1;
    void* data = nullptr;
    const std::size_t boundary =
        std::max(static_cast<std::size_t>(alignment), alignof(std::max_align_t));
    return posix_memalign(&data, boundary, std::max<std::size_t>(bytes, 1)) == 0 ? data : nullptr;
}

void* orThrow(void* data) {
    return data != nullptr ? data : throw std::bad_alloc{};
}

}  // namespace

namespace nd::test {

HeapCounter::HeapCounter() noexcept : start_(probe.calls) {
    probe.largest = 0;
}

std::uint64_t HeapCounter::calls() const noexcept {
    return probe.calls - start_;
}

std::size_t HeapCounter::largestRequest() noexcept {
    return probe.largest;
}

FailingHeap::FailingHeap(std::uint64_t successes, Failures failures) noexcept {
    probe.successesLeft = successes;
    probe.failAll = failures == Failures::All;
    probe.failed = false;
}

FailingHeap::~FailingHeap() {
    probe.successesLeft = never;
}

bool FailingHeap::hasFailed() noexcept {
    return probe.failed;
}

}  // namespace nd::test

// The names from here on are fixed by the language, by glibc and by the sanitizers.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
// clang-format off
#pragma GCC visibility push(default)

using std::align_val_t, std::nothrow_t, std::size_t;
void* operator new(size_t n) { return orThrow(allocate(n)); }
void* operator new[](size_t n) { return orThrow(allocate(n)); }
void* operator new(size_t n, align_val_t a) { return orThrow(allocate(n, a)); }
void* operator new[](size_t n, align_val_t a) { return orThrow(allocate(n, a)); }
void* operator new(size_t n, const nothrow_t&) noexcept { return allocate(n); }
void* operator new[](size_t n, const nothrow_t&) noexcept { return allocate(n); }
void* operator new(size_t n, align_val_t a, const nothrow_t&) noexcept { return allocate(n, a); }
void* operator new[](size_t n, align_val_t a, const nothrow_t&) noexcept { return allocate(n, a); }
void operator delete(void* p) noexcept { std::free(p); }
void operator delete[](void* p) noexcept { std::free(p); }
void operator delete(void* p, size_t) noexcept { std::free(p); }
void operator delete[](void* p, size_t) noexcept { std::free(p); }
void operator delete(void* p, align_val_t) noexcept { std::free(p); }
void operator delete[](void* p, align_val_t) noexcept { std::free(p); }
void operator delete(void* p, size_t, align_val_t) noexcept { std::free(p); }
void operator delete[](void* p, size_t, align_val_t) noexcept { std::free(p); }

extern "C" {
#ifdef ND_SANITIZED
// Tests ask for absurd sizes on purpose, and expect a refusal rather than a report.
const char* __asan_default_options() { return "allocator_may_return_null=1"; }
const char* __tsan_default_options() { return "allocator_may_return_null=1"; }
#else
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t n) noexcept { ++probe.calls; return __libc_malloc(n); }
void* calloc(size_t n, size_t each) noexcept { ++probe.calls; return __libc_calloc(n, each); }
void* realloc(void* p, size_t n) noexcept { ++probe.calls; return __libc_realloc(p, n); }
void* memalign(size_t a, size_t n) noexcept { ++probe.calls; return __libc_memalign(a, n); }
void* aligned_alloc(size_t a, size_t n) noexcept { return memalign(a, n); }
int posix_memalign(void** p, size_t a, size_t n) noexcept { return (*p = memalign(a, n)) != nullptr ? 0 : ENOMEM; }
#endif
}

#pragma GCC visibility pop
// clang-format on
// NOLINTEND(bugprone-reserved-identifier, readability-*)
