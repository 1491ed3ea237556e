#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>

namespace nd::detail::cuda {

/// One GPU's primary context, which is the one that the CUDA runtime uses, and what its streams
/// share. It is never destroyed.
class Context {
public:
    explicit Context(int index);

    /// Makes the GPU the calling thread's current one for as long as it lives. `cudaSetDevice`
    /// would not do: going back to a device that the thread never chose makes a context there.
    class Current {
    public:
        explicit Current(const Context& context) noexcept;
        ~Current();
        Current(const Current&) = delete;
        Current& operator=(const Current&) = delete;

    private:
        bool isPushed_;  // at the end of the process the driver may be gone already
    };

    /// Whether it has compute capability 9.0 or later.
    bool isHopperOrLater() const noexcept { return major_ >= 9; }

    /// Whether the code that it runs has `awaitEarlierWork`. A new GPU may get code for an old one.
    bool kernelsStartEarly() const noexcept { return kernelsStartEarly_; }

    bool hasPool() const noexcept { return pool_ != nullptr; }

    /// Bytes for the work that the stream gets next, or null if there is no room. These need the
    /// context to be current.
    std::byte* allocate(std::size_t bytes, cudaStream_t stream) const;
    void release(std::byte* data, cudaStream_t stream) const noexcept;

    /// Gives the system the bytes whose release is done.
    void trim() const noexcept;

private:
    CUcontext context_ = nullptr;
    int major_ = 0;
    bool kernelsStartEarly_ = false;
    cudaMemPool_t pool_ = nullptr;  // null if the device has no stream-ordered allocator
};

cudaDeviceProp propertiesOf(int index);

/// The compute capability, times ten, for which the kernels that the current device gets were
/// compiled.
int capabilityOfKernels();

}  // namespace nd::detail::cuda
