#pragma once

#include <cstdint>

#include "cpu/arithmetic.hpp"

namespace nd::detail::cpu {

/// A read-only matrix with any strides. Its sizes are kept by the `Product` that it belongs to.
template <class T>
struct Matrix {
    const T* data = nullptr;
    std::int64_t rowStride = 0;
    std::int64_t columnStride = 0;

    const T* at(std::int64_t row, std::int64_t column) const {
        return data + (row * rowStride + column * columnStride);
    }

    /// The matrix that starts at the given element.
    Matrix from(std::int64_t row, std::int64_t column) const {
        return {at(row, column), rowStride, columnStride};
    }

    Matrix transposed() const { return {data, columnStride, rowStride}; }
};

/// One product of a `MatmulCall`, or a part of one. No size is zero.
template <class T>
struct Product {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t depth = 0;
    Matrix<T> a;
    Matrix<T> b;
    T* out = nullptr;
    std::int64_t outStride = 0;  ///< between rows; columns are adjacent
    const T* bias = nullptr;
    bool accumulate = false;

    /// The part that gives some rows of the output.
    Product withRows(Interval range) const {
        Product part = *this;
        part.rows = range.size();
        part.a = a.from(range.begin, 0);
        part.out += range.begin * outStride;
        return part;
    }

    /// The part that gives some columns of the output.
    Product withColumns(Interval range) const {
        Product part = *this;
        part.columns = range.size();
        part.b = b.from(0, range.begin);
        part.out += range.begin;
        part.bias = bias == nullptr ? nullptr : bias + range.begin;
        return part;
    }

    /// The part that adds some terms of each sum. Such parts must run in order.
    Product withDepth(Interval range) const {
        Product part = *this;
        part.depth = range.size();
        part.a = a.from(0, range.begin);
        part.b = b.from(range.begin, 0);
        if (range.begin > 0) {
            part.bias = nullptr;
            part.accumulate = true;
        }
        return part;
    }
};

}  // namespace nd::detail::cpu
