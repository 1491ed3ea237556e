#include "backend/gpu.hpp"

#include <algorithm>
#include <bit>

#include "core/thread_key.hpp"

namespace nd::detail {
namespace {

using Queues = std::vector<Queue*>;

constexpr auto firstOfTheLater = static_cast<std::size_t>(std::countr_zero(laterStreams));

}  // namespace

Queue& Gpu::queue() {
    checkProcess();
    static const ThreadKey key{endThread};
    auto& mine = key.own<Queues>();
    for (Queue* const queue : mine) {
        if (&queue->gpu == this) {
            return *queue;
        }
    }
    const std::scoped_lock lock{mutex_};
    if (idle_.empty()) {
        idle_.reserve(queues_.size() + 1);  // so that handing them all back cannot fail
        idle_.push_back(&addQueue());
    }
    mine.push_back(idle_.back());
    idle_.pop_back();
    return *mine.back();
}

Queue& Gpu::queueForRanks() {
    checkProcess();
    const std::scoped_lock lock{mutex_};
    if (forRanks_ == nullptr) {
        forRanks_ = &addQueue();
    }
    return *forRanks_;
}

Queue& Gpu::addQueue() {
    const StreamSet bit = StreamSet{1} << std::min(queues_.size(), firstOfTheLater);
    queues_.push_back({*this, accelerator_.newStream(), bit});
    return queues_.back();
}

void Gpu::endThread(void* queues) noexcept {
    const std::unique_ptr<Queues> owned{static_cast<Queues*>(queues)};
    for (Queue* const queue : *owned) {
        const std::scoped_lock lock{queue->gpu.mutex_};
        queue->gpu.idle_.push_back(queue);
    }
}

Queue* Gpu::queueAt(std::size_t number) {
    checkProcess();
    const std::scoped_lock lock{mutex_};
    return number < queues_.size() ? &queues_[number] : nullptr;
}

template <class Visit>
void Gpu::forEach(StreamSet streams, const Visit& visit) {
    auto number = static_cast<std::size_t>(std::countr_zero(streams));
    for (; streams != 0; ++number) {
        const Queue* const queue = queueAt(number);
        if (queue == nullptr) {
            return;
        }
        if ((streams & queue->bit) != 0) {
            visit(*queue);
        }
        streams &= ~queue->bit | laterStreams;
    }
}

Queue& Gpu::anyOf(StreamSet streams) {
    return *queueAt(static_cast<std::size_t>(std::countr_zero(streams)));
}

void Gpu::order(const Queue& queue, StreamSet after) {
    forEach(after & (~queue.bit | laterStreams), [&](const Queue& other) {
        if (&other != &queue) {
            queue.stream.follow(other.stream);
        }
    });
}

void Gpu::synchronize(StreamSet streams) {
    forEach(streams, [](const Queue& queue) { queue.stream.synchronize(); });
}

void Gpu::trim() {
    synchronize(allStreams);
    accelerator_.trim();
    pinned_.trim();
}

}  // namespace nd::detail
