#pragma once

namespace nd::detail::cuda {

/// Every access to an array goes through this, which the simulated GPU replaces with a check.
template <class T>
__device__ T* reach(T* address) {
    return address;
}

}  // namespace nd::detail::cuda
