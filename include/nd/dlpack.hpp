#pragma once

#include <nd/ndarray.hpp>

struct DLManagedTensor;  // from <dlpack/dlpack.h>

namespace nd {

/// Lends the array to another library, without a copy. The receiver calls the tensor's deleter, on
/// any thread. Until then the bytes stay valid, even after the end of their workspace's cycle.
///
/// It counts as a write. DLPack cannot mark memory as read-only, so such an array is an `Error`.
/// So is one on a GPU.
[[nodiscard]] ND_API DLManagedTensor* toDLPack(const NDArray& array);

/// An array on another library's tensor, without a copy. nd calls the deleter when the last view
/// goes. If this throws `Error`, the tensor is still the caller's.
ND_API NDArray fromDLPack(DLManagedTensor* tensor);

}  // namespace nd
