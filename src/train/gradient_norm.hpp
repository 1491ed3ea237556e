#pragma once

#include <nd/ndarray.hpp>

namespace nd::detail {

/// The norm of all the elements of some compact floating arrays. It is finite wherever a double can
/// hold it. Those of float32 on one GPU share two launches and one wait.
double jointNorm(const char* op, ArrayList arrays);

/// Starts to write the sum of all their squares to `out`, which is one float64. The arrays are
/// compact float32 on its GPU.
void sumSquaresOnGpu(const char* op, ArrayList arrays, const NDArray& out);

}  // namespace nd::detail
