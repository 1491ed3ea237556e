#pragma once

#include <nd/ndarray.hpp>

#include "backend/host_calls.hpp"

namespace nd::detail {

/// The table for `prim::Fourier`, on the heap. All threads share those that were used last.
NDArray fourierTableFor(const char* op, const FourierSize& size);

}  // namespace nd::detail
