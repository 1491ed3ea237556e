#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <string>

#include <nd/error.hpp>

namespace nd::detail::cuda {

inline std::atomic<bool> tf32IsAllowed = false;

[[noreturn]] inline void throwFailure(const char* library, const char* action, const char* reason) {
    throw Error{std::string{library} + " failed in " + action + ": " + reason};
}

/// Makes the runtime forget a failure, which it would otherwise report for the next launch.
inline void ignore(cudaError_t status) noexcept {
    if (status != cudaSuccess) {
        cudaGetLastError();
    }
}

inline void check(const char* action, cudaError_t status) {
    ignore(status);
    if (status == cudaErrorMemoryAllocation) {
        throw OutOfMemoryError{std::string{"out of memory: the GPU had no room for "} + action};
    }
    if (status != cudaSuccess) {
        throwFailure("CUDA", action, cudaGetErrorString(status));
    }
}

}  // namespace nd::detail::cuda
