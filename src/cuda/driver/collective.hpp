#pragma once

#include <cuda_runtime_api.h>

#include "backend/accelerator.hpp"

namespace nd::detail::cuda {

/// Sums over the GPUs of several ranks. It loads NCCL at its first use, so that a machine without
/// that can still run the rest. Each call throws `Error` if NCCL is missing.
class Collective {
public:
    static GroupId newGroup();

    void join(const GroupId& group, int rank, int count);
    void sum(cudaStream_t stream, Compact elements, std::int64_t count) const;

private:
    void* communicator_ = nullptr;
};

}  // namespace nd::detail::cuda
