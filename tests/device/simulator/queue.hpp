#pragma once

#include <cstdint>
#include <deque>
#include <functional>

namespace nd::test::simulator {

using Task = std::function<void()>;

/// The work of one stream, done as late as the rules allow: when someone waits for it, or when the
/// queue is full. So a missing wait shows as a wrong result, in every run. Callers hold the mutex.
class Queue {
public:
    /// Returns the task's number, from 1.
    std::uint64_t add(Task task);

    std::uint64_t added() const noexcept { return done_ + tasks_.size(); }
    bool hasDone(std::uint64_t number) const noexcept { return done_ >= number; }

    /// A fault stops all queues for good, as it does on a GPU.
    void runTo(std::uint64_t number);

    /// Does the same for the host, and counts that.
    void waitFor(std::uint64_t number);

private:
    std::deque<Task> tasks_;
    std::uint64_t done_ = 0;
};

}  // namespace nd::test::simulator
