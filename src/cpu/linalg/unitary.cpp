// QR, eigenvalues and singular values, by LAPACK. It gets each matrix in column-major order, and
// its work arrays serve a whole batch.

#include "cpu/linalg/decompose.hpp"
#include "cpu/linalg/lapack.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

template <class T>
class UnitaryDecomposition {
    using Real = RealOf<T>;
    using Complex = std::complex<Real>;
    using enum DecompositionFailure::Cause;

public:
    UnitaryDecomposition(const DecompositionCall& call, Scratch& scratch)
        : call_(call),
          scratch_(scratch),
          m_(call.rows),
          n_(call.columns),
          k_(std::min(m_, n_)),
          a_(take<T>(m_ * (call.kind == Decomposition::Qr && call.form.isComplete ? std::max(m_, n_)
                                                                                  : n_))) {}

    Outcome qr() {
        const std::int64_t width = call_.form.isComplete ? m_ : k_;
        T* const scales = take<T>(k_);
        const auto reflect = [&](T* work, int length) {
            solve<"geqrf">(m_, n_, a_, m_, scales, work, length);
        };
        const auto multiplyOut = [&](T* work, int length) {
            solve<"orgqr", "ungqr">(m_, width, k_, a_, m_, scales, work, length);
        };
        const Work<T> first{scratch_, reflect};
        const Work<T> second{scratch_, multiplyOut};
        for (std::int64_t i = 0; i < call_.count; ++i) {
            load(i);
            reflect(first.data, first.length);
            T* const r = resultAt<T>(1, i, width * n_);
            for (std::int64_t row = 0; row < width; ++row) {
                for (std::int64_t j = 0; j < n_; ++j) {
                    r[row * n_ + j] = j < row ? T{} : a_[j * m_ + row];
                }
            }
            if (call_.results[0] != nullptr) {
                multiplyOut(second.data, second.length);
                transposeMatrix(a_, width, m_, resultAt<T>(0, i, m_ * width));
            }
        }
        return std::nullopt;
    }

    Outcome eigh() {
        const bool givesVectors = call_.results[1] != nullptr;
        const std::int64_t realCount = givesVectors ? 1 + 5 * n_ + 2 * n_ * n_ : n_;
        Real* const reals = ComplexNumber<T> ? take<Real>(realCount) : nullptr;
        const std::int64_t integerCount = 3 + 5 * n_;
        int* const integers = take<int>(integerCount);
        auto* values = resultAt<Real>(0, 0, n_);
        const auto run = [&](T* work, int length) {
            const char* const job = givesVectors ? "V" : "N";
            if constexpr (ComplexNumber<T>) {
                solve<"heevd">(job, "L", n_, a_, n_, values, work, length, reals, realCount,
                               integers, integerCount);
            } else {
                solve<"syevd">(job, "L", n_, a_, n_, values, work, length, integers, integerCount);
            }
        };
        return iterate(run, [&](std::int64_t i) {
            values += n_;
            if (givesVectors) {
                transposeMatrix(a_, n_, n_, resultAt<T>(1, i, n_ * n_));
            }
        });
    }

    Outcome eig() {
        const bool givesVectors = call_.results[1] != nullptr;
        T* const vectors = take<T>(givesVectors ? n_ * n_ : 1);
        Real* const reals = take<Real>(2 * n_);
        auto* values = resultAt<Complex>(0, 0, n_);
        const auto run = [&](T* work, int length) {
            const char* const job = givesVectors ? "V" : "N";
            if constexpr (ComplexNumber<T>) {
                solve<"geev">("N", job, n_, a_, n_, values, vectors, 1, vectors, n_, work, length,
                              reals);
            } else {
                solve<"geev">("N", job, n_, a_, n_, reals, reals + n_, vectors, 1, vectors, n_,
                              work, length);
            }
        };
        return iterate(run, [&](std::int64_t i) {
            if constexpr (!ComplexNumber<T>) {
                std::transform(reals, reals + n_, reals + n_, values,
                               [](Real x, Real y) { return Complex{x, y}; });
            }
            if (givesVectors) {
                storeEigenvectors(vectors, values, resultAt<Complex>(1, i, n_ * n_));
            }
            values += n_;
        });
    }

    Outcome svd() {
        const bool givesVectors = call_.results[0] != nullptr;
        const std::int64_t width = call_.form.isComplete ? m_ : k_;
        const std::int64_t height = call_.form.isComplete ? n_ : k_;
        T* const u = take<T>(givesVectors ? m_ * width : 1);
        T* const vh = take<T>(givesVectors ? height * n_ : 1);
        const std::int64_t realCount =
            k_ * (givesVectors ? std::max(5 * k_ + 7, 2 * (m_ + n_) + 1) : 7);
        Real* const reals = ComplexNumber<T> ? take<Real>(realCount) : nullptr;
        int* const integers = take<int>(8 * k_);
        auto* values = resultAt<Real>(1, 0, k_);
        const auto run = [&](T* work, int length) {
            const char* const job = !givesVectors ? "N" : call_.form.isComplete ? "A" : "S";
            if constexpr (ComplexNumber<T>) {
                solve<"gesdd">(job, m_, n_, a_, m_, values, u, m_, vh, height, work, length, reals,
                               integers);
            } else {
                solve<"gesdd">(job, m_, n_, a_, m_, values, u, m_, vh, height, work, length,
                               integers);
            }
        };
        return iterate(run, [&](std::int64_t i) {
            values += k_;
            if (givesVectors) {
                transposeMatrix(u, width, m_, resultAt<T>(0, i, m_ * width));
                transposeMatrix(vh, n_, height, resultAt<T>(2, i, height * n_));
            }
        });
    }

private:
    template <class Element>
    Element* take(std::int64_t count) const {
        return takeElements<Element>(scratch_, count);
    }

    template <class Element>
    Element* resultAt(std::size_t result, std::int64_t i, std::int64_t size) const {
        return static_cast<Element*>(call_.results[result]) + i * size;
    }

    template <RoutineName RealName, RoutineName ComplexName = RealName, class... Arguments>
    void solve(Arguments... arguments) {
        // Half of the work is products with one vector, at each of which the threads meet.
        constexpr std::int64_t elementsPerThread = 1 << 16;
        const LibraryThreads threads{m_ * n_ / elementsPerThread};
        callRoutine<T, RealName, ComplexName>(arguments..., &info_);
    }

    void load(std::int64_t i) const {
        transposeMatrix(static_cast<const T*>(call_.a) + i * m_ * n_, m_, n_, a_);
    }

    /// An iteration may never end on elements that are not finite.
    bool isFinite() const {
        const auto isNumber = [](T x) {
            return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
        };
        for (std::int64_t j = 0; j < n_; ++j) {
            const std::int64_t first = call_.kind == Decomposition::Eigh ? j : 0;
            if (!std::all_of(a_ + j * m_ + first, a_ + (j + 1) * m_, isNumber)) {
                return false;
            }
        }
        return true;
    }

    template <class Run, class Store>
    Outcome iterate(const Run& run, const Store& store) {
        const Work<T> work{scratch_, run};
        for (std::int64_t i = 0; i < call_.count; ++i) {
            load(i);
            if (!isFinite()) {
                return DecompositionFailure{NotFinite, i};
            }
            run(work.data, work.length);
            if (info_ != 0) {
                return DecompositionFailure{NotConverged, i};
            }
            store(i);
        }
        return std::nullopt;
    }

    /// For a real matrix, two columns hold the parts of the vectors of a conjugate pair.
    void storeEigenvectors(const T* columns, const Complex* values, Complex* to) const {
        if constexpr (ComplexNumber<T>) {
            transposeMatrix(columns, n_, n_, to);
        } else {
            for (std::int64_t j = 0; j < n_; ++j) {
                const Real side = values[j].imag();
                const T* const parts = columns + (side < 0 ? j - 1 : j) * n_;
                for (std::int64_t row = 0; row < n_; ++row) {
                    const Real other = side == 0 ? 0 : parts[n_ + row];
                    to[row * n_ + j] = {parts[row], side < 0 ? -other : other};
                }
            }
        }
    }

    const DecompositionCall& call_;
    Scratch& scratch_;
    std::int64_t m_;
    std::int64_t n_;
    std::int64_t k_;
    T* a_;
    int info_ = 0;
};

}  // namespace

Outcome decomposeUnitarily(const DecompositionCall& call, Scratch& scratch) {
    return visitInexactType(call.dtype, [&]<class T>(std::type_identity<T>) {
        UnitaryDecomposition<T> batch{call, scratch};
        return call.kind == Decomposition::Qr     ? batch.qr()
               : call.kind == Decomposition::Eigh ? batch.eigh()
               : call.kind == Decomposition::Eig  ? batch.eig()
                                                  : batch.svd();
    });
}

}  // namespace nd::detail::cpu
