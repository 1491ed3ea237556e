#include "interpreter_lock.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include <cxxabi.h>

namespace nd::python {
namespace {

constinit std::atomic<PythonOwned*> leftOver = nullptr;

// One object may own the next, in a chain of any length. Those are left to the loop below.
constinit thread_local bool isDeleting = false;

int deleteLeftOver(void* /*unused*/) {
    if (std::exchange(isDeleting, true)) {
        return 0;
    }
    while (PythonOwned* owned = leftOver.exchange(nullptr)) {
        while (owned != nullptr) {
            delete std::exchange(owned, owned->next);
        }
    }
    isDeleting = false;
    return 0;
}

/// Python ends a daemon thread that wants the GIL during its exit. To unwind nd's frames then would
/// run destructors without the GIL, so the thread waits for the end of the process instead.
template <class Call>
auto unlessEnded(const Call& call) {
    try {
        return call();
    } catch (const abi::__forced_unwind&) {
        for (;;) {
            pause();
        }
    }
}

}  // namespace

std::int64_t workOn(const NDArray& a, const NDArray& b) noexcept {
    // Two small arrays may broadcast to a large one. The product is a loose bound for that.
    const std::int64_t larger = std::min(std::max(a.size(), b.size()), leastLongWork);
    const std::int64_t smaller = std::min({a.size(), b.size(), leastLongWork});
    return std::max(larger, a.shape() == b.shape() ? 0 : larger * smaller / 256);
}

void Unlocked::relock() const {
    unlessEnded([&] { PyEval_RestoreThread(state_); });
    if (leftOver.load(std::memory_order_relaxed) != nullptr) {
        deleteLeftOver(nullptr);
    }
}

Locked::Locked() : state_(unlessEnded(PyGILState_Ensure)) {}

nb::object callBack(nb::handle function, const nb::tuple& args, nb::handle kwargs) {
    PyObject* const result =
        unlessEnded([&] { return PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr()); });
    if (result == nullptr) {
        throw nb::python_error{};
    }
    return nb::steal(result);
}

void deleteWithGil(PythonOwned* owned) noexcept {
    if (!nb::is_alive()) {
        return;
    }
    owned->next = leftOver.load();
    while (!leftOver.compare_exchange_weak(owned->next, owned)) {
    }
    if (PyGILState_Check() != 0) {
        deleteLeftOver(nullptr);
    } else {
        Py_AddPendingCall(deleteLeftOver,
                          nullptr);  // if that is refused, the next `Unlocked` does it
    }
}

}  // namespace nd::python
