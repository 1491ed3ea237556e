#pragma once

// What nvcc gives each file by itself.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "device/simulator/threads.hpp"

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ static  // one block runs at a time
#define __launch_bounds__(...)
#define __grid_constant__

using nd::test::simulator::blockDim;
using nd::test::simulator::blockIdx;
using nd::test::simulator::threadIdx;
using std::min;

inline int __ffs(int x) {
    return __builtin_ffs(x);
}
inline void __syncthreads() {
    nd::test::simulator::awaitBlock();
}
inline void __threadfence() {}
inline unsigned atomicInc(unsigned* counter, unsigned most) {
    return std::exchange(*counter, *counter >= most ? 0 : *counter + 1);
}
inline void cudaGridDependencySynchronize() {
    nd::test::simulator::awaitEarlierKernel();
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    bits = nd::test::simulator::shuffle(
        mask, bits, (static_cast<int>(threadIdx.x) % 32 & -width) + source % width);
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) % 32 ^ distance);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width) {
    const int lane = static_cast<int>(threadIdx.x) % width;
    return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane, width);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* configuration,
                               void (*kernel)(Parameters...), const Arguments&... arguments) {
    static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel's arguments are too large");
    return nd::test::simulator::launchKernel(*configuration, [=] { kernel(arguments...); });
}
