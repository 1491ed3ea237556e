// The gradients of decompositions, after Giles (2008) and Seeger et al. (2017).
// Each result has a node of its own, and their gradients add up. A matrix that is taken to be
// symmetric gets a symmetric gradient.

#include <cmath>
#include <limits>

#include <nd/assembly.hpp>
#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/matmul.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "core/fail.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

using Matrices = const NDArray&;

using Results = std::array<NDArray, 3>;

/// The conjugate transpose.
NDArray turned(Matrices x) {
    return conj(matrixTranspose(x));
}

NDArray asRow(Matrices values) {
    return expandDims(values, -2);
}

NDArray columnsOf(Matrices x, const Slice& range) {
    return slice(x, range, -1);
}

NDArray rowsIn(Matrices x, const Slice& range) {
    return slice(x, range, -2);
}

constexpr DecompositionForm lowerForm{};
constexpr DecompositionForm upperForm{.isUpper = true};
constexpr DecompositionForm unitLowerForm{.hasUnitDiagonal = true};

/// a^-T b, for a triangular `a` of this form.
NDArray underTranspose(Matrices a, DecompositionForm form, Matrices b) {
    form.isUpper = !form.isUpper;
    return apply("backward", prim::Decompose{Decomposition::Triangular, form}, {turned(a), b});
}

/// b a^-T
NDArray overTranspose(Matrices b, Matrices a, DecompositionForm form) {
    return turned(
        apply("backward", prim::Decompose{Decomposition::Triangular, form}, {a, turned(b)}));
}

/// The symmetric matrix with the same lower triangle.
NDArray mirrored(Matrices x) {
    return tril(x) + turned(tril(x, -1));
}

/// `values[column] - values[row]`, but infinite on the diagonal.
NDArray gapsOf(Matrices values) {
    return where(eye(values.shape()[-1], DType::Bool), std::numeric_limits<double>::infinity(),
                 asRow(values) - expandDims(values, -1));
}

/// `x` is the vectors' products with their gradients `g`. Any mix of the vectors of a repeated
/// value is as good as they are, so the result is NaN if one of those has a gradient.
NDArray skewOverGaps(Matrices x, Matrices g, Matrices values) {
    const NDArray gaps = gapsOf(values);
    const NDArray counts = any(g != 0, -2, KeepDims::Yes);
    return chainOver(x - turned(x), gaps) +
           astype(where((gaps == 0) & (counts | turned(counts)), NAN, 0), x.dtype());
}

/// a^-T b
NDArray solveTurned(Matrices a, Matrices b) {
    return apply("backward", prim::Decompose{Decomposition::Solve}, {turned(a), b});
}

/// Each vector has the length 1, and its largest element is real.
NDArray throughEigenvectors(Matrices values, Matrices v, Matrices g) {
    if (v.size() == 0) {
        return g;
    }
    const NDArray sizes = where(imag(v) == 0, abs(v), -1);
    const NDArray isPivot =
        expandDims(arange(v.shape()[-1]), 1) == argmax(sizes, -2, KeepDims::Yes);
    const NDArray along = sum(conj(v) * g, -2, KeepDims::Yes);
    const NDArray turn = where(isPivot, -imag(along) / where(isPivot, real(v), 1), 0);
    const NDArray across = g + makeComplex(0, turn) - v * real(along);
    const NDArray isDiagonal = eye(v.shape()[-1], DType::Bool);
    const NDArray gaps = where(isDiagonal, 1, conj(asRow(values) - expandDims(values, -1)));
    return solveTurned(v,
                       matmul(where(isDiagonal, 0, matmul(turned(v), across) / gaps), turned(v)));
}

NDArray throughCholesky(Matrices l, Matrices g) {
    const NDArray half = underTranspose(l, lowerForm, mirrored(matmul(turned(l), g)) * 0.5);
    return underTranspose(l, lowerForm, turned(half));
}

NDArray throughLu(Matrices both, Matrices order, Matrices g) {
    const std::int64_t k = std::min(both.shape()[-2], both.shape()[-1]);
    const Slice first{0, k};
    const NDArray square = rowsIn(columnsOf(both, first), first);
    const NDArray right = underTranspose(square, unitLowerForm, columnsOf(rowsIn(g, first), {k}));
    const NDArray below = overTranspose(rowsIn(columnsOf(g, first), {k}), square, upperForm);
    const NDArray own = rowsIn(columnsOf(g, first), first);
    const NDArray ofLower =
        tril(own - matmul(right, turned(columnsOf(rowsIn(both, first), {k}))), -1);
    const NDArray ofUpper = triu(own - matmul(turned(rowsIn(columnsOf(both, first), {k})), below));
    const NDArray middle = tril(ofLower + matmul(turned(tril(square, -1)), ofLower), -1) +
                           triu(matmul(ofUpper, turned(triu(square))));
    const NDArray corner =
        overTranspose(underTranspose(square, unitLowerForm, middle), square, upperForm);
    const NDArray permuted =
        right.size() > 0 ? concatenate({corner, right}, -1) : concatenate({corner, below}, -2);
    return gather(permuted, expandDims(argsort(order), -1), -2);
}

/// For a square `q`, or one with as many columns as `r` has.
NDArray throughQr(Matrices q, Matrices r, Matrices ofQ, Matrices ofR) {
    const std::int64_t k = r.shape()[-2];
    const NDArray square = columnsOf(r, {0, k});
    const NDArray ofRest = columnsOf(ofR, {k});
    const NDArray ofBasis = ofQ + matmul(q, matmul(columnsOf(r, {k}), turned(ofRest)));
    const NDArray inner =
        matmul(square, turned(columnsOf(ofR, {0, k}))) - matmul(turned(ofBasis), q);
    return concatenate(
        {overTranspose(ofBasis + matmul(q, mirrored(inner)), square, upperForm), matmul(q, ofRest)},
        -1);
}

NDArray throughLeftVectors(Matrices u, Matrices s, Matrices vh, Matrices g) {
    const NDArray inner = matmul(turned(u), g);
    // Divided by the gaps of the squares in two steps, which cannot overflow.
    const NDArray shares = chainOver(asRow(s), asRow(s) + turned(asRow(s)));
    NDArray left = matmul(u, chain(skewOverGaps(inner, g, s), shares));
    if (u.shape()[-2] > u.shape()[-1]) {
        left = left + chainOver(g - matmul(u, inner), asRow(s));
    }
    return matmul(left, vh);
}

/// Any unitary completion is as good as another, so it has no gradient.
void requireReduced(const char* op, Matrices factor, std::int64_t k) {
    if (std::min(factor.shape()[-2], factor.shape()[-1]) > k) {
        fail(
            "backward: {} has no gradient for a complete factor of a matrix that is not square. "
            "Ask for the reduced one",
            op);
    }
}

/// The gradient of the matrix, from that of one result.
NDArray throughResult(const char* op, Decomposition kind, const Results& results,
                      std::size_t result, Matrices g) {
    const auto& [first, second, third] = results;
    switch (kind) {
        case Decomposition::Cholesky:
            return throughCholesky(first, g);
        case Decomposition::Lu:
            return throughLu(first, second, g);
        case Decomposition::Qr:
            if (result == 1) {
                return throughQr(first, second, zerosLike(first),
                                 rowsIn(g, {0, first.shape()[-1]}));
            }
            requireReduced(op, g, first.shape()[-1]);
            return throughQr(first, second, g, zerosLike(second));
        case Decomposition::Eigh:
            return matmul(
                result == 0
                    ? second * asRow(g)
                    : matmul(second, skewOverGaps(matmul(turned(second), g), g, first) * 0.5),
                turned(second));
        case Decomposition::Eig:
            return result == 0 ? solveTurned(second, turned(second * conj(asRow(g))))
                               : throughEigenvectors(first, second, g);
        default:
            if (result == 1) {
                return matmul(first * asRow(g), third);
            }
            requireReduced(op, g, second.shape()[-1]);
            return result == 0 ? throughLeftVectors(first, second, third, g)
                               : turned(throughLeftVectors(turned(third), second, turned(first),
                                                           turned(g)));
    }
}

/// The results that an op has saved, without what completes a unitary factor.
Results reducedResults(Decomposition kind, const OpNode& node) {
    Matrices first = node.saved(0);
    Matrices second = node.saved(1);
    if (kind == Decomposition::Qr) {
        const Slice kept{0, std::min(second.shape()[-2], second.shape()[-1])};
        return {columnsOf(first, kept), rowsIn(second, kept)};
    }
    if (kind == Decomposition::Svd) {
        const Slice kept{0, second.shape()[-1]};
        return {columnsOf(first, kept), second, rowsIn(node.saved(2), kept)};
    }
    return {first, second, node.saved(2)};
}

void recordSolution(const prim::Decompose& how, Application& applied) {
    applied.differentiate({applied.array(0), applied.array(1)},
                          {applied.array(0), applied.result()}, [how](const Backward& backward) {
                              Matrices a = backward.saved(0);
                              const bool isTriangular = how.kind == Decomposition::Triangular;
                              const NDArray ofB =
                                  isTriangular ? underTranspose(a, how.form, backward.gradient())
                                               : solveTurned(a, backward.gradient());
                              backward.give(1, ofB);
                              if (backward.needs(0)) {
                                  const NDArray ofA = -matmul(ofB, turned(backward.saved(1)));
                                  const int skipped = how.form.hasUnitDiagonal ? 1 : 0;
                                  backward.give(0, !isTriangular      ? ofA
                                                   : how.form.isUpper ? triu(ofA, skipped)
                                                                      : tril(ofA, -skipped));
                              }
                          });
}

/// A result cannot save the others with their nodes, which would hold each other. So a recorded
/// pass gives them new ones.
Results withGradients(const char* op, Decomposition kind, const NDArray& a, const Results& bare) {
    Results results = bare;
    for (std::size_t i = 0; i < (kind == Decomposition::Lu ? 1 : bare.size()); ++i) {
        const auto through = [op, kind, i](const Backward& backward) {
            const OpNode& node = Pass::of(backward).op();
            const Results saved =
                withGradients(op, kind, linkTo(node.input(0)), reducedResults(kind, node));
            backward.give(0, throughResult(op, kind, saved, i, backward.gradient()));
        };
        if (bare[i].defined()) {
            results[i] = withGradient<Derivatives::All>(op, bare[i], {&a, 1}, bare, through);
        }
    }
    return results;
}

}  // namespace

void prim::Decompose::record(Application& applied) const {
    if (kind == Decomposition::Solve || kind == Decomposition::Triangular) {
        recordSolution(*this, applied);
    } else if (isComplex(applied.array(0).dtype()) && kind != Decomposition::Eig) {
        applied.refuseGradient("this decomposition of a complex matrix");
    } else {
        const Results results =
            withGradients(applied.op(), kind, applied.array(0),
                          {applied.result(0), applied.result(1), applied.result(2)});
        for (std::size_t i = 0; i < results.size(); ++i) {
            applied.result(i) = results[i];
        }
    }
}

}  // namespace nd::detail
