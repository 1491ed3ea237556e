// Cholesky's and LU factors, and the solutions that follow from them.

#include <numeric>

#include "cpu/linalg/decompose.hpp"
#include "cpu/linalg/lapack.hpp"
#include "cpu/linalg/small_matrices.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

// LAPACK takes a row-major matrix for its transpose.
template <class T>
class Elimination {
public:
    Elimination(const DecompositionCall& call, bool usesLibrary, Scratch& scratch)
        : call_(call), usesLibrary_(usesLibrary), size_(call.rows * call.columns) {
        const bool solves = call.kind == Decomposition::Solve;
        if (solves || call.kind == Decomposition::Lu) {
            // The pivots, which are no larger than elements, come last.
            const std::int64_t matrices = (solves ? 1 : 0) + (usesLibrary ? 1 : 0);
            factors_ = takeElements<T>(scratch, matrices * size_ + call.rows);
            hasRoom_ = factors_ != nullptr;
            byColumns_ = hasRoom_ && solves ? factors_ + size_ : factors_;
            pivots_ = hasRoom_ ? reinterpret_cast<int*>(factors_ + matrices * size_) : nullptr;
        }
    }

    Outcome run() const {
        using enum DecompositionFailure::Cause;
        for (std::int64_t i = 0; hasRoom_ && i < call_.count; ++i) {
            if (call_.kind == Decomposition::Lu) {
                giveLu(i);
            } else if (call_.kind == Decomposition::Cholesky ? !giveCholesky(i)
                                                             : !giveSolution(i)) {
                return DecompositionFailure{
                    call_.kind == Decomposition::Cholesky ? Indefinite : Singular, i};
            }
        }
        return std::nullopt;
    }

private:
    const T* matrixAt(std::int64_t i) const { return static_cast<const T*>(call_.a) + i * size_; }

    bool giveCholesky(std::int64_t i) const {
        const std::int64_t n = call_.rows;
        T* const factor = static_cast<T*>(call_.results[0]) + i * size_;
        for (std::int64_t row = 0; row < n; ++row) {
            std::fill(std::copy_n(matrixAt(i) + row * n, row + 1, factor + row * n),
                      factor + (row + 1) * n, T{});
        }
        if (!usesLibrary_) {
            return small::cholesky(factor, n);
        }
        int info = 0;
        const LibraryThreads threads;
        callRoutine<T, "potrf">("U", n, factor, n, &info);
        for (std::int64_t k = 0; k < n; ++k) {
            if (std::isnan(std::real(factor[k * (n + 1)]))) {
                return false;  // OpenBLAS lets such a pivot pass
            }
        }
        return info == 0;
    }

    void factorInto(T* factors, const T* a) const {
        if (!usesLibrary_) {
            std::copy_n(a, size_, factors);
            small::lu(factors, call_.rows, call_.columns, pivots_);
            return;
        }
        transposeMatrix(a, call_.rows, call_.columns, byColumns_);
        {
            int info = 0;
            const LibraryThreads threads;
            callRoutine<T, "getrf">(call_.rows, call_.columns, byColumns_, call_.rows, pivots_,
                                    &info);
        }
        transposeMatrix(byColumns_, call_.columns, call_.rows, factors);
    }

    /// Swaps rows of this length as the pivots say, and returns the sign of that permutation.
    template <class Element>
    int swapRows(Element* rows, std::int64_t length) const {
        int sign = 1;
        for (std::int64_t k = 0; k < std::min(call_.rows, call_.columns); ++k) {
            if (const std::int64_t other = pivots_[k] - 1; other != k) {
                std::swap_ranges(rows + k * length, rows + (k + 1) * length, rows + other * length);
                sign = -sign;
            }
        }
        return sign;
    }

    void giveLu(std::int64_t i) const {
        factorInto(static_cast<T*>(call_.results[0]) + i * size_, matrixAt(i));
        auto* const order = static_cast<std::int64_t*>(call_.results[1]) + i * call_.rows;
        std::iota(order, order + call_.rows, 0);
        static_cast<RealOf<T>*>(call_.results[2])[i] = static_cast<RealOf<T>>(swapRows(order, 1));
    }

    bool solveTriangular(const T* a, DecompositionForm form, T* b) const {
        const std::int64_t n = call_.rows;
        for (std::int64_t k = 0; k < n && !form.hasUnitDiagonal; ++k) {
            if (a[k * n + k] == T{}) {
                return false;
            }
        }
        if (!usesLibrary_) {
            small::solveTriangular(a, n, form, b, call_.sides);
            return true;
        }
        const char* const triangle = form.isUpper ? "L" : "U";
        const char* const diagonal = form.hasUnitDiagonal ? "U" : "N";
        const LibraryThreads threads;
        if (call_.sides == 1) {
            callRoutine<T, "trsv">(triangle, "T", diagonal, n, a, n, b, 1);
        } else {
            callRoutine<T, "trsm">("R", triangle, "N", diagonal, call_.sides, n, T{1}, a, n, b,
                                   call_.sides);
        }
        return true;
    }

    bool giveSolution(std::int64_t i) const {
        const std::int64_t size = call_.rows * call_.sides;
        T* const x = static_cast<T*>(call_.results[0]) + i * size;
        std::copy_n(static_cast<const T*>(call_.b) + i * size, size, x);
        if (call_.kind == Decomposition::Triangular) {
            return solveTriangular(matrixAt(i), call_.form, x);
        }
        factorInto(factors_, matrixAt(i));
        swapRows(x, call_.sides);
        return solveTriangular(factors_, {.hasUnitDiagonal = true}, x) &&
               solveTriangular(factors_, {.isUpper = true}, x);
    }

    const DecompositionCall& call_;
    bool usesLibrary_;
    bool hasRoom_ = true;
    std::int64_t size_;
    T* factors_ = nullptr;    // for Solve
    T* byColumns_ = nullptr;  // for LAPACK
    int* pivots_ = nullptr;
};

}  // namespace

Outcome eliminate(const DecompositionCall& call, bool usesLibrary, Scratch& scratch) {
    return visitInexactType(call.dtype, [&]<class T>(std::type_identity<T>) {
        return Elimination<T>{call, usesLibrary, scratch}.run();
    });
}

}  // namespace nd::detail::cpu
