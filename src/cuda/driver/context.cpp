#include "cuda/driver/context.hpp"

#include <cstdint>

#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {
namespace {

/// The plug-in does not link the driver, so that it can load without one and say what is missing.
template <class Function>
Function* fromDriver(const char* name) {
    constexpr unsigned version = 12000;
    void* address = nullptr;
#if CUDART_VERSION >= 12050
    check("finding the driver's functions",
          cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault));
#else
    check("finding the driver's functions",
          cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
    if (address == nullptr) {
        throwFailure("CUDA", name, "the driver lacks this function");
    }
    return reinterpret_cast<Function*>(address);
}

// They are set before any context exists.
decltype(cuCtxPushCurrent)* push = nullptr;
decltype(cuCtxPopCurrent)* pop = nullptr;

CUcontext retainPrimary(int index) {
    [[maybe_unused]] static const bool isFound = [] {
        push = fromDriver<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
        pop = fromDriver<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
        return true;
    }();
    check("starting on a device", cudaInitDevice(index, 0, 0));
    CUdevice device = 0;
    CUcontext context = nullptr;
    if (fromDriver<decltype(cuDeviceGet)>("cuDeviceGet")(&device, index) != CUDA_SUCCESS ||
        fromDriver<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain")(
            &context, device) != CUDA_SUCCESS) {
        throwFailure("CUDA", "starting on a device", "the driver refused its context");
    }
    return context;
}

}  // namespace

cudaDeviceProp propertiesOf(int index) {
    cudaDeviceProp properties{};
    check("asking about a device", cudaGetDeviceProperties(&properties, index));
    return properties;
}

Context::Context(int index) {
    const cudaDeviceProp properties = propertiesOf(index);
    major_ = properties.major;
    if (major_ < 8) {
        throw Error{std::string{properties.name} + " is too old: nd needs compute capability 8.0"};
    }
    context_ = retainPrimary(index);
    const Current current{*this};
    kernelsStartEarly_ = capabilityOfKernels() >= 90;
    if (properties.memoryPoolsSupported != 0) {
        // A pool of nd's own, which keeps what is freed until it is trimmed.
        cudaMemPoolProps settings{};
        settings.allocType = cudaMemAllocationTypePinned;
        settings.location.type = cudaMemLocationTypeDevice;
        settings.location.id = index;
        check("making a memory pool", cudaMemPoolCreate(&pool_, &settings));
        std::uint64_t kept = UINT64_MAX;
        check("making a memory pool",
              cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept));
    }
}

Context::Current::Current(const Context& context) noexcept
    : isPushed_(push(context.context_) == CUDA_SUCCESS) {}

Context::Current::~Current() {
    if (isPushed_) {
        pop(nullptr);
    }
}

std::byte* Context::allocate(std::size_t bytes, cudaStream_t stream) const {
    void* data = nullptr;
    const cudaError_t status = pool_ != nullptr
                                   ? cudaMallocFromPoolAsync(&data, bytes, pool_, stream)
                                   : cudaMalloc(&data, bytes);
    // A size beyond the address space counts as an invalid value.
    if (status == cudaErrorMemoryAllocation || status == cudaErrorInvalidValue) {
        ignore(status);
        return nullptr;
    }
    check("an allocation", status);
    return static_cast<std::byte*>(data);
}

void Context::release(std::byte* data, cudaStream_t stream) const noexcept {
    if (pool_ != nullptr) {
        ignore(cudaFreeAsync(data, stream));
    } else {
        ignore(cudaStreamSynchronize(stream));
        ignore(cudaFree(data));
    }
}

void Context::trim() const noexcept {
    if (pool_ != nullptr) {
        ignore(cudaMemPoolTrimTo(pool_, 0));
    }
}

}  // namespace nd::detail::cuda
