#pragma once

// Householder's reflections and Jacobi's rotations in plain loops, for small matrices and for real
// time. All are column-major and compact, and in double precision.

#include <array>
#include <limits>

#include "cpu/linalg/small_matrices.hpp"

namespace nd::detail::cpu::small {

/// The sum of `conj(x) * y`.
template <class T>
T dot(const T* x, const T* y, std::int64_t count) {
    // Four sums, so that an addition need not wait for the one before.
    std::array<T, 4> sums{};
    std::int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        for (std::size_t lane = 0; lane < sums.size(); ++lane) {
            sums[lane] += conjugate((x + i)[lane]) * (y + i)[lane];
        }
    }
    for (; i < count; ++i) {
        sums[0] += conjugate(x[i]) * y[i];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// Multiplies by the power of two that brings the largest part near 1, and returns its reciprocal.
/// That is not finite if an element is not.
template <class T>
RealOf<T> normalize(T* x, std::int64_t count) {
    using Real = RealOf<T>;
    Real largest = 0;
    Real poison = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        largest = std::max({largest, std::abs(std::real(x[i])), std::abs(std::imag(x[i]))});
        poison += std::real(x[i]) * 0 + std::imag(x[i]) * 0;
    }
    if (poison != 0 || largest == 0 || (largest > Real{0x1p-10} && largest < Real{0x1p10})) {
        return poison + 1;
    }
    const Real unit = std::ldexp(
        Real{1}, std::max(std::ilogb(largest), std::numeric_limits<Real>::min_exponent - 1));
    std::for_each(x, x + count, [unit](T& element) { element /= unit; });
    return unit;
}

/// x -= scale * v * dot(v, x), where the first element of `v` counts as 1.
template <class T>
void reflect(T* x, const T* v, T scale, std::int64_t count) {
    const T along = scale * (x[0] + dot(v + 1, x + 1, count - 1));
    x[0] -= along;
    subtractMultiple(x + 1, along, v + 1, count - 1);
}

/// As LAPACK's geqrf, with the same signs: leaves r, and below it the vectors of the reflections.
template <class T>
void triangularize(T* a, std::int64_t rows, std::int64_t columns, T* scales) {
    using Real = RealOf<T>;
    for (std::int64_t k = 0; k < std::min(rows, columns); ++k) {
        T* const v = a + k * rows + k;
        const std::int64_t count = rows - k;
        scales[k] = 0;
        if (std::imag(v[0]) == 0 && std::all_of(v + 1, v + count, [](T x) { return x == T{}; })) {
            continue;
        }
        const Real unit = normalize(v, count);
        const Real image = -std::copysign(std::sqrt(std::real(dot(v, v, count))), std::real(v[0]));
        scales[k] = (image - v[0]) / image;
        std::for_each(v + 1, v + count, [factor = Real{1} / (v[0] - image)](T& x) { x *= factor; });
        v[0] = image * unit;
        for (std::int64_t j = 1; k + j < columns; ++j) {
            reflect(v + j * rows, v, conjugate(scales[k]), count);
        }
    }
}

template <class T>
void setIdentity(T* a, std::int64_t rows, std::int64_t columns) {
    std::fill_n(a, rows * columns, T{});
    for (std::int64_t j = 0; j < std::min(rows, columns); ++j) {
        a[j * rows + j] = 1;
    }
}

/// Writes the first columns of the product of so many reflections.
template <class T>
void multiplyReflections(const T* vectors, const T* scales, std::int64_t count, T* q,
                         std::int64_t rows, std::int64_t columns) {
    setIdentity(q, rows, columns);
    for (std::int64_t k = count; k-- > 0;) {
        for (std::int64_t j = k; j < columns; ++j) {
            reflect(q + j * rows + k, vectors + k * rows + k, scales[k], rows - k);
        }
    }
}

/// The rotation of two columns that makes the matrix ((first, between), (conj(between), second))
/// diagonal. `between` is not 0.
template <class T>
class Rotation {
    using Real = RealOf<T>;

public:
    Rotation(Real first, Real second, T between) {
        const Real gap = (second - first) / 2;
        const Real square = std::norm(between);
        const Real radius = std::sqrt(gap * gap + square);
        const Real side = std::copysign(radius + std::abs(gap), gap);
        const Real perLength = 1 / std::sqrt(side * side + square);
        cosine_ = side * perLength;
        sine_ = between * perLength;
        shift_ = square / side;
    }

    /// What the second element of the diagonal gains, and the first loses.
    Real shift() const { return shift_; }

    void apply(T* __restrict x, T* __restrict y, std::int64_t count) const {
        for (std::int64_t i = 0; i < count; ++i) {
            const T before = x[i];
            x[i] = cosine_ * before - conjugate(sine_) * y[i];
            y[i] = cosine_ * y[i] + sine_ * before;
        }
    }

private:
    Real cosine_;
    T sine_;
    Real shift_;
};

/// Calls `rotate(p, q)` on all pairs in turn, until it returns false for each. Returns whether that
/// happened. Near the end each sweep squares the error, so ten are usual.
template <class Rotate>
bool sweep(std::int64_t count, const Rotate& rotate) {
    constexpr int mostSweeps = 60;
    for (int done = 0; done < mostSweeps; ++done) {
        bool rotated = false;
        for (std::int64_t p = 0; p < count; ++p) {
            for (std::int64_t q = p + 1; q < count; ++q) {
                rotated = rotate(p, q) || rotated;
            }
        }
        if (!rotated) {
            return true;
        }
    }
    return false;
}

/// In a normalized matrix, a square below this counts as 0, so that the product of two is normal.
/// All other tests are relative, which keeps the small values of a graded matrix accurate.
inline constexpr double negligibleSquare = 0x1p-440;

inline constexpr double epsilonSquared = 0x1p-104;

/// Makes a normalized Hermitian matrix diagonal, and rotates `vectors` alike unless that is null.
template <class T>
bool diagonalize(T* a, std::int64_t n, T* vectors) {
    return sweep(n, [&](std::int64_t p, std::int64_t q) {
        T* const x = a + p * n;
        T* const y = a + q * n;
        const RealOf<T> first = std::real(x[p]);
        const RealOf<T> second = std::real(y[q]);
        if (std::norm(y[p]) <= epsilonSquared / 16 * std::abs(first * second) + negligibleSquare) {
            return false;
        }
        const Rotation<T> rotation{first, second, y[p]};
        rotation.apply(x, y, n);
        x[p] = first - rotation.shift();
        y[q] = second + rotation.shift();
        x[q] = y[p] = 0;
        for (std::int64_t i = 0; i < n; ++i) {
            a[i * n + p] = conjugate(x[i]);
            a[i * n + q] = conjugate(y[i]);
        }
        if (vectors != nullptr) {
            rotation.apply(vectors + p * n, vectors + q * n, n);
        }
        return true;
    });
}

/// Makes the columns of a normalized matrix orthogonal, and rotates `vectors` alike unless that is
/// null.
template <class T>
bool orthogonalize(T* a, std::int64_t rows, std::int64_t columns, T* vectors) {
    using Real = RealOf<T>;
    const Real tolerance = epsilonSquared * static_cast<Real>(rows);  // for a cosine's square
    return sweep(columns, [&](std::int64_t p, std::int64_t q) {
        T* const x = a + p * rows;
        T* const y = a + q * rows;
        const Real first = std::real(dot(x, x, rows));
        const Real second = std::real(dot(y, y, rows));
        const T between = dot(x, y, rows);
        if (std::min(first, second) <= negligibleSquare ||
            std::norm(between) <= tolerance * first * second) {
            return false;
        }
        const Rotation<T> rotation{first, second, between};
        rotation.apply(x, y, rows);
        if (vectors != nullptr) {
            rotation.apply(vectors + p * columns, vectors + q * columns, columns);
        }
        return true;
    });
}

}  // namespace nd::detail::cpu::small
