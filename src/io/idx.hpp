#pragma once

#include <nd/ndarray.hpp>

#include "io/byte_source.hpp"

// The format of MNIST: two zero bytes, a type code, the rank, 32-bit lengths, and the elements. All
// of it is big-endian.

namespace nd::detail {

/// Reads `source` to its end.
NDArray readIdx(const char* op, ByteSource& source);

}  // namespace nd::detail
