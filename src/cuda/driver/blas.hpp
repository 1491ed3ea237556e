#pragma once

#include <cublas_v2.h>

#include "cuda/kernel_stream.hpp"

namespace nd::detail::cuda {

/// cuBLAS for one thread at a time. It starts at its first product, and lasts.
class Blas {
public:
    void gemm(cudaStream_t stream, const Gemm& call);

private:
    cublasHandle_t handle_ = nullptr;
};

}  // namespace nd::detail::cuda
