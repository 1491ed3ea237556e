#pragma once

#include <cublasLt.h>

#include <array>

#include "cuda/driver/plan_cache.hpp"
#include "cuda/driver/target.hpp"

namespace nd::detail::cuda {

/// cuBLASLt for one thread at a time. It starts at its first product, and lasts.
class Blas {
public:
    /// As `KernelStream::tryGemm`, with an empty result for false. The context must be current.
    Launch prepare(const Context& context, const Gemm& call, Scratch& scratch);

private:
    class Plan;

    cublasLtHandle_t handle_ = nullptr;
    PlanCache<std::array<std::int64_t, 16>, Plan> plans_;
};

}  // namespace nd::detail::cuda
