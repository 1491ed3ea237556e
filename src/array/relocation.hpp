#pragma once

#include <nd/ndarray.hpp>

namespace nd::detail {

class WorkspaceCore;

/// A compact copy in an open workspace of this thread, or with null on the heap. It passes
/// gradients on to the original.
NDArray copyTo(const char* op, const NDArray& x, WorkspaceCore* workspace);

}  // namespace nd::detail
