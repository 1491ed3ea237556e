#include "cuda/driver/target.hpp"

#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {

WorkArea::WorkArea(Scratch& scratch, std::size_t bytes) : bytes_(bytes) {
    if (bytes > 0) {
        std::byte* const data = takeAligned(scratch, bytes);
        cudaPointerAttributes attributes{};
        check("asking about an address", cudaPointerGetAttributes(&attributes, data));
        data_ = attributes.type == cudaMemoryTypeDevice ? data : nullptr;
    }
}

std::byte* WorkArea::borrow(const Target& target) const {
    if (target.isCapturing && !target.context.hasPool()) {
        throw Error{"without a stream-ordered allocator, a graph cannot borrow memory"};
    }
    std::byte* const data = target.context.allocate(bytes_, target.stream);
    if (data == nullptr) {
        throw OutOfMemoryError{"out of memory: the GPU refused " + std::to_string(bytes_) +
                               " bytes for a library's work area"};
    }
    return data;
}

}  // namespace nd::detail::cuda
