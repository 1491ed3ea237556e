#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "backend/accelerator.hpp"

namespace nd::detail {

/// Keeps pinned memory for reuse, since pinning takes far longer than a copy. Any thread may call
/// it.
class PinnedPool {
public:
    struct Chunk {
        std::byte* data = nullptr;
        std::size_t bytes = 0;
        std::unique_ptr<Event> lastUse;  ///< by the device, for the holder to record
    };

    /// One chunk or none. It is a list so that giving it back cannot fail.
    using Loan = std::list<Chunk>;

    explicit PinnedPool(Accelerator& accelerator) noexcept : accelerator_(accelerator) {}

    /// Bytes that the device is done with, or none if the system refuses.
    Loan take(std::size_t bytes);

    void giveBack(Loan loan) noexcept;

    /// Frees all that is not lent.
    void trim() noexcept;

private:
    Loan takeIdle(std::size_t bytes);
    void release(const Loan& chunks) noexcept;

    Accelerator& accelerator_;
    std::mutex mutex_;
    std::map<std::size_t, Loan> idle_;  // by size, each with the oldest first
    std::size_t idleBytes_ = 0;
};

}  // namespace nd::detail
