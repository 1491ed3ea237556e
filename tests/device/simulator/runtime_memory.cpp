// Stands in for CUDA's allocators and copies.

#include <cstring>
#include <memory>

#include "device/simulator/runtime.hpp"

using namespace nd::test::simulator;

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's headers name it
struct CUmemPoolHandle_st {
    int device = 0;
};

namespace {

CUmemPoolHandle_st poolOfFirstGpu;

cudaError_t statusOf(const void* allocated) {
    return allocated != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

}  // namespace

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* settings) {
    return runtimeCall([&] {
        require(settings->allocType == cudaMemAllocationTypePinned &&
                    settings->location.type == cudaMemLocationTypeDevice,
                "a pool must be of pinned memory on a device");
        require(settings->location.id == poolOfFirstGpu.device, "this GPU has no pools");
        *pool = &poolOfFirstGpu;
        return cudaSuccess;
    });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
    return pool != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t /*kept*/) {
    return pool != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

// The bytes can be used from this point of the stream on. In a capture they belong to the graph.
cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    return runtimeCall([&] {
        require(pool != nullptr && pool->device == currentDevice(),
                "a pool is not the current device's");
        std::byte* const address = allocateOn(pool->device, bytes);
        if (address != nullptr && stream->captured) {
            stream->captured->emplace_back([owned = std::shared_ptr<std::byte>{address, release}] {
                setUsable(owned.get(), true);
            });
        } else if (address != nullptr) {
            stream->queue.add([address] { setUsable(address, true); });
        }
        return statusOf(*data = address);
    });
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
    return runtimeCall([&] {
        require(isOnDevice(data) && stream->device == currentDevice(),
                "an address or a stream is not the current device's");
        auto* const address = static_cast<std::byte*>(data);
        if (stream->captured) {
            stream->captured->emplace_back([address] { setUsable(address, false); });
        } else {
            stream->queue.add([address] { setUsable(address, false), release(address); });
        }
        return cudaSuccess;
    });
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
    return runtimeCall([&] {
        *data = allocateOn(currentDevice(), bytes);
        if (*data != nullptr) {
            setUsable(*data, true);
        }
        return statusOf(*data);
    });
}

// It may wait for the device, and here it does.
cudaError_t cudaFree(void* data) {
    return runtimeCall([&] {
        require(isOnDevice(data), "cudaFree got an address of the host");
        synchronizeDevice(currentDevice());
        release(static_cast<std::byte*>(data));
        return cudaSuccess;
    });
}

cudaError_t cudaHostAlloc(void** data, std::size_t bytes, unsigned flags) {
    return runtimeCall([&] {
        currentDevice();
        require((flags & cudaHostAllocPortable) != 0, "memory is pinned for one context alone");
        return statusOf(*data = allocatePinned(bytes));
    });
}

cudaError_t cudaFreeHost(void* data) {
    return runtimeCall([&] {
        currentDevice();
        require(!isOnDevice(data), "cudaFreeHost got an address of a device");
        release(static_cast<std::byte*>(data));
        return cudaSuccess;
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    return runtimeCall([&] {
        currentDevice();
        *attributes = {.type = isOnDevice(address) ? cudaMemoryTypeDevice : cudaMemoryTypeHost};
        return cudaSuccess;
    });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return runtimeCall([&] {
        const std::array kinds{cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
                               cudaMemcpyDeviceToDevice};
        require(kind == cudaMemcpyDefault ||
                    kind == kinds[(isOnDevice(from) ? 2 : 0) + (isOnDevice(to) ? 1 : 0)],
                "a copy's direction is not that of its addresses");
        counts.uploads += isOnDevice(from) ? 0 : 1;
        counts.downloads += isOnDevice(to) ? 0 : 1;
        return submit(stream, [=] {
            runningOn = -1;
            if (bytes > 0) {
                std::memcpy(translate(to, bytes, 1), translate(from, bytes, 1), bytes);
            }
        });
    });
}
