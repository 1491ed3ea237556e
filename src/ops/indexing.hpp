#pragma once

#include <optional>

#include <nd/ndarray.hpp>

namespace nd::detail {

/// An element of an integer array that lies outside [low, high), if there is one.
std::optional<std::int64_t> findOutside(const char* op, const NDArray& integers, std::int64_t low,
                                        std::int64_t high);

/// The indices as int64. Throws, naming `op`, unless they are integers in [-length, length).
NDArray checkedIndices(const char* op, const NDArray& indices, std::int64_t length);

/// `gather`, for int64 indices that are known to be in range.
NDArray gatherUnchecked(const char* op, const NDArray& x, const NDArray& indices, std::size_t axis);

}  // namespace nd::detail
