#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "device/simulator/control.hpp"
#include "device/simulator/fault.hpp"

// The simulated address space. A device address names an allocation and an offset, and is none that
// the host could use: reading one there is a segmentation fault.

namespace nd::test::simulator {

/// Guards all of the simulator's state, also while work runs.
inline std::mutex mutex;
inline Counts counts;
inline std::size_t capacity = usualCapacity;
inline bool spoilsCaptures = false;

/// New bytes hold NaN, or -1. Both return null if there is no room.
std::byte* allocateOn(int device, std::size_t bytes);
std::byte* allocatePinned(std::size_t bytes);
void release(std::byte* address);

/// A device's bytes may be used only between the two points in some stream where these calls lie.
void setUsable(const void* address, bool usable);

bool isOnDevice(const void* address);

/// The device whose kernel is running, which reaches no other's memory; or -1 during a copy.
inline int runningOn = -1;

/// Where the host keeps these bytes. Throws unless they are aligned, and lie within one allocation
/// that is live, and pinned or on the running device.
std::byte* translate(const void* address, std::size_t bytes, std::size_t alignment);

template <class T>
std::span<T> elementsAt(const void* address, std::int64_t count,
                        std::size_t alignment = sizeof(T)) {
    const auto size = static_cast<std::size_t>(count);
    return {reinterpret_cast<T*>(translate(address, size * sizeof(T), alignment)), size};
}

/// Checks that a library's work area is on the device and aligned, and leaves garbage there.
void useWorkArea(void* work, std::size_t bytes);

}  // namespace nd::test::simulator
