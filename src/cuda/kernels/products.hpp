#pragma once

#include "cuda/kernel_stream.hpp"

namespace nd::detail::cuda {

/// Matrix products through cuBLAS, on row-major matrices, with one work area for all.
///
/// A row-major matrix is its own transpose in column-major order. So the `BlasMatrices` here
/// describe the transposes, and a product is computed as that of those in reverse order.
class Products {
public:
    Products(const KernelStream& stream, Scratch& scratch) noexcept
        : stream_(stream), scratch_(scratch) {}

    /// Describes a batch of matrices where they lie, or else a compact copy.
    BlasMatrices prepare(Extents batch, std::int64_t rows, std::int64_t columns,
                         const Strided& x) const;

    /// The sizes are above zero, and fit an int.
    struct Sizes {
        std::int64_t batch;
        std::int64_t rows;
        std::int64_t columns;
        std::int64_t depth;
    };

    void multiply(DType dtype, Sizes sizes, BlasMatrices a, BlasMatrices b, BlasMatrices out,
                  bool accumulate);

private:
    const KernelStream& stream_;
    Scratch& scratch_;
    std::byte* work_ = nullptr;
};

}  // namespace nd::detail::cuda
