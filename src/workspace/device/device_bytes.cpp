#include "workspace/device/device_bytes.hpp"

#include <utility>

#include "core/fail.hpp"
#include "workspace/memory/heap_bytes.hpp"

namespace nd::detail {

PinnedPool::Loan takePinned(const char* op, Gpu& gpu, std::size_t bytes) {
    PinnedPool::Loan loan = bytes <= largestRequest ? gpu.pinned().take(bytes) : PinnedPool::Loan{};
    if (loan.empty()) {
        fail<OutOfMemoryError>("{}: out of memory: the system refused to pin {} bytes", op, bytes);
    }
    return loan;
}

DeviceBytes::DeviceBytes(const char* op, DeviceMemory memory, std::size_t bytes,
                         std::size_t alignment) {
    Gpu& gpu = *memory.gpu;
    const Stream& stream = gpu.queue().stream;
    const std::size_t padded =
        std::min(bytes, largestRequest + 1) + (alignment > deviceAlignment ? alignment : 0);
    if (memory.pinned) {
        pinned_ = takePinned(op, gpu, padded);
    } else if (onDevice_ = stream.allocate(padded); onDevice_ == nullptr) {
        gpu.trim();
        onDevice_ = stream.allocate(padded);
        if (onDevice_ == nullptr) {
            fail<OutOfMemoryError>("{}: out of memory: {} refused {} bytes", op, gpu.device(),
                                   bytes);
        }
    }
    gpu_ = &gpu;
    data_ = alignUp(memory.pinned ? pinned_.front().data : onDevice_, alignment);
}

DeviceBytes::~DeviceBytes() {
    if (Gpu* const gpu = gpu_) {
        release(allStreams);
        try {
            gpu->trim();
        } catch (const Error&) {
            return;  // the device has failed, and its next use says so
        }
    }
}

void DeviceBytes::release(StreamSet users) noexcept {
    Gpu* const gpu = std::exchange(gpu_, nullptr);
    if (gpu == nullptr) {
        return;
    }

    try {
        const Queue& queue = gpu->anyOf(users);
        gpu->order(queue, users);
        if (pinned_.empty()) {
            queue.stream.release(onDevice_);
        } else {
            queue.stream.record(*pinned_.front().lastUse);
            gpu->pinned().giveBack(std::move(pinned_));
        }
    } catch (const Error&) {
        return;  // as in the destructor
    }
}

void DeviceBytes::swap(DeviceBytes& other) noexcept {
    std::swap(gpu_, other.gpu_);
    std::swap(data_, other.data_);
    std::swap(onDevice_, other.onDevice_);
    pinned_.swap(other.pinned_);
}

}  // namespace nd::detail
