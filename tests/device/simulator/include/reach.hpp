#pragma once

// Found before the driver's header of this name.

#include "device/simulator/threads.hpp"

namespace nd::detail::cuda {

template <class T>
T* reach(T* address) {
    return reinterpret_cast<T*>(test::simulator::reachFromKernel(address, sizeof(T), alignof(T)));
}

}  // namespace nd::detail::cuda
