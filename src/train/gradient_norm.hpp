#pragma once

#include <nd/ndarray.hpp>

namespace nd::detail {

/// The norm of all the elements of some compact floating arrays. It is finite wherever a double can
/// hold it. Those of float32 on one GPU share two launches and one wait.
double jointNorm(const char* op, ArrayList arrays);

}  // namespace nd::detail
