#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <nd/train/data.hpp>

namespace nd::train {

struct PrefetcherOptions {
    int workers = 1;
    int depth = 2;                               ///< the batches that each worker may be ahead
    std::int64_t first = 0;                      ///< the number of the first batch
    std::optional<std::int64_t> end{};           ///< the number after the last, if there is a last
    std::vector<Device> devices{Device::cpu()};  ///< batches go to these in turn
};

/// Makes batches on worker threads, and hands them over in order.
///
/// Each worker has a ring workspace for each device. A batch stays as it is for as long as you keep
/// it, even past the end of the prefetcher. The workers are a `WorkerGroup`, and each computes on
/// its own thread alone.
class ND_API Prefetcher {
public:
    /// Appends the arrays of the batch of that number to an empty one.
    using Fill = std::function<void(std::int64_t number, Device device, Batch& batch)>;

    explicit Prefetcher(Fill fill, const PrefetcherOptions& options = {});
    Prefetcher(Prefetcher&& other) noexcept;
    Prefetcher& operator=(Prefetcher&& other) noexcept;

    /// Waits for the calls of `fill` that are under way.
    ~Prefetcher();

    /// Replaces `batch` with the next one, or empties it and returns false after the last. If
    /// `fill` threw for that batch, this call and all later ones throw the same.
    bool next(Batch& batch);

private:
    class State;

    std::unique_ptr<State> state_;
};

}  // namespace nd::train
