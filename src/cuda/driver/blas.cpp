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
    throwFailure("cuBLAS", action, cublasLtGetStatusString(status));
}

constexpr const char* describing = "describing a product";

cudaDataType blasTypeOf(DType dtype) {
    if (itemSize(dtype) == 2) {
        return dtype == DType::Float16 ? CUDA_R_16F : CUDA_R_16BF;
    }
    return dtype == DType::Float32 ? CUDA_R_32F : CUDA_R_64F;
}

/// The widest load that all the addresses allow. Counting no further than 16 keeps the algorithm,
/// and so the result, the same wherever a workspace puts an array.
template <class... Ts>
std::uint32_t alignmentOf(const Ts*... data) {
    return 1U << std::countr_zero((reinterpret_cast<std::uintptr_t>(data) | ... | 16U));
}

}  // namespace

/// The descriptors of one product, and its algorithm if there is any.
class Blas::Plan {
public:
    Plan(cublasLtHandle_t handle, const Gemm& call, bool tf32, std::size_t mostWorkBytes)
        : handle_(handle) {
        const bool isSingle = call.dtype == DType::Float32;
        const cudaDataType type = blasTypeOf(call.dtype);
        const cublasComputeType_t single = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
        check(describing,
              cublasLtMatmulDescInit(&product_, isSingle ? single : CUBLAS_COMPUTE_64F, type));
        set(CUBLASLT_MATMUL_DESC_TRANSA, call.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
        set(CUBLASLT_MATMUL_DESC_TRANSB, call.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
        if (call.bias != nullptr) {
            set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
            set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias);
        }
        describe(a_, blasTypeOf(call.operands), call.batch, call.m, call.k, call.a);
        describe(b_, blasTypeOf(call.operands), call.batch, call.k, call.n, call.b);
        describe(c_, type, call.batch, call.m, call.n,
                 {call.c, false, call.m, std::int64_t{call.m} * call.n});
        choose(call, mostWorkBytes);
    }

    bool exists() const noexcept { return exists_; }
    std::size_t workBytes() const noexcept { return chosen_.workspaceSize; }

    template <class T>
    void launch(const Gemm& call, std::byte* work, cudaStream_t stream) {
        const T one = 1;
        const T ofAdded = call.added != nullptr ? 1 : 0;
        if (call.bias != nullptr) {
            set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias);
        }
        check("a product",
              cublasLtMatmul(handle_, &product_, &one, call.a.data, &a_, call.b.data, &b_, &ofAdded,
                             call.added != nullptr ? call.added : call.c, &c_, call.c, &c_,
                             &chosen_.algo, work, workBytes(), stream));
    }

private:
    template <class T>
    void set(cublasLtMatmulDescAttributes_t attribute, T value) {
        check(describing,
              cublasLtMatmulDescSetAttribute(&product_, attribute, static_cast<const void*>(&value),
                                             sizeof value));
    }

    static void describe(cublasLtMatrixLayoutOpaque_t& layout, cudaDataType type, int batch,
                         int rows, int columns, const BlasMatrices& x) {
        check(describing,
              cublasLtMatrixLayoutInit(
                  &layout, type, static_cast<std::uint64_t>(x.transposed ? columns : rows),
                  static_cast<std::uint64_t>(x.transposed ? rows : columns), x.leading));
        if (batch > 1) {
            check(describing,
                  cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                   &batch, sizeof batch));
            check(describing, cublasLtMatrixLayoutSetAttribute(
                                  &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &x.step,
                                  sizeof x.step));
        }
    }

    /// Takes the first of cuBLAS's ranking. Timing them instead would make the choice, and so the
    /// result, differ between runs.
    void choose(const Gemm& call, std::uint64_t mostWorkBytes) {
        cublasLtMatmulPreferenceOpaque_t limits{};
        check(describing, cublasLtMatmulPreferenceInit(&limits));
        const auto limit = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
            check(describing,
                  cublasLtMatmulPreferenceSetAttribute(&limits, attribute, &value, sizeof value));
        };
        limit(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, mostWorkBytes);
        limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(call.a.data));
        limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(call.b.data));
        limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(call.c, call.added));
        limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(call.c, call.added));
        int count = 0;
        const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
            handle_, &product_, &a_, &b_, &c_, &c_, &limits, 1, &chosen_, &count);
        if (status != CUBLAS_STATUS_NOT_SUPPORTED) {
            check("choosing an algorithm", status);
            exists_ = count > 0 && chosen_.state == CUBLAS_STATUS_SUCCESS;
        }
    }

    cublasLtHandle_t handle_;
    cublasLtMatmulDescOpaque_t product_{};
    cublasLtMatrixLayoutOpaque_t a_{};
    cublasLtMatrixLayoutOpaque_t b_{};
    cublasLtMatrixLayoutOpaque_t c_{};
    cublasLtMatmulHeuristicResult_t chosen_{};
    bool exists_ = false;
};

Launch Blas::prepare(const Context& context, const Gemm& call, Scratch& scratch) {
    if (handle_ == nullptr) {
        cublasLtHandle_t created = nullptr;
        check("starting", cublasLtCreate(&created));
        handle_ = created;
    }
    const bool tf32 = tf32IsAllowed && call.operands == call.dtype;
    const std::shared_ptr<Plan> plan = plans_.find(
        {static_cast<int>(call.operands), tf32, call.batch, call.m, call.n, call.k,
         call.a.transposed, call.a.leading, call.a.step, call.b.transposed, call.b.leading,
         call.b.step, call.bias != nullptr, alignmentOf(call.a.data), alignmentOf(call.b.data),
         alignmentOf(call.c, call.added)},
        [&] {
            // These are the sizes that cuBLAS's manual advises. An algorithm takes only what it
            // needs.
            return std::make_shared<Plan>(handle_, call, tf32,
                                          std::size_t{context.isHopperOrLater() ? 32U : 4U} << 20);
        });
    if (!plan->exists()) {
        return {};
    }
    return [plan, call, area = WorkArea{scratch, plan->workBytes()}](const Target& target) {
        area.lend(target, [&](std::byte* work) {
            call.dtype == DType::Float32 ? plan->launch<float>(call, work, target.stream)
                                         : plan->launch<double>(call, work, target.stream);
        });
    };
}

}  // namespace nd::detail::cuda
