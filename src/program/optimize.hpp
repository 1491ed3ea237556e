#pragma once

#include <nd/device.hpp>

#include "program/ir/draft.hpp"

namespace nd::detail {

/// Runs all the passes. The result shares the constants that they leave as they are, and is for the
/// kernels of this device alone. A precision other than float32 overrides that of each product.
ND_API Program optimize(Draft&& draft, Device device = {},
                        Precision precision = Precision::Float32);

}  // namespace nd::detail
