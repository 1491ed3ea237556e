#include "device/simulator/queue.hpp"

#include "device/simulator/memory.hpp"

namespace nd::test::simulator {
namespace {

/// About as many launches as a GPU lets the host run ahead.
constexpr std::size_t depth = 1024;

}  // namespace

std::uint64_t Queue::add(Task task) {
    if (tasks_.size() == depth) {
        runTo(done_ + 1);
    }
    tasks_.push_back(std::move(task));
    return added();
}

void Queue::runTo(std::uint64_t number) {
    while (!hasDone(number)) {
        const Task task = std::move(tasks_.front());
        tasks_.pop_front();
        ++done_;
        try {
            if (firstFault.empty()) {
                task();
            }
        } catch (const Fault& fault) {
            noteFault(fault);
        }
    }
}

void Queue::waitFor(std::uint64_t number) {
    counts.waits += hasDone(number) ? 0 : 1;
    runTo(number);
}

}  // namespace nd::test::simulator
