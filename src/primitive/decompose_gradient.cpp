// The gradients of decompositions of real matrices, after Giles (2008) and Seeger et al. (2017).
// Each result has a node of its own, and their gradients add up. A matrix that is taken to be
// symmetric gets a symmetric gradient.

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

using Matrices = const NDArray&;

NDArray turned(Matrices x) {
    return matrixTranspose(x);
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

/// x less its transpose, over `values[column] - values[row]`.
NDArray skewOverGaps(Matrices x, Matrices values) {
    return chainOver(x - turned(x), asRow(values) - turned(asRow(values)));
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
    NDArray left = matmul(u, chain(skewOverGaps(inner, s), shares));
    if (u.shape()[-2] > u.shape()[-1]) {
        left += chainOver(g - matmul(u, inner), asRow(s));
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

/// The gradient of the matrix, from that of one result. The results are saved in their order.
NDArray throughResult(const char* op, Decomposition kind, std::size_t result,
                      const Backward& backward) {
    Matrices g = backward.gradient();
    Matrices first = backward.saved(0);
    Matrices second = backward.saved(1);
    switch (kind) {
        case Decomposition::Cholesky:
            return throughCholesky(first, g);
        case Decomposition::Lu:
            return throughLu(first, second, g);
        case Decomposition::Qr: {
            const Slice kept{0, std::min(second.shape()[-2], second.shape()[-1])};
            const NDArray q = columnsOf(first, kept);
            const NDArray r = rowsIn(second, kept);
            if (result == 1) {
                return throughQr(q, r, zerosLike(q), rowsIn(g, kept));
            }
            requireReduced(op, g, q.shape()[-1]);
            return throughQr(q, r, g, zerosLike(r));
        }
        case Decomposition::Eigh:
            return matmul(
                result == 0 ? second * asRow(g)
                            : matmul(second, skewOverGaps(matmul(turned(second), g), first) * 0.5),
                turned(second));
        default: {
            const std::int64_t k = second.shape()[-1];
            const NDArray u = columnsOf(first, {0, k});
            const NDArray vh = rowsIn(backward.saved(2), {0, k});
            if (result == 1) {
                return matmul(u * asRow(g), vh);
            }
            requireReduced(op, g, k);
            return result == 0
                       ? throughLeftVectors(u, second, vh, g)
                       : turned(throughLeftVectors(turned(vh), second, turned(u), turned(g)));
        }
    }
}

void recordSolution(const prim::Decompose& how, Application& applied) {
    applied.differentiate({applied.array(0), applied.array(1)},
                          {applied.array(0), applied.result()}, [how](const Backward& backward) {
                              Matrices a = backward.saved(0);
                              const bool isTriangular = how.kind == Decomposition::Triangular;
                              const NDArray ofB =
                                  isTriangular
                                      ? underTranspose(a, how.form, backward.gradient())
                                      : apply("backward", how, {turned(a), backward.gradient()});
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

}  // namespace

void prim::Decompose::record(Application& applied) const {
    if (isComplex(applied.array(0).dtype()) || kind == Decomposition::Eig) {
        applied.refuseGradient("a decomposition with complex factors");
    } else if (kind == Decomposition::Solve || kind == Decomposition::Triangular) {
        recordSolution(*this, applied);
    } else {
        const std::array results{applied.result(0), applied.result(1), applied.result(2)};
        for (std::size_t i = 0; i < (kind == Decomposition::Lu ? 1 : results.size()); ++i) {
            if (results[i].defined()) {
                applied.result(i) =
                    withGradient(applied.op(), results[i], {applied.array(0)}, results,
                                 [op = applied.op(), how = kind, i](const Backward& backward) {
                                     backward.give(0, throughResult(op, how, i, backward));
                                 });
            }
        }
    }
}

}  // namespace nd::detail
