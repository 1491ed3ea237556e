// Stands in for cuBLASLt, with the host's BLAS, whose column-major interface is the same.

#include <cblas.h>
#include <cublasLt.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include <nd/half.hpp>

#include "device/simulator/runtime.hpp"
#include "device/simulator/tf32.hpp"

using namespace nd::test::simulator;

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's headers name it
struct cublasLtContext {
    int device = 0;
};

namespace {

// What the opaque structures hold.

struct Product {
    cublasComputeType_t compute;
    cudaDataType scale;
    std::array<std::int32_t, 2> transposed{};
    std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    const void* bias = nullptr;
};

struct Layout {
    cudaDataType type;
    int rows;
    int columns;
    int leading;
    std::int32_t batch = 1;
    std::int64_t step = 0;
};

struct Algorithm {
    std::uint64_t workBytes = 0;
    std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

template <class T, class Opaque>
T& inside(Opaque* opaque) {
    static_assert(sizeof(T) <= sizeof(Opaque));
    return *std::launder(reinterpret_cast<T*>(const_cast<std::remove_const_t<Opaque>*>(opaque)));
}

template <class Call>
cublasStatus_t blasCall(const Call& call) {
    return guarded(CUBLAS_STATUS_INVALID_VALUE, call);
}

template <class T>
cublasStatus_t assign(T& field, const void* value, std::size_t bytes) {
    return blasCall([&] {
        require(bytes == sizeof field, "an attribute of cuBLAS has the wrong size");
        std::memcpy(static_cast<void*>(&field), value, sizeof field);
        return CUBLAS_STATUS_SUCCESS;
    });
}

/// A, B, C and D.
struct Matmul {
    Product product;
    std::array<Layout, 4> layouts;
    std::array<const void*, 4> data{};

    int depth() const { return product.transposed[0] != 0 ? layouts[0].rows : layouts[0].columns; }

    void check(cublasLtHandle_t handle) const {
        const auto& [a, b, c, d] = layouts;
        require(handle != nullptr && handle->device == currentDevice(),
                "a handle of cuBLAS is not the current device's");
        const bool isSingle = product.compute == CUBLAS_COMPUTE_32F ||
                              product.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
        require(product.scale == (isSingle ? CUDA_R_32F : CUDA_R_64F) &&
                    (isSingle || product.compute == CUBLAS_COMPUTE_64F),
                "a product's compute and scale types do not go together");
        const bool isNarrow = (a.type == CUDA_R_16F || a.type == CUDA_R_16BF) &&
                              product.compute == CUBLAS_COMPUTE_32F && product.bias == nullptr;
        require(a.type == b.type && (isNarrow || a.type == product.scale) &&
                    c.type == product.scale && d.type == product.scale,
                "a product's matrices have types that do not go together");
        for (const Layout& layout : layouts) {
            require(layout.batch == d.batch, "a product's matrices differ in batch");
            require(layout.rows > 0 && layout.columns > 0 && layout.leading >= layout.rows &&
                        layout.step >= 0,
                    "a size, a leading dimension or a step is too small");
        }
        const auto sizesOf = [](const Layout& x, int transposed) {
            return transposed != 0 ? std::pair{x.columns, x.rows} : std::pair{x.rows, x.columns};
        };
        require(sizesOf(a, product.transposed[0]).first == d.rows &&
                    sizesOf(b, product.transposed[1]) == std::pair{depth(), d.columns} &&
                    sizesOf(c, 0) == sizesOf(d, 0),
                "a product's sizes do not agree");
        require(d.batch == 1 || d.step >= std::int64_t{d.leading} * d.columns,
                "a product's results overlap");
        require(product.epilogue ==
                    (product.bias != nullptr ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT),
                "a product's epilogue and its bias do not agree");
    }

    template <class T>
    std::span<T> matrix(std::size_t which, int number) const {
        const Layout& x = layouts[which];
        return elementsAt<T>(static_cast<const T*>(data[which]) + number * x.step,
                             std::int64_t{x.columns - 1} * x.leading + x.rows);
    }

    template <class T>
    std::vector<T> operand(std::size_t which, int number) const {
        const auto widened = [](const auto& x) { return std::vector<T>(x.begin(), x.end()); };
        const cudaDataType type = layouts[which].type;
        std::vector<T> copy = type == CUDA_R_16F    ? widened(matrix<nd::Float16>(which, number))
                              : type == CUDA_R_16BF ? widened(matrix<nd::BFloat16>(which, number))
                                                    : widened(matrix<T>(which, number));
        if (product.compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
            std::ranges::transform(copy, copy.begin(), [](T value) { return onTensorCore(value); });
        }
        return copy;
    }

    template <class T, auto gemm>
    void run(T alpha, T beta) const {
        const auto& [a, b, c, d] = layouts;
        // The preferences say nothing of the bias, and kernels load it 16 bytes at a time.
        const T* const bias =
            product.bias != nullptr ? elementsAt<T>(product.bias, d.rows, 16).data() : nullptr;
        const auto how = [&](std::size_t which) {
            return product.transposed[which] != 0 ? CblasTrans : CblasNoTrans;
        };
        for (int number = 0; number < d.batch; ++number) {
            const std::span<T> added = matrix<T>(2, number);
            const std::span<T> result = matrix<T>(3, number);
            for (std::int64_t i = 0; i < std::int64_t{d.rows} * d.columns; ++i) {
                const std::int64_t row = i % d.rows;
                result[i / d.rows * d.leading + row] =
                    (beta != 0 ? beta * added[i / d.rows * c.leading + row] : 0) +
                    (bias != nullptr ? bias[row] : 0);
            }
            gemm(CblasColMajor, how(0), how(1), d.rows, d.columns, depth(), alpha,
                 operand<T>(0, number).data(), a.leading, operand<T>(1, number).data(), b.leading,
                 1, result.data(), d.leading);
        }
    }
};

Matmul matmulOf(cublasLtMatmulDesc_t product, std::array<cublasLtMatrixLayout_t, 4> layouts) {
    Matmul matmul{inside<Product>(product), {}};
    std::ranges::transform(layouts, matmul.layouts.begin(),
                           [](auto* layout) { return inside<Layout>(layout); });
    return matmul;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
    return cudaGetErrorString(cudaErrorLaunchFailure);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    return blasCall([&] {
        static auto& handles = *new std::deque<cublasLtContext>;
        *handle = &handles.emplace_back(cublasLtContext{currentDevice()});
        return CUBLAS_STATUS_SUCCESS;
    });
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, std::size_t /*size*/,
                                               cublasComputeType_t compute, cudaDataType scale) {
    new (product) Product{compute, scale};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
    auto& product = inside<Product>(opaque);
    switch (attribute) {
        case CUBLASLT_MATMUL_DESC_TRANSA:
            return assign(product.transposed[0], value, bytes);
        case CUBLASLT_MATMUL_DESC_TRANSB:
            return assign(product.transposed[1], value, bytes);
        case CUBLASLT_MATMUL_DESC_EPILOGUE:
            return assign(product.epilogue, value, bytes);
        case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
            return assign(product.bias, value, bytes);
        default:
            return CUBLAS_STATUS_NOT_SUPPORTED;
    }
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout,
                                                 std::size_t /*size*/, cudaDataType type,
                                                 std::uint64_t rows, std::uint64_t columns,
                                                 std::int64_t leading) {
    new (layout)
        Layout{type, static_cast<int>(rows), static_cast<int>(columns), static_cast<int>(leading)};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
    switch (attribute) {
        case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
            return assign(inside<Layout>(layout).batch, value, bytes);
        case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
            return assign(inside<Layout>(layout).step, value, bytes);
        default:
            return CUBLAS_STATUS_NOT_SUPPORTED;
    }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t limits,
                                                     std::size_t /*size*/) {
    new (limits) Algorithm;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
    auto& limits = inside<Algorithm>(opaque);
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
        return assign(limits.workBytes, value, bytes);
    }
    const std::size_t matrix = std::size_t{attribute} - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    return matrix < limits.alignments.size() ? assign(limits.alignments[matrix], value, bytes)
                                             : CUBLAS_STATUS_NOT_SUPPORTED;
}

// The algorithm counts on all the alignment that the preferences promise. There is none for a depth
// of 13, so that the tests meet a product that is declined.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t limits, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
    return blasCall([&] {
        const Matmul matmul = matmulOf(product, {a, b, c, d});
        matmul.check(handle);
        require(wanted > 0, "no algorithm was asked for");
        *count = matmul.depth() == 13 ? 0 : 1;
        auto& algorithm = *new (&results->algo) Algorithm{inside<Algorithm>(limits)};
        results->workspaceSize = algorithm.workBytes =
            std::min<std::uint64_t>(algorithm.workBytes, 10'000);
        return results->state = *count > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
    });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t ofA,
                              const void* b, cublasLtMatrixLayout_t ofB, const void* beta,
                              const void* c, cublasLtMatrixLayout_t ofC, void* d,
                              cublasLtMatrixLayout_t ofD, const cublasLtMatmulAlgo_t* chosen,
                              void* work, std::size_t workBytes, cudaStream_t stream) {
    return blasCall([&] {
        Matmul matmul = matmulOf(product, {ofA, ofB, ofC, ofD});
        matmul.data = {a, b, c, d};
        matmul.check(handle);
        const Algorithm algorithm = inside<Algorithm>(chosen);
        require(workBytes >= algorithm.workBytes,
                "a product's work area is smaller than its algorithm needs");
        for (std::size_t k = 0; k < matmul.data.size(); ++k) {
            require(reinterpret_cast<std::uintptr_t>(matmul.data[k]) % algorithm.alignments[k] == 0,
                    "a matrix is less aligned than its algorithm was promised");
        }
        const bool isSingle = matmul.product.scale == CUDA_R_32F;
        const auto valueOf = [&](const void* factor) {
            return isSingle ? *static_cast<const float*>(factor)
                            : *static_cast<const double*>(factor);
        };
        const cudaError_t status =
            submit(stream, [=, ofProduct = valueOf(alpha), ofAdded = valueOf(beta)] {
                useWorkArea(work, algorithm.workBytes);
                isSingle ? matmul.run<float, cblas_sgemm>(static_cast<float>(ofProduct),
                                                          static_cast<float>(ofAdded))
                         : matmul.run<double, cblas_dgemm>(ofProduct, ofAdded);
            });
        return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
    });
}
