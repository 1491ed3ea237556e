// Stands in for CUDA's calls about devices, contexts and errors.

#include <cuda.h>

#include <array>
#include <map>
#include <string_view>

#include "device/simulator/runtime.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's headers name it
struct CUctx_st {
    int device;
};

namespace nd::test::simulator {
namespace {

std::array<CUctx_st, deviceCount> contexts{{{0}, {1}}};

// It has no destructor, since arrays may be dropped after those of a thread have run.
thread_local std::array<CUcontext, 16> stack;
thread_local std::size_t depth = 0;

bool exists(int device) {
    return device >= 0 && device < deviceCount;
}

CUresult push(CUcontext context) {
    stack.at(depth++) = context;
    return CUDA_SUCCESS;
}

CUresult pop(CUcontext* popped) {
    if (depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    --depth;
    if (popped != nullptr) {
        *popped = stack[depth];
    }
    return CUDA_SUCCESS;
}

CUresult getDevice(CUdevice* device, int index) {
    *device = index;
    return exists(index) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult retainPrimary(CUcontext* context, CUdevice device) {
    *context = &contexts.at(static_cast<std::size_t>(device));
    return CUDA_SUCCESS;
}

}  // namespace

int currentDevice() {
    require(depth > 0, "a call was made with no current context");
    return stack[depth - 1]->device;
}

bool hasCurrentContext() {
    return depth > 0;
}

}  // namespace nd::test::simulator

using namespace nd::test::simulator;

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
    const std::scoped_lock lock{mutex};
    return status == cudaErrorLaunchFailure ? firstFault.c_str() : "the simulated GPU refused it";
}

cudaError_t cudaDriverGetVersion(int* version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
    *count = deviceCount;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    *properties = {.name = "a simulated GPU"};
    properties->uuid.bytes[15] = static_cast<char>(200 + device);
    properties->major = 9;
    properties->memoryPoolsSupported = device == 0 ? 1 : 0;
    return exists(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
    return runtimeCall([&] {
        *attributes = {.ptxVersion = ptxVersionOn(currentDevice())};
        return cudaSuccess;
    });
}

cudaError_t cudaInitDevice(int device, unsigned /*deviceFlags*/, unsigned /*flags*/) {
    return exists(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned /*version*/,
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** address,
#endif
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
    std::map<std::string_view, void*> functions{
        {"cuCtxPushCurrent", reinterpret_cast<void*>(push)},
        {"cuCtxPopCurrent", reinterpret_cast<void*>(pop)},
        {"cuDeviceGet", reinterpret_cast<void*>(getDevice)},
        {"cuDevicePrimaryCtxRetain", reinterpret_cast<void*>(retainPrimary)}};
    *address = functions[name];
    return cudaSuccess;
}
