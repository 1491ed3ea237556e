#pragma once

#include <nd/ndarray.hpp>

namespace nd::detail {

/// Running totals along the first axis, for any associative function. The work is linear, and the
/// gradient divides nothing out.
ND_API NDArray runningTotals(const NDArray& x, NDArray (*combine)(const NDArray&, const NDArray&));

}  // namespace nd::detail
