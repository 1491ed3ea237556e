#include "cuda/driver/blas.hpp"

#include "cuda/driver/status.hpp"

namespace nd::detail::cuda {
namespace {

void check(const char* action, cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS) {
        return;
    }
    cudaGetLastError();
    if (status == CUBLAS_STATUS_ALLOC_FAILED) {
        throw OutOfMemoryError{"out of memory: the GPU refused cuBLAS its own"};
    }
    throwFailure("cuBLAS", action, cublasGetStatusString(status));
}

cublasOperation_t operationOn(const BlasMatrices& matrices) {
    return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

template <class T>
cublasStatus_t multiply(cublasHandle_t handle, const Gemm& call, cudaDataType type,
                        cublasComputeType_t compute) {
    const T alpha = 1;
    const T beta = call.accumulate ? 1 : 0;
    if (call.batch == 1) {
        return cublasGemmEx(handle, operationOn(call.a), operationOn(call.b), call.m, call.n,
                            call.k, &alpha, call.a.data, type, call.a.leading, call.b.data, type,
                            call.b.leading, &beta, call.c.data, type, call.c.leading, compute,
                            CUBLAS_GEMM_DEFAULT);
    }
    return cublasGemmStridedBatchedEx(handle, operationOn(call.a), operationOn(call.b), call.m,
                                      call.n, call.k, &alpha, call.a.data, type, call.a.leading,
                                      call.a.step, call.b.data, type, call.b.leading, call.b.step,
                                      &beta, call.c.data, type, call.c.leading, call.c.step,
                                      call.batch, compute, CUBLAS_GEMM_DEFAULT);
}

}  // namespace

void Blas::gemm(cudaStream_t stream, const Gemm& call) {
    if (handle_ == nullptr) {
        cublasHandle_t created = nullptr;
        check("starting", cublasCreate(&created));
        handle_ = created;
    }
    // In this order, since setting the stream resets the work area.
    check("setting its stream", cublasSetStream(handle_, stream));
    check("setting its work area", cublasSetWorkspace(handle_, call.work, Gemm::workBytes));
    const cublasComputeType_t single =
        tf32IsAllowed ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check("a product", call.dtype == DType::Float32
                           ? multiply<float>(handle_, call, CUDA_R_32F, single)
                           : multiply<double>(handle_, call, CUDA_R_64F, CUBLAS_COMPUTE_64F));
}

}  // namespace nd::detail::cuda
