#pragma once

#include <cstddef>

#include "backend/gpu.hpp"

namespace nd::detail {

/// Where the bytes of a GPU's arrays come from.
struct DeviceMemory {
    Gpu* gpu = nullptr;   ///< null stands for the host's own memory
    bool pinned = false;  ///< whether they are on the host, where the GPU reaches them
};

/// Owns one allocation that a GPU works on.
class DeviceBytes {
public:
    DeviceBytes() = default;

    /// For the work that the calling thread's stream gets from now on. Throws `OutOfMemoryError`.
    DeviceBytes(const char* op, DeviceMemory memory, std::size_t bytes, std::size_t alignment);

    DeviceBytes(DeviceBytes&& other) noexcept { swap(other); }
    DeviceBytes& operator=(DeviceBytes other) noexcept {
        swap(other);
        return *this;
    }

    /// Waits for all streams, and gives the bytes back to the system at once.
    ~DeviceBytes();

    /// Frees the bytes once these streams have done their work, and does not wait for that.
    void release(StreamSet users) noexcept;

    std::byte* data() const noexcept { return data_; }

private:
    void swap(DeviceBytes& other) noexcept;

    Gpu* gpu_ = nullptr;
    std::byte* data_ = nullptr;
    std::byte* onDevice_ = nullptr;
    PinnedPool::Loan pinned_;
};

/// Throws `OutOfMemoryError`.
PinnedPool::Loan takePinned(const char* op, Gpu& gpu, std::size_t bytes);

}  // namespace nd::detail
