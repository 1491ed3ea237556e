#pragma once

#include <nd/export.hpp>

namespace nd {

/// Sets the most threads that one op may use, for the whole process and from any thread. The limit
/// covers nd's kernels, OpenBLAS and oneDNN. Throws `Error` unless it is between 1 and 1024.
ND_API void setNumThreads(int count);

/// The current limit. It starts as OpenMP's default: `OMP_NUM_THREADS`, or else the number of CPUs
/// that the process may run on.
ND_API int numThreads() noexcept;

}  // namespace nd
