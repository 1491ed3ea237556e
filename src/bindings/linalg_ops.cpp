// Products, linear algebra and Fourier transforms.

#include <fmt/format.h>

#include <nd/fft.hpp>
#include <nd/linalg.hpp>
#include <nd/matmul.hpp>

#include "bindings/op.hpp"

namespace nd::bindings {
namespace {

/// `axes` is a count, or has a row of axes for each of the two.
NDArray contracted(In a, In b, const ArrayOrNumber& axes) {
    if (axes.number && isInteger(axes.number->dtype())) {
        return tensordot(a, b, axes.number->asInteger());
    }
    if (axes.number || axes.array->ndim() == 0 || axes.array->shape()[0] != 2 ||
        (axes.array->size() > 0 && !isInteger(axes.array->dtype()))) {
        throw ArgumentError{"tensordot: axes must be an integer, or two lists of as many integers"};
    }
    return tensordot(a, b, Axes{(*axes.array)[0].toVector<std::int64_t>()},
                     Axes{(*axes.array)[1].toVector<std::int64_t>()});
}

linalg::Triangle triangleFor(bool isUpper) {
    return isUpper ? linalg::Triangle::Upper : linalg::Triangle::Lower;
}

template <NDArray (*withNumber)(const NDArray&, std::optional<double>),
          NDArray (*withArray)(const NDArray&, const NDArray&)>
NDArray withinTolerance(In x, const ArrayOrNumber& rtol) {
    return rtol.array != nullptr ? withArray(x, *rtol.array)
           : rtol.number         ? withNumber(x, rtol.number->asDouble())
                                 : withNumber(x, {});
}

NDArray matrixNormOf(In x, KeepDims keep, const NumberOrText& order) {
    const std::string name =
        order.number ? fmt::format("{}", *order.number) : std::string{order.text};
    return linalg::matrixNorm(
        x,
        choose<linalg::MatrixNorm>("matrix_norm: ord", name,
                                   {"fro", "nuc", "2", "-2", "1", "-1", "inf", "-inf"}),
        keep);
}

fft::Norm normNamed(Text name) {
    return choose<fft::Norm>("norm", name, {"backward", "ortho", "forward"});
}

template <NDArray (*transform)(const NDArray&, const fft::Options&)>
NDArray alongAxis(In x, Maybe<Index> length, Index axis, Text norm) {
    return transform(x, {length, axis, normNamed(norm)});
}

template <NDArray (*transform)(const NDArray&, const fft::AxesOptions&)>
NDArray alongAxes(In x, Maybe<Shape> lengths, Maybe<Axes> axes, Text norm) {
    return transform(x, {lengths, axes, normNamed(norm)});
}

template <NDArray (*function)(Index, double, DType, Device)>
NDArray frequencies(Index length, double spacing, Maybe<DType> dtype, Device device) {
    return function(length, spacing, dtype.value_or(DType::Float32), device);
}

}  // namespace

// clang-format off
std::vector<Op> linalgOps() {
    using namespace linalg;
    constexpr Text line = "x, /, *, n=None, axis=-1, norm='backward'";
    constexpr Text grid = "x, /, *, s=None, axes=None, norm='backward'";
    constexpr Text sampled = "n, /, *, d=1.0, dtype=None, device=None";
    return {
        {"matmul", "x1, x2, /, *, out=None", "x1 @ x2", matmul},
        {"matrix_transpose", "x, /", "A view with the last two axes swapped.", matrixTranspose},
        {"vecdot", "x1, x2, /, *, axis=-1", "The sum of conj(x1) * x2 along an axis.", vecdot},
        {"tensordot", "x1, x2, /, *, axes=2", "Sums the products over some axes of each.", contracted},
        {"inner", "x1, x2, /", "Sums the products over the last axis of each.", inner},
        {"kron", "x1, x2, /", "The Kronecker product.", kron},
        {"einsum", "equation, /, *operands", "Einstein's summation, as in einsum('ij,jk->ik', a, b).", einsum},

        {"linalg.outer", "x1, x2, /", "The product of each element of x1 with each of x2.", outer},
        {"linalg.cross", "x1, x2, /, *, axis=-1", "The cross product of vectors of length 3.", cross},
        {"linalg.diagonal", "x, /, *, offset=0", "A view of a diagonal of the last two axes.", diagonal},
        {"linalg.trace", "x, /, *, offset=0, dtype=None", "The sum of a diagonal.",
         [](In x, Index offset, Maybe<DType> dtype) { return totalIn(dtype, x, [&](In a) { return trace(a, offset); }); }},
        {"linalg.cholesky", "x, /, *, upper=False", "The triangular factor of a positive definite matrix.",
         [](In x, bool isUpper) { return cholesky(x, triangleFor(isUpper)); }},
        {"linalg.lu", "x, / -> permutation, L, U", "Row permutation[i] of x is row i of L @ U.",
         [](In x) { const Lu found = lu(x); return std::array{found.permutation, found.l, found.u}; }},
        {"linalg.qr", "x, /, *, mode='reduced' -> Q, R", "A unitary and an upper triangular factor.",
         [](In x, Text mode) {
             const Qr found = qr(x, choose<Factors>("qr: mode", mode, {"reduced", "complete"}));
             return std::array{found.q, found.r};
         }},
        {"linalg.svd", "x, /, *, full_matrices=True -> U, S, Vh", "The singular value decomposition.",
         [](In x, bool isFull) {
             const Svd found = svd(x, isFull ? Factors::Complete : Factors::Reduced);
             return std::array{found.u, found.s, found.vh};
         }},
        {"linalg.svdvals", "x, /", "The singular values, falling.", svdvals},
        {"linalg.eigh", "x, / -> eigenvalues, eigenvectors", "For a Hermitian matrix, of which the lower triangle is read.",
         [](In x) { const Eigensystem found = eigh(x); return std::array{found.values, found.vectors}; }},
        {"linalg.eigvalsh", "x, /", "The eigenvalues of a Hermitian matrix, rising.", [](In x) { return eigvalsh(x); }},
        {"linalg.eig", "x, / -> eigenvalues, eigenvectors", "For any square matrix. The results are complex.",
         [](In x) { const Eigensystem found = eig(x); return std::array{found.values, found.vectors}; }},
        {"linalg.eigvals", "x, /", "The eigenvalues of any square matrix.", eigvals},
        {"linalg.solve", "x1, x2, /", "The y with x1 @ y = x2.", solve},
        {"linalg.solve_triangular", "x1, x2, /, *, upper, unit_diagonal=False", "As solve, from one triangle of x1.",
         [](In a, In b, bool isUpper, bool isUnit) { return solveTriangular(a, b, triangleFor(isUpper), isUnit ? Diagonal::Unit : Diagonal::Given); }},
        {"linalg.lstsq", "x1, x2, /, rcond=None -> solution, residuals, rank, singular_values",
         "The shortest y among those for which x1 @ y - x2 is shortest. rcond is the rtol of pinv.",
         [](In a, In b, Maybe<double> rtol) {
             const LeastSquares found = lstsq(a, b, rtol);
             return std::array{found.solution, found.residuals, found.rank, found.singularValues};
         }},
        {"linalg.inv", "x, /", "The inverse.", inv},
        {"linalg.pinv", "x, /, *, rtol=None", "The pseudo-inverse.", withinTolerance<pinv, pinv>},
        {"linalg.matrix_rank", "x, /, *, rtol=None", "The number of singular values above rtol times the largest.", withinTolerance<matrixRank, matrixRank>},
        {"linalg.det", "x, /", "The determinant.", det},
        {"linalg.slogdet", "x, / -> sign, logabsdet", "The determinant's sign, and the logarithm of its size.",
         [](In x) { const Slogdet found = slogdet(x); return std::array{found.sign, found.logAbsDet}; }},
        {"linalg.matrix_power", "x, n, /", "A power of a square matrix.", matrixPower},
        {"linalg.cond", "x, /", "The greatest singular value over the least.", cond},
        {"linalg.matrix_norm", "x, /, *, keepdims=False, ord='fro'", "A norm of each matrix.", matrixNormOf},
        {"linalg.vector_norm", "x, /, *, axis=None, keepdims=False, ord=2", "sum(abs(x) ** ord) ** (1 / ord)",
         [](In x, const ReduceAxes& axes, KeepDims keep, double order) { return vectorNorm(x, order, axes, keep); }},

        {"fft.fft", line, "The discrete Fourier transform.", alongAxis<fft::fft>},
        {"fft.ifft", line, "The inverse of fft.", alongAxis<fft::ifft>},
        {"fft.rfft", line, "The first n // 2 + 1 terms of the transform of a real signal.", alongAxis<fft::rfft>},
        {"fft.irfft", line, "The inverse of rfft.", alongAxis<fft::irfft>},
        {"fft.hfft", line, "The real spectrum of a Hermitian signal, from its first half.", alongAxis<fft::hfft>},
        {"fft.ihfft", line, "The inverse of hfft.", alongAxis<fft::ihfft>},
        {"fft.fftn", grid, "As fft, over several axes.", alongAxes<fft::fftn>},
        {"fft.ifftn", grid, "The inverse of fftn.", alongAxes<fft::ifftn>},
        {"fft.rfftn", grid, "As rfft, over several axes, of which the last is halved.", alongAxes<fft::rfftn>},
        {"fft.irfftn", grid, "The inverse of rfftn.", alongAxes<fft::irfftn>},
        {"fft.fftfreq", sampled, "The frequency of each term of fft, for samples that are d apart.", frequencies<fft::fftfreq>},
        {"fft.rfftfreq", sampled, "The frequency of each term of rfft.", frequencies<fft::rfftfreq>},
        {"fft.fftshift", "x, /, *, axes=None", "Moves the frequency 0 to the middle.", fft::fftshift},
        {"fft.ifftshift", "x, /, *, axes=None", "The inverse of fftshift.", fft::ifftshift},
    };
}
// clang-format on

}  // namespace nd::bindings
