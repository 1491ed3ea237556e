#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "cuda/driver/context.hpp"
#include "cuda/kernel_stream.hpp"

namespace nd::detail::cuda {

/// Where work goes. Its context is current.
struct Target {
    const Context& context;
    cudaStream_t stream;
    bool isCapturing = false;
};

/// Work that can be launched at any later time, and again.
using Launch = std::function<void(const Target&)>;

/// A library's work area, from a kernel's scratch. Libraries need it on the device, so where
/// scratch is pinned host memory, each launch borrows it from the device's pool instead.
class WorkArea {
public:
    /// The context must be current.
    WorkArea(Scratch& scratch, std::size_t bytes);

    std::size_t bytes() const noexcept { return bytes_; }

    /// Calls `use(address)`, which launches the work. Throws `OutOfMemoryError`.
    template <class Use>
    void lend(const Target& target, const Use& use) const {
        if (data_ != nullptr || bytes_ == 0) {
            use(data_);
            return;
        }
        const auto release = [&](std::byte* data) { target.context.release(data, target.stream); };
        const std::unique_ptr<std::byte, decltype(release)> borrowed{borrow(target), release};
        use(borrowed.get());
    }

private:
    std::byte* borrow(const Target& target) const;

    std::byte* data_ = nullptr;
    std::size_t bytes_;
};

}  // namespace nd::detail::cuda
