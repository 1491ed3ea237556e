#include "interpreter_lock.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include <cxxabi.h>

namespace nd::python {
namespace {

constinit std::atomic<PythonOwned*> leftOver = nullptr;

int deleteLeftOver(void* /*unused*/) {
    for (PythonOwned* owned = leftOver.exchange(nullptr); owned != nullptr;) {
        delete std::exchange(owned, owned->next);
    }
    return 0;
}

}  // namespace

std::int64_t workOn(const NDArray& a, const NDArray& b) noexcept {
    // Two small arrays may broadcast to a large one. The product is a loose bound for that.
    const std::int64_t larger = std::min(std::max(a.size(), b.size()), leastLongWork);
    const std::int64_t smaller = std::min({a.size(), b.size(), leastLongWork});
    return std::max(larger, a.shape() == b.shape() ? 0 : larger * smaller / 256);
}

void Unlocked::relock() const {
    try {
        PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
        // Python ends a daemon thread that comes back during its exit. To unwind this one would run
        // destructors without the GIL, so it waits for the end of the process.
        for (;;) {
            pause();
        }
    }
    if (leftOver.load(std::memory_order_relaxed) != nullptr) {
        deleteLeftOver(nullptr);
    }
}

void deleteWithGil(PythonOwned* owned) noexcept {
    if (!nb::is_alive()) {
        return;
    }
    if (PyGILState_Check() != 0) {
        delete owned;
        return;
    }
    owned->next = leftOver.load();
    while (!leftOver.compare_exchange_weak(owned->next, owned)) {
    }
    Py_AddPendingCall(deleteLeftOver, nullptr);  // if that is refused, the next `Unlocked` does it
}

}  // namespace nd::python
