#pragma once

#include <optional>

#include "array/access.hpp"

// What the host knows about integers on a GPU. Positions that an op has found, and copies of
// checked indices, then need no check that waits for the device.

namespace nd::detail {

/// Narrower integers seldom are, and may be many pixels that the host would have to go through.
constexpr bool mayBeIndices(DType dtype) {
    return dtype == DType::Int32 || dtype == DType::Int64;
}

/// Bounds for the integers in some bytes of a buffer on a GPU, if they can be had without a wait,
/// and in a time that suits an op on `work` elements.
std::optional<Extremes> knownExtremes(const char* op, Buffer& buffer, DType dtype, ByteRange bytes,
                                      std::int64_t work);

/// The same for an array. It gives nothing unless that has integers on a GPU.
std::optional<Extremes> knownExtremes(const char* op, const NDArray& x, std::int64_t work);

/// Notes bounds that hold until the next write to the buffer. It does nothing unless the array is
/// compact, and has integers on a GPU.
void noteExtremes(const NDArray& x, Extremes extremes);

/// For an array that has just been filled with elements of the sources.
void inheritExtremes(const char* op, const NDArray& x, ArrayList sources);

}  // namespace nd::detail
