#pragma once

// The kernels that only the host has. They run at once, on real addresses and compact arrays, and
// may take scratch several times. src/cpu defines them.

#include <array>
#include <cstdint>
#include <optional>

#include "backend/operands.hpp"

namespace nd::detail {

/// For an (m, n) matrix, where k is the less of the two, the results in their order.
enum class Decomposition : std::uint8_t {
    Cholesky,  ///< the lower factor, from the lower triangle
    Lu,        ///< both factors in one (m, n) matrix; the rows of `a` that they give, as int64 (m);
               ///< the sign of that permutation
    Solve,     ///< x, as `b`
    Triangular,  ///< the same, from one triangle of `a`
    Qr,          ///< q (m, k) and r (k, n)
    Eigh,        ///< real values (n), rising, and vectors, from the lower triangle
    Eig,         ///< values and vectors, both complex
    Svd,         ///< u (m, k), real values (k), falling, and vh (k, n)
};

struct DecompositionForm {
    bool isUpper = false;          ///< for Triangular, as is the next
    bool hasUnitDiagonal = false;  ///< which is then not read
    bool isComplete = false;       ///< for Qr and Svd: whether their unitary factors are square

    bool operator==(const DecompositionForm&) const = default;
};

/// No length is zero, and no matrix has more than `mostMatrixElements`.
struct DecompositionCall {
    Decomposition kind = Decomposition::Cholesky;
    DecompositionForm form;
    DType dtype = DType::Float32;  ///< float32, float64 or complex
    std::int64_t count = 0;        ///< of matrices
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    const void* a = nullptr;
    const void* b = nullptr;  ///< (count, rows, sides)
    std::int64_t sides = 0;
    std::array<void*, 3> results{};  ///< those of vectors are null if they are not wanted
};

/// LAPACK counts in 32 bits, and its work arrays are several times a matrix.
inline constexpr std::int64_t mostMatrixElements = std::int64_t{1} << 28;

struct DecompositionFailure {
    enum class Cause : std::uint8_t { Singular, Indefinite, NotFinite, NotConverged, NoLibrary };

    Cause cause;
    std::int64_t matrix;
};

/// Stops at the first matrix that fails. Under `SoloKernels`, Eig cannot run.
std::optional<DecompositionFailure> decomposeOnHost(const DecompositionCall& call,
                                                    Scratch& scratch);

/// What a transform takes and gives. A *half* is the first `length / 2 + 1` terms of the spectrum
/// of a real signal.
enum class FourierKind : std::uint8_t { Forward, Inverse, RealToHalf, HalfToReal };

/// Which table a transform needs.
struct FourierSize {
    std::int64_t length = 1;  ///< of the signal
    bool isReal = false;
    DType parts = DType::Float32;  ///< or float64

    bool operator==(const FourierSize&) const = default;
};

/// Transforms along the middle axis of (outer, length or half, inner).
struct FourierCall {
    FourierKind kind = FourierKind::Forward;
    FourierSize size;
    std::int64_t outer = 1;
    std::int64_t inner = 1;
    double scale = 1;
    const void* table = nullptr;
    const void* in = nullptr;
    void* out = nullptr;
};

/// A table has the roots of unity for one size, in so many elements of `parts`.
std::int64_t fourierTableLength(const FourierSize& size);
void fillFourierTable(const FourierSize& size, void* table, Scratch& scratch);

void transformOnHost(const FourierCall& call, Scratch& scratch);

}  // namespace nd::detail
