#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

#include "backend/accelerator.hpp"
#include "backend/pinned_pool.hpp"

namespace nd::detail {

/// Some streams of one GPU. Bit i stands for stream i, and the last bit for all from there on.
using StreamSet = std::uint64_t;
inline constexpr StreamSet laterStreams = StreamSet{1} << 63;
inline constexpr StreamSet allStreams = ~StreamSet{0};

class Gpu;

/// A stream, and its place among those of its GPU.
struct Queue {
    Gpu& gpu;
    Stream& stream;
    StreamSet bit;
};

/// One GPU as nd uses it: a stream for each thread, and a pool of pinned memory. It lasts as long
/// as the process, and any thread may call it.
class Gpu {
public:
    /// Loads the plug-in at the first call. Throws `Error` with the reason if there is no such GPU.
    static Gpu& of(Device device);

    /// Throws `Error` in a child of `fork` whose parent had started CUDA, which such a child
    /// inherits neither whole nor the right to start again.
    static void checkProcess();

    Gpu(Device device, Accelerator& accelerator) noexcept
        : device_(device), accelerator_(accelerator), pinned_(accelerator) {}

    Device device() const noexcept { return device_; }
    Accelerator& accelerator() const noexcept { return accelerator_; }
    PinnedPool& pinned() noexcept { return pinned_; }

    /// The calling thread's. When that thread ends, another takes it over.
    Queue& queue();

    /// One that is no thread's, for sums over the ranks. These so run beside a thread's kernels.
    Queue& queueForRanks();

    /// Some member of a set that is not empty.
    Queue& anyOf(StreamSet streams);

    /// Holds the queue's later work back until what the others have been given so far is done.
    void order(const Queue& queue, StreamSet after);

    void synchronize(StreamSet streams);

    /// Waits for all work, and gives the system what no one holds.
    void trim();

private:
    static void endThread(void* queues) noexcept;

    /// The mutex must be held.
    Queue& addQueue();

    /// Null past the last.
    Queue* queueAt(std::size_t number);

    template <class Visit>
    void forEach(StreamSet streams, const Visit& visit);

    Device device_;
    Accelerator& accelerator_;
    PinnedPool pinned_;
    std::mutex mutex_;
    std::deque<Queue> queues_;
    std::vector<Queue*> idle_;
    Queue* forRanks_ = nullptr;
};

/// The streams that have work on some bytes. A stream's own work is in order anyway, so only a
/// change of streams costs a wait.
class StreamUses {
public:
    void read(const Queue& queue) {
        if ((all_ & queue.bit & ~laterStreams) == 0) {
            queue.gpu.order(queue, writers_);
        }
        all_ |= queue.bit;
    }

    void write(const Queue& queue) {
        queue.gpu.order(queue, all_);
        writers_ = all_ = queue.bit;
    }

    void add(const StreamUses& other) noexcept {
        writers_ |= other.writers_;
        all_ |= other.all_;
    }

    StreamSet writers() const noexcept { return writers_; }
    StreamSet all() const noexcept { return all_; }

private:
    StreamSet writers_ = 0;
    StreamSet all_ = 0;
};

}  // namespace nd::detail
