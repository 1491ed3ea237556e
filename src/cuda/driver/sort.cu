#include <cub/device/device_radix_sort.cuh>

#include "cuda/driver/status.hpp"
#include "cuda/driver/stream.hpp"

namespace nd::detail::cuda {

void CudaStream::sortPairs(const PairSort& call, Scratch& scratch) const {
    // Without a work area, CUB only says how large it must be.
    const auto sort = [call](std::byte* work, std::size_t bytes, cudaStream_t stream) {
        check("a sort", cub::DeviceRadixSort::SortPairs(
                            work, bytes, call.keys, call.keys + call.count, call.values,
                            call.values + call.count, call.count, 0, call.bits, stream));
        return bytes;
    };
    const Context::Current current{context_};
    submit([sort, area = WorkArea{scratch, sort(nullptr, 0, nullptr)}](const Target& target) {
        area.lend(target, [&](std::byte* work) { sort(work, area.bytes(), target.stream); });
    });
}

}  // namespace nd::detail::cuda
