// QR, eigenvalues of Hermitian matrices and singular values, without LAPACK. They are computed in
// double precision, so that the roundings of the many rotations do not add up in float32.

#include <algorithm>
#include <functional>

#include "cpu/linalg/decompose.hpp"
#include "cpu/linalg/small_unitary.hpp"

namespace nd::detail::cpu {
namespace {

template <class T>
class RotatedBatch {
    using Wide = std::conditional_t<ComplexNumber<T>, std::complex<double>, double>;
    using Cause = DecompositionFailure::Cause;

public:
    /// The matrix whose singular values it finds is the tall one of `a` and its adjoint.
    RotatedBatch(const DecompositionCall& call, Scratch& scratch)
        : call_(call),
          isTurned_(call.kind == Decomposition::Svd && call.rows < call.columns),
          m_(isTurned_ ? call.columns : call.rows),
          n_(isTurned_ ? call.rows : call.columns),
          k_(std::min(m_, n_)),
          width_(call.form.isComplete ? m_ : k_),
          a_(takeElements<Wide>(scratch, m_ * n_ + m_ * width_ + k_ * k_ + 2 * k_)) {
        if (a_ != nullptr) {
            basis_ = a_ + m_ * n_;
            vectors_ = basis_ + m_ * width_;
            scales_ = vectors_ + k_ * k_;
            values_ = reinterpret_cast<double*>(scales_ + k_);
        }
    }

    Outcome run() const {
        for (std::int64_t i = 0; a_ != nullptr && i < call_.count; ++i) {
            load(static_cast<const T*>(call_.a) + i * m_ * n_);
            if (call_.kind == Decomposition::Qr) {
                giveQr(i);
                continue;
            }
            const double unit = small::normalize(a_, m_ * n_);
            if (!std::isfinite(unit)) {
                return DecompositionFailure{Cause::NotFinite, i};
            }
            if (call_.kind == Decomposition::Eigh ? !giveEigh(i, unit) : !giveSvd(i, unit)) {
                return DecompositionFailure{Cause::NotConverged, i};
            }
        }
        return std::nullopt;
    }

private:
    void load(const T* from) const {
        const bool isHermitian = call_.kind == Decomposition::Eigh;
        for (std::int64_t j = 0; j < n_; ++j) {
            for (std::int64_t i = 0; i < m_; ++i) {
                a_[j * m_ + i] = isTurned_ || (isHermitian && i < j)
                                     ? small::conjugate(from[j * m_ + i])
                                     : from[i * n_ + j];
            }
            if (isHermitian) {
                a_[j * m_ + j] = std::real(a_[j * m_ + j]);
            }
        }
    }

    /// Writes a column-major matrix, or its adjoint, as the result of one matrix of the batch.
    void store(const Wide* from, std::int64_t rows, std::int64_t columns, std::size_t result,
               std::int64_t matrix, bool asAdjoint = false) const {
        T* const to = static_cast<T*>(call_.results[result]) + matrix * rows * columns;
        for (std::int64_t j = 0; j < columns; ++j) {
            for (std::int64_t i = 0; i < rows; ++i) {
                const auto x = static_cast<T>(from[j * rows + i]);
                to[asAdjoint ? j * rows + i : i * columns + j] =
                    asAdjoint ? small::conjugate(x) : x;
            }
        }
    }

    /// Sorts the values, and with them the columns of the matrix and of the vectors.
    template <class Before>
    void storeSorted(const Before& before, double unit, std::size_t result,
                     std::int64_t matrix) const {
        auto* const to = static_cast<RealOf<T>*>(call_.results[result]) + matrix * k_;
        for (std::int64_t j = 0; j < k_; ++j) {
            const std::int64_t next = std::min_element(values_ + j, values_ + k_, before) - values_;
            if (next != j) {
                std::swap(values_[j], values_[next]);
                std::swap_ranges(a_ + j * m_, a_ + (j + 1) * m_, a_ + next * m_);
                std::swap_ranges(vectors_ + j * k_, vectors_ + (j + 1) * k_, vectors_ + next * k_);
            }
            to[j] = static_cast<RealOf<T>>(values_[j] * unit);
        }
    }

    void giveQr(std::int64_t matrix) const {
        small::triangularize(a_, m_, n_, scales_);
        T* const r = static_cast<T*>(call_.results[1]) + matrix * width_ * n_;
        for (std::int64_t i = 0; i < width_; ++i) {
            for (std::int64_t j = 0; j < n_; ++j) {
                r[i * n_ + j] = j < i ? T{} : static_cast<T>(a_[j * m_ + i]);
            }
        }
        if (call_.results[0] != nullptr) {
            small::multiplyReflections(a_, scales_, k_, basis_, m_, width_);
            store(basis_, m_, width_, 0, matrix);
        }
    }

    bool giveEigh(std::int64_t matrix, double unit) const {
        const bool givesVectors = call_.results[1] != nullptr;
        small::setIdentity(vectors_, n_, n_);
        if (!small::diagonalize(a_, n_, givesVectors ? vectors_ : nullptr)) {
            return false;
        }
        for (std::int64_t j = 0; j < n_; ++j) {
            values_[j] = std::real(a_[j * n_ + j]);
        }
        storeSorted(std::less<>{}, unit, 0, matrix);
        if (givesVectors) {
            store(vectors_, n_, n_, 1, matrix);
        }
        return true;
    }

    bool giveSvd(std::int64_t matrix, double unit) const {
        const bool givesVectors = call_.results[0] != nullptr;
        small::setIdentity(vectors_, n_, n_);
        if (!small::orthogonalize(a_, m_, n_, givesVectors ? vectors_ : nullptr)) {
            return false;
        }
        for (std::int64_t j = 0; j < n_; ++j) {
            Wide* const column = a_ + j * m_;
            const double own = small::normalize(column, m_);
            values_[j] = std::sqrt(std::real(small::dot(column, column, m_))) * own;
        }
        storeSorted(std::greater<>{}, unit, 1, matrix);
        if (givesVectors) {
            // Reflections give the columns' directions, and orthogonal ones where they have none.
            small::triangularize(a_, m_, n_, scales_);
            small::multiplyReflections(a_, scales_, n_, basis_, m_, width_);
            for (std::int64_t j = 0; j < n_; ++j) {
                if (std::real(a_[j * m_ + j]) < 0) {
                    std::transform(vectors_ + j * n_, vectors_ + (j + 1) * n_, vectors_ + j * n_,
                                   std::negate<>{});
                }
            }
            store(basis_, m_, width_, isTurned_ ? 2 : 0, matrix, isTurned_);
            store(vectors_, n_, n_, isTurned_ ? 0 : 2, matrix, !isTurned_);
        }
        return true;
    }

    const DecompositionCall& call_;
    bool isTurned_;
    std::int64_t m_;
    std::int64_t n_;
    std::int64_t k_;
    std::int64_t width_;  // of the unitary factor on the left
    Wide* a_;
    Wide* basis_ = nullptr;    // (m, width)
    Wide* vectors_ = nullptr;  // (k, k)
    Wide* scales_ = nullptr;
    double* values_ = nullptr;
};

}  // namespace

Outcome decomposeByRotations(const DecompositionCall& call, Scratch& scratch) {
    return visitInexactType(call.dtype, [&]<class T>(std::type_identity<T>) {
        return RotatedBatch<T>{call, scratch}.run();
    });
}

}  // namespace nd::detail::cpu
