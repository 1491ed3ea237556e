#pragma once

#include "cpu/block.hpp"

namespace nd::detail::cpu {

/// Copies a block between two planes that do not overlap, as `Backend::copy` would.
using CopyKernel = void (*)(BlockSize size, const Plane& in, const Plane& out);

/// The fastest kernel for planes with these dtypes and with the strides of `in` and `out`.
CopyKernel findCopy(DType from, DType to, const Plane& in, const Plane& out);

/// A kernel for one dtype. It suits the strides of `in` and `out`, and may rely on them.
CopyKernel findMove(DType dtype, const Plane& in, const Plane& out);

/// A kernel for two different dtypes and any strides.
CopyKernel findCast(DType from, DType to);

/// A kernel for two different dtypes and contiguous rows, or null if `findCast` does as well.
CopyKernel findVectorCast(DType from, DType to);

/// A kernel that rounds contiguous rows of float32 to the values of a 16-bit float. It may write
/// over its input.
CopyKernel findRounding(DType to);

}  // namespace nd::detail::cpu
