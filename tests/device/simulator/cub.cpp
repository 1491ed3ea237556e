// Stands in for CUB's radix sort.

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <numeric>

#include "device/simulator/runtime.hpp"

using namespace nd::test::simulator;

cudaError_t cub::DeviceRadixSort::SortPairs(void* work, std::size_t& workBytes,
                                            const std::uint64_t* keys, std::uint64_t* sortedKeys,
                                            const std::int64_t* values, std::int64_t* sortedValues,
                                            std::int64_t count, int beginBit, int endBit,
                                            cudaStream_t stream) {
    return runtimeCall([&] {
        const std::size_t needed = 1000 + static_cast<std::size_t>(count);
        if (work == nullptr) {
            workBytes = needed;
            return cudaSuccess;
        }
        require(workBytes >= needed, "a sort's work area is smaller than CUB asked for");
        require(0 <= beginBit && beginBit < endBit && endBit <= 64,
                "a sort's bits are not some of a key's");
        require(std::abs(keys - sortedKeys) >= count && std::abs(values - sortedValues) >= count,
                "a sort's input and output overlap");
        return submit(stream, [=] {
            useWorkArea(work, needed);
            const std::span from = elementsAt<std::uint64_t>(keys, count);
            std::vector<std::size_t> order(from.size());
            std::iota(order.begin(), order.end(), 0);
            std::ranges::stable_sort(order, {}, [&](std::size_t i) {
                return from[i] << (64 - endBit) >> (64 - endBit + beginBit);
            });
            std::ranges::transform(order, elementsAt<std::uint64_t>(sortedKeys, count).begin(),
                                   [&](std::size_t i) { return from[i]; });
            std::ranges::transform(
                order, elementsAt<std::int64_t>(sortedValues, count).begin(),
                [all = elementsAt<std::int64_t>(values, count)](std::size_t i) { return all[i]; });
        });
    });
}
