#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "device/simulator/control.hpp"

// The simulated address space. A device address names an allocation and an offset, and is none that
// the host could use: reading one there is a segmentation fault.

namespace nd::test::simulator {

/// Guards all of the simulator's state, also while work runs.
inline std::mutex mutex;
inline Counts counts;
inline std::size_t capacity = usualCapacity;

/// New bytes hold NaN, or -1. Both return null if there is no room.
std::byte* allocateOn(int device, std::size_t bytes);
std::byte* allocatePinned(std::size_t bytes);
void release(std::byte* address);

bool isOnDevice(const void* address);

/// The device whose kernel is running, which reaches no other's memory; or -1 during a copy.
inline int runningOn = -1;

/// Where the host keeps these bytes. Throws unless they are aligned, and lie within one allocation
/// that is live, and pinned or on the running device.
std::byte* translate(const void* address, std::size_t bytes, std::size_t alignment);

}  // namespace nd::test::simulator
