#include "autograd/running_pass.hpp"

#include <pthread.h>

#include <mutex>
#include <utility>

namespace nd::detail {
namespace {

constinit std::mutex passesMutex;
constinit RunningPass* firstPass = nullptr;
constinit std::uint64_t lastPassNumber = 0;

// A child process must not inherit the lock from a thread that it lacks.
void prepareForFork() noexcept {
    [[maybe_unused]] static const int registered = pthread_atfork(
        [] { passesMutex.lock(); }, [] { passesMutex.unlock(); }, [] { passesMutex.unlock(); });
}

}  // namespace

RunningPass::RunningPass() {
    prepareForFork();
    const std::scoped_lock lock{passesMutex};
    number_ = ++lastPassNumber;
    next_ = std::exchange(firstPass, this);
}

RunningPass::~RunningPass() {
    const std::scoped_lock lock{passesMutex};
    RunningPass** link = &firstPass;
    while (*link != this) {
        link = &(*link)->next_;
    }
    *link = next_;
}

std::optional<std::thread::id> RunningPass::threadOf(std::uint64_t number) {
    if (number == 0) {
        return std::nullopt;
    }
    const std::scoped_lock lock{passesMutex};
    for (const RunningPass* pass = firstPass; pass != nullptr; pass = pass->next_) {
        if (pass->number_ == number) {
            return pass->thread_;
        }
    }
    return std::nullopt;
}

}  // namespace nd::detail
