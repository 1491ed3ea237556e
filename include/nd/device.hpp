#pragma once

#include <cstdint>
#include <string>

#include <nd/export.hpp>

namespace nd {

enum class DeviceType : std::uint8_t { Cpu, Cuda };

/// Where an array lives and its ops run. Naming a device that is absent is not an error; using it
/// is, and the message says why it is absent.
struct Device {
    DeviceType type = DeviceType::Cpu;
    int index = 0;

    static constexpr Device cpu() noexcept { return {}; }
    static constexpr Device cuda(int index = 0) noexcept { return {DeviceType::Cuda, index}; }

    friend constexpr bool operator==(const Device&, const Device&) = default;
};

/// "cpu", or "cuda:0" and so on.
ND_API std::string toString(Device device);

/// Waits for the work that this thread has given to the device. Reading an array waits by itself,
/// so this is for timing.
ND_API void synchronize(Device device);

/// Lets GPUs round the inputs of float32 products and convolutions to 10 bits of mantissa, which is
/// faster. It applies to all threads, and starts as off.
ND_API void setTf32Allowed(bool allowed);
ND_API bool isTf32Allowed() noexcept;

}  // namespace nd
