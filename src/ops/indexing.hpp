#pragma once

#include <cstdint>

#include <nd/ndarray.hpp>

namespace nd::detail {

/// Throws, naming `op`, unless these integers all lie in [0, classes).
void checkLabels(const char* op, const NDArray& labels, std::int64_t classes);

/// `take` along the first axis, where a negative id is an error.
NDArray lookUp(const char* op, const NDArray& table, const NDArray& ids);

/// `gather`, for int64 indices that are known to be in range.
NDArray gatherUnchecked(const char* op, const NDArray& x, const NDArray& indices, std::size_t axis);

}  // namespace nd::detail
