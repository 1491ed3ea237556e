#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "cpu/block.hpp"
#include "cpu/matmul/product.hpp"

// Products whose operands have 16 bits, or are rounded to them, and were not packed beforehand.

namespace nd::detail::cpu {

/// A matrix of float32, bfloat16 or float16, with any strides.
struct FloatMatrix {
    FloatMatrix(Plane elements, DType type) : plane(elements), dtype(type) {}
    FloatMatrix(const Matrix<float>& x)
        : plane{reinterpret_cast<std::byte*>(const_cast<float*>(x.data)), x.rowStride * 4,
                x.columnStride * 4} {}

    FloatMatrix from(std::int64_t row, std::int64_t column) const {
        return {{plane.at(row, column), plane.rowStride, plane.columnStride}, dtype};
    }
    FloatMatrix transposed() const {
        return {{plane.data, plane.columnStride, plane.rowStride}, dtype};
    }

    /// Whether the elements of a column are adjacent, and those of a row are not.
    bool isColumnMajor() const {
        return plane.rowStride == bytesOf(dtype) && plane.columnStride != bytesOf(dtype);
    }

    Plane plane;
    DType dtype = DType::Float32;
};

/// What `gemmNarrow` needs for a product of up to these sizes. It is a multiple of 16.
std::int64_t narrowWorkFloats(std::int64_t rows, std::int64_t columns, std::int64_t depth);

/// Whether a product is large enough to be faster in pairs of bfloat16, with their rounding.
bool gainsFromPairs(const Product<float>& product);

/// Computes the product on one thread, from `a` and `b` in place of its own operands. Those of
/// float32 are first rounded to the dtype `operands`. `work` is aligned to 64.
void gemmNarrow(const Product<float>& product, const FloatMatrix& a, const FloatMatrix& b,
                DType operands, float* work);

/// `Backend::matmul` for a call that `isNarrow`, and whose sizes are above 0.
void matmulNarrow(const MatmulCall& call, Scratch& scratch);

}  // namespace nd::detail::cpu
