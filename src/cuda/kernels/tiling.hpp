#pragma once

#include "cuda/kernels/epilogue.hpp"

namespace nd::detail::cuda {

/// A team holds this many elements of each operand in shared memory at a time.
inline constexpr int panelElements = 2048;

/// How a product is cut. A team computes a square tile of the result, over one part of the depth.
struct Tiling {
    int side = 64;
    std::int64_t parts = 1;
    std::int64_t partDepth = 0;  ///< a multiple of `panelElements / side`
};

/// The tiling that should be the fastest, with a side from `leastSide` to 64. It depends on the
/// sizes alone, so that a sum has the same order on each GPU.
Tiling chooseTiling(ProductSizes sizes, int leastSide);

}  // namespace nd::detail::cuda
