#pragma once

// Elimination in plain loops along rows, for matrices that a library would take longer to set up
// for, and for real time. All are row-major and compact.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backend/host_calls.hpp"
#include "core/complex_types.hpp"

namespace nd::detail::cpu::small {

template <class T>
T conjugate(T x) {
    if constexpr (ComplexNumber<T>) {
        return std::conj(x);
    } else {
        return x;
    }
}

/// row -= factor * other
template <class T>
void subtractMultiple(T* __restrict row, T factor, const T* __restrict other, std::int64_t count) {
    for (std::int64_t j = 0; j < count; ++j) {
        row[j] -= factor * other[j];
    }
}

/// Writes the factor over the lower triangle. Returns false if the matrix is not positive definite.
template <class T>
bool cholesky(T* a, std::int64_t n) {
    for (std::int64_t j = 0; j < n; ++j) {
        T* const pivotRow = a + j * n;
        RealOf<T> square = std::real(pivotRow[j]);
        for (std::int64_t k = 0; k < j; ++k) {
            square -= std::norm(pivotRow[k]);
        }
        if (!(square > 0)) {
            return false;
        }
        const RealOf<T> root = std::sqrt(square);
        pivotRow[j] = root;
        for (T* row = pivotRow + n; row != a + n * n; row += n) {
            T sum = row[j];
            for (std::int64_t k = 0; k < j; ++k) {
                sum -= row[k] * conjugate(pivotRow[k]);
            }
            row[j] = sum / root;
        }
    }
    return true;
}

/// As LAPACK's getrf: step k swaps its row with row `pivots[k] - 1`.
template <class T>
void lu(T* a, std::int64_t rows, std::int64_t columns, int* pivots) {
    const auto sizeOf = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
    for (std::int64_t k = 0; k < std::min(rows, columns); ++k) {
        std::int64_t best = k;
        for (std::int64_t i = k + 1; i < rows; ++i) {
            best = sizeOf(a[i * columns + k]) > sizeOf(a[best * columns + k]) ? i : best;
        }
        pivots[k] = static_cast<int>(best + 1);
        T* const pivotRow = a + k * columns;
        if (best != k) {
            std::swap_ranges(pivotRow, pivotRow + columns, a + best * columns);
        }
        for (std::int64_t i = k + 1; i < rows && pivotRow[k] != T{}; ++i) {
            T* const row = a + i * columns;
            row[k] /= pivotRow[k];
            subtractMultiple(row + k + 1, row[k], pivotRow + k + 1, columns - k - 1);
        }
    }
}

/// Writes the solution over `b`, which is (n, sides).
template <class T>
void solveTriangular(const T* a, std::int64_t n, DecompositionForm form, T* b, std::int64_t sides) {
    for (std::int64_t step = 0; step < n; ++step) {
        const std::int64_t i = form.isUpper ? n - 1 - step : step;
        const std::int64_t first = form.isUpper ? i + 1 : 0;
        T* const row = b + i * sides;
        if (sides == 1) {
            T sum = *row;
            for (std::int64_t k = first; k < first + step; ++k) {
                sum -= a[i * n + k] * b[k];
            }
            *row = sum;
        } else {
            for (std::int64_t k = first; k < first + step; ++k) {
                subtractMultiple(row, a[i * n + k], b + k * sides, sides);
            }
        }
        if (const T pivot = a[i * n + i]; !form.hasUnitDiagonal) {
            std::for_each(row, row + sides, [pivot](T& x) { x /= pivot; });
        }
    }
}

}  // namespace nd::detail::cpu::small
