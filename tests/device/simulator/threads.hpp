#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>

// The threads of a kernel. Each has a stack of its own, and runs until it has to wait for others.
// Blocks, warps and lanes take their turns last to first, and a warp goes as far as it can before
// the next starts, so that a missing barrier shows as a wrong result.

namespace nd::test::simulator {

// Those of the running thread.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline uint3 blockDim;

/// Queues a kernel, which is what each of its threads calls.
cudaError_t launchKernel(const cudaLaunchConfig_t& configuration, std::function<void()> kernel);

// For the threads.

void awaitBlock();
void awaitEarlierKernel();

/// Returns what the lane `source` passes. A lane that has ended passes garbage.
std::uint64_t shuffle(unsigned mask, std::uint64_t value, int source);

std::byte* reachFromKernel(const void* address, std::size_t bytes, std::size_t alignment);

}  // namespace nd::test::simulator
