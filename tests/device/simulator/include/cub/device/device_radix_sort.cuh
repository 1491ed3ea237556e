#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace cub {

struct DeviceRadixSort {
    static cudaError_t SortPairs(void* work, std::size_t& workBytes, const std::uint64_t* keys,
                                 std::uint64_t* sortedKeys, const std::int64_t* values,
                                 std::int64_t* sortedValues, std::int64_t count, int beginBit,
                                 int endBit, cudaStream_t stream);
};

}  // namespace cub
