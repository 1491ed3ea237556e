#pragma once

#include <cstdint>

#include <nd/export.hpp>

namespace nd {

/// Sets the most threads that one op may use, for the whole process and from any thread. The limit
/// covers nd's kernels, OpenBLAS and oneDNN. Throws `Error` unless it is between 1 and 1024.
ND_API void setNumThreads(int count);

/// The current limit. It starts as `OMP_NUM_THREADS`, or else the number of CPUs that the process
/// may run on, or its container's CPU quota if that is less.
ND_API int numThreads() noexcept;

/// Leaves cores to threads of your own: while it lives, the limit is lower by their number, down to
/// 1. Groups may end in any order. A `setNumThreads` in the meantime holds as it is given, both
/// before and after their end.
class [[nodiscard]] ND_API WorkerGroup {
public:
    /// Throws `Error` unless the number is between 0 and 1024.
    [[nodiscard]] explicit WorkerGroup(int workers);
    ~WorkerGroup();
    WorkerGroup(const WorkerGroup&) = delete;
    WorkerGroup& operator=(const WorkerGroup&) = delete;

private:
    int workers_;
    std::uint32_t setting_;
};

}  // namespace nd
