#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <vector>

#include "device/simulator/memory.hpp"
#include "device/simulator/queue.hpp"

// What the stand-ins for CUDA's libraries share. There are two GPUs of compute capability 9.0.
// The second has no stream-ordered allocator, and runs code that was compiled for 8.0.

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's headers name it
struct CUstream_st {
    int device = 0;
    nd::test::simulator::Queue queue;
    std::optional<std::vector<nd::test::simulator::Task>> captured;
    bool isSpoiled = false;  ///< whether the capture has been invalidated
};

namespace nd::test::simulator {

inline constexpr int deviceCount = 2;

constexpr int ptxVersionOn(int device) {
    return device == 0 ? 90 : 80;
}

/// Makes one call of a library: under the mutex, and with `failure` for a fault.
template <class Status, class Call>
Status guarded(Status failure, const Call& call) {
    const std::scoped_lock lock{mutex};
    try {
        return call();
    } catch (const Fault& fault) {
        noteFault(fault);
        return failure;
    }
}

template <class Call>
cudaError_t runtimeCall(const Call& call) {
    return guarded(cudaErrorLaunchFailure, call);
}

// The rest is for code that holds the mutex.

/// That of the calling thread's context. Without a context CUDA would make one on the first GPU,
/// which costs hundreds of megabytes there, so here that is a fault.
int currentDevice();
bool hasCurrentContext();

/// Queues the work of one launch, or adds it to the stream's capture. The stream must be one of the
/// current device.
cudaError_t submit(cudaStream_t stream, Task work);

/// Waits for all streams of a device, which invalidates their captures.
void synchronizeDevice(int device);

}  // namespace nd::test::simulator
