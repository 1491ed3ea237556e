#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "module.hpp"

namespace nd::python {

/// Below so many elements an op takes less time than it could take to get the GIL back.
inline constexpr std::int64_t leastLongWork = 1 << 14;

/// About how many elements an op on two arrays reads or makes.
std::int64_t workOn(const NDArray& a, const NDArray& b) noexcept;

/// Other Python threads run while it lives.
class Unlocked {
public:
    Unlocked() : Unlocked(leastLongWork) {}

    /// Only if there is enough work.
    explicit Unlocked(std::int64_t elements)
        : state_(elements >= leastLongWork ? PyEval_SaveThread() : nullptr) {}

    ~Unlocked() {
        if (state_ != nullptr) {
            relock();
        }
    }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;

private:
    void relock() const;

    PyThreadState* state_;
};

/// This thread has the GIL while it lives.
class Locked {
public:
    Locked();
    ~Locked() { PyGILState_Release(state_); }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;

private:
    PyGILState_STATE state_;
};

/// Calls a function of the user's from within nd. `kwargs` may be null.
nb::object callBack(nb::handle function, const nb::tuple& args, nb::handle kwargs = {});

/// Something whose destructor needs the GIL.
struct PythonOwned {
    virtual ~PythonOwned() = default;
    PythonOwned* next = nullptr;
};

/// Deletes it now if this thread has the GIL, and otherwise leaves that to one that has. nd may
/// drop an array under a lock of its own, where waiting for the GIL could deadlock.
void deleteWithGil(PythonOwned* owned) noexcept;

/// For a Python object that nd's C++ side keeps, and may drop on any thread.
template <class T>
std::shared_ptr<const T> shareWithCpp(T value) {
    struct Holder final : PythonOwned {
        explicit Holder(T&& given) : held(std::move(given)) {}
        T held;
    };
    auto* const holder = new Holder{std::move(value)};
    return {&holder->held, [holder](const T* /*held*/) { deleteWithGil(holder); }};
}

}  // namespace nd::python
