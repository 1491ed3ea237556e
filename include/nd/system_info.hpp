#pragma once

#include <string>
#include <vector>

#include <nd/device.hpp>
#include <nd/export.hpp>
#include <nd/precision.hpp>

namespace nd {

/// Whether a device can be used.
struct DeviceStatus {
    Device device;
    bool available = false;
    std::string reason{};  ///< why it is not available
    std::string name{};    ///< of a GPU
};

/// What a precision gains on this CPU. Each is faster for few rows, where it has fewer bytes to
/// read.
struct PrecisionStatus {
    Precision precision = Precision::Float32;
    bool isFaster = false;  ///< than float32, for many rows too
    std::string kernel{};   ///< how it multiplies, such as "VNNI"
};

/// What this build of nd does on this machine.
struct SystemInfo {
    std::string version;
    std::string simdTarget;   ///< the instruction set of nd's own kernels, such as "AVX2"
    std::string blasKernel;   ///< the kernels that OpenBLAS chose, such as "Zen"
    std::string largeMatmul;  ///< the library that gets large float32 products, and why
    std::vector<DeviceStatus> devices;
    std::vector<PrecisionStatus> precisions{};
};

/// To list the GPUs, it loads the CUDA libraries.
ND_API SystemInfo systemInfo();

}  // namespace nd
