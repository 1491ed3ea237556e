#pragma once

#include <pthread.h>

#include <memory>

#include "core/fail.hpp"

namespace nd::detail {

/// A pointer for each thread, with a function that gets it when the thread ends. That runs after
/// the destructors of all `thread_local` objects, which may use nd. A key lasts for good.
class ThreadKey {
public:
    explicit ThreadKey(void (*atThreadEnd)(void*)) {
        if (pthread_key_create(&key_, atThreadEnd) != 0) {
            fail("nd cannot start: the process has used up its thread-specific keys");
        }
    }

    void* get() const noexcept { return pthread_getspecific(key_); }

    /// False if there is no memory for it.
    [[nodiscard]] bool set(void* value) const noexcept {
        return pthread_setspecific(key_, value) == 0;
    }

    /// The thread's `T`, which it makes at the first call. The function must delete it.
    template <class T>
    T& own() const {
        if (get() == nullptr) {
            auto created = std::make_unique<T>();
            if (!set(created.get())) {
                fail<OutOfMemoryError>("out of memory for a thread's state");
            }
            return *created.release();
        }
        return *static_cast<T*>(get());
    }

private:
    pthread_key_t key_{};
};

}  // namespace nd::detail
