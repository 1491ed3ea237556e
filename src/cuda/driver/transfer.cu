// A kernel makes the small copies. A copy engine would take several microseconds to get the stream
// from the kernels, and as many to hand it back.

#include <array>
#include <cstring>

#include "cuda/driver/launch.hpp"

namespace nd::detail::cuda {
namespace {

using Word = std::uint32_t;

/// From here on a copy engine is faster, and leaves the multiprocessors to other streams.
constexpr std::size_t mostByKernel = 64 << 10;

template <class Body>
void launchEach(const Target& target, std::size_t count, const Body& body) {
    const auto items = static_cast<std::int64_t>(count);
    launchOn(target, eachKernel<Body>, items, blockThreads, blockThreads, items, body);
}

template <class T>
void copyAs(const Target& target, std::byte* to, const std::byte* from, std::size_t bytes) {
    launchEach(target, bytes / sizeof(T), [=] __device__(std::int64_t i) {
        *reach(reinterpret_cast<T*>(to) + i) = *reach(reinterpret_cast<const T*>(from) + i);
    });
}

/// The bytes are an argument of the launch.
template <std::size_t room>
void uploadWithin(const Target& target, std::byte* to, const std::byte* from, std::size_t bytes) {
    std::array<std::byte, room> copy{};
    std::memcpy(copy.data(), from, bytes);
    launchEach(target, bytes, [=] __device__(std::int64_t i) { *reach(to + i) = copy[i]; });
}

__global__ void emptyKernel() {}

}  // namespace

int capabilityOfKernels() {
    cudaFuncAttributes attributes{};
    check("loading nd's kernels",
          cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(emptyKernel)));
    return attributes.ptxVersion;
}

void CudaStream::transfer(std::byte* to, const std::byte* from, std::size_t bytes) const {
    const Context::Current current{context_};
    const std::uintptr_t all =
        reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from) | bytes;
    if (bytes == 0 || bytes > mostByKernel || all % sizeof(Word) != 0) {
        check("a copy", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, running_));
    } else {
        (all % sizeof(uint4) == 0 ? copyAs<uint4> : copyAs<Word>)({context_, running_}, to, from,
                                                                  bytes);
    }
}

void CudaStream::upload(std::byte* to, const std::byte* from, std::size_t bytes) const {
    constexpr std::size_t few = 64;
    const Context::Current current{context_};
    (bytes <= few ? uploadWithin<few> : uploadWithin<mostUploaded>)({context_, running_}, to, from,
                                                                    bytes);
}

}  // namespace nd::detail::cuda
