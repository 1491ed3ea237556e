#pragma once

#include <atomic>
#include <thread>

namespace nd::detail {

/// For what one thread locks all the time and another hardly ever. It costs half of a mutex.
class SpinLock {
public:
    void lock() noexcept {
        while (isLocked_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
            std::this_thread::yield();
        }
    }
    bool tryLock() noexcept { return !isLocked_.exchange(true, std::memory_order_acquire); }
    void unlock() noexcept { isLocked_.store(false, std::memory_order_release); }

private:
    std::atomic<bool> isLocked_{false};
};

}  // namespace nd::detail
