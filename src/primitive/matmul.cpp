#include <nd/creation.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "core/assigned.hpp"
#include "primitive/compose.hpp"
#include "primitive/parts.hpp"

namespace nd::detail {
namespace {

/// The shape without its last `count` axes.
Shape leading(const Shape& shape, std::size_t count) {
    return axesOf(shape, 0, shape.size() - std::min(count, shape.size()));
}

/// A product of two vectors is a reduction, and gains nothing from rounding.
Precision precisionFor(const prim::Matmul& matmul, std::size_t aRank, std::size_t bRank) {
    return aRank == 1 && bRank == 1 ? Precision::Float32 : matmul.precision;
}

/// An operand as the kernel takes it. A vector gets a new axis at this place.
Tensor asMatrices(const Context& context, const Tensor& x, std::size_t axis) {
    return context.converted(x.rank() == 1 ? x.expanded(axis) : x,
                             isFloating(x.dtype) ? x.dtype : DType::Int64);
}

Tensor checkedMatmul(const Context& context, const Tensor& a, const Tensor& b, const Tensor* bias,
                     std::size_t output, const prim::Matmul& how) {
    if (!context.require(a.rank() > 0 && b.rank() > 0,
                         "both arrays need a dimension, but the shapes are {} and {}", a.shape,
                         b.shape) ||
        !context.require(a.shape[-1] == b.shape[b.rank() == 1 ? 0 : -2],
                         "inner dimensions differ: {} and {}{}", a.shape, b.shape,
                         a.shape[-1] == b.shape[-1] ? ". Transpose the second argument?" : "")) {
        return {};
    }
    Shape shape = b.rank() <= 2 ? leading(a.shape, 2)
                                : context.broadcastShapes(leading(a.shape, 2), leading(b.shape, 2));
    if (a.rank() > 1) {
        shape.append(a.shape[-2]);
    }
    if (b.rank() > 1) {
        shape.append(b.shape[-1]);
    }
    if (bias != nullptr &&
        !context.requireShape("the bias", *bias, {b.rank() > 1 ? b.shape[-1] : 1})) {
        return {};
    }
    const DType compute = accumulatorType(a.dtype);
    return context.produce(output, shape, a.dtype, compute, [&](const Tensor& out) {
        const void* const added = bias != nullptr ? context.arranged(*bias, compute).data : nullptr;
        if (a.rank() > 1 && b.rank() > 1 && computeType(a.dtype) == compute) {
            matmulInto(context, a, b, added, out, how);
            return;
        }
        matmulInto(context, asMatrices(context, a, 0), asMatrices(context, b, 1), added,
                   a.rank() == 1 && b.rank() > 2 ? out.expanded(out.rank() - 1) : out,
                   {.precision = precisionFor(how, a.rank(), b.rank())});
    });
}

/// A parameter's gradient is as large as the parameter, so it is computed straight into its place.
void giveProduct(const Backward& backward, std::size_t input, const NDArray& a, const NDArray& b) {
    LeafNode* const leaf =
        a.ndim() == 2 && b.ndim() == 2 ? Pass::of(backward).holdLeaf(input) : nullptr;
    if (leaf != nullptr && leaf->shape() == Shape{a.shape()[0], b.shape()[1]} &&
        canMatmulInto(a, b, leaf->storage())) {
        matmulInto(a, b, leaf->storage(), leaf->hasGradient());
    } else {
        backward.give(input, matmul(a, b));
    }
}

NDArray rowsOf(const NDArray& x) {
    return x.ndim() == 2
               ? x
               : reshapeAs("matmul", x, {elementCount(leading(x.shape(), 1)), x.shape()[-1]});
}

NDArray flipped(const NDArray& x) {
    return swapAxes(x, -1, -2);
}

void matmulBackward(const Backward& backward, bool transposesB, std::size_t aRank,
                    std::size_t bRank) {
    NDArray g = bRank == 1 ? expandDims(backward.gradient(), -1) : backward.gradient();
    g = aRank == 1 ? expandDims(g, -2) : g;
    g = bRank <= 2 && g.ndim() > 2 ? asContiguous(g) : g;
    backward.give(2, g);
    if (backward.needs(1)) {
        const NDArray& a = backward.saved(0);
        if (bRank == 1) {
            backward.give(1, squeeze(matmul(flipped(rowsOf(a)), rowsOf(g)), 1));
        } else if (bRank > 2) {
            backward.give(1, matmul(flipped(aRank == 1 ? rowsOf(a) : a), g));
        } else if (transposesB) {
            giveProduct(backward, 1, flipped(g), a);
        } else {
            giveProduct(backward, 1, flipped(rowsOf(a)), rowsOf(g));
        }
    }
    if (backward.needs(0)) {
        const NDArray& b = backward.saved(1);
        giveProduct(backward, 0, g, bRank == 1 ? rowsOf(b) : transposesB ? b : flipped(b));
    }
}

}  // namespace

void matmulInto(const Context& context, const Tensor& a, const Tensor& b, const void* bias,
                const Tensor& out, const prim::Matmul& how) {
    const std::int64_t rows = a.shape[-2];
    const std::int64_t depth = a.shape[-1];
    const std::int64_t columns = b.shape[-1];
    const auto launch = [&](Extents batch, std::int64_t count, const Tensor& left,
                            const Tensor& right) {
        context.launch(&Backend::matmul,
                       {batch, count, columns, depth, left.strided(), right.strided(), out.flat(),
                        bias, how.accumulates, operandType(how.precision)},
                       context.runner());
    };
    if (a.rank() == 2 && b.rank() == 2) {
        launch({}, rows, a, b);
    } else if (b.rank() == 2) {  // against one matrix, all the leading axes of `a` are rows
        const Shape matrix{a.sizeOf(0, a.rank() - 1), depth};
        const std::optional<Tensor> view = context.viewAs(a, matrix);
        launch({}, matrix[0], view ? *view : context.arranged(a, a.dtype).reshaped(matrix), b);
    } else {
        const Shape batch = leading(out.shape, 2);
        launch(batch, rows, a.broadcast(joined(batch, {rows, depth})),
               b.broadcast(joined(batch, {depth, columns})));
    }
}

Tensor matmulOf(const Context& context, const Tensor& a, const Tensor& b, const Tensor* bias,
                std::size_t output) {
    return checkedMatmul(context, a, b, bias, output, {});
}

bool canMatmulInto(const NDArray& a, const NDArray& b, const NDArray& out) {
    constexpr const char* op = "matmul";
    return out.isContiguous() && out.dtype() == a.dtype() && out.dtype() == b.dtype() &&
           out.dtype() == accumulatorType(realType(out.dtype())) && out.device() == a.device() &&
           !mayOverlap(op, a, out) && !mayOverlap(op, b, out) && activeTracer == nullptr &&
           activeDeferral == nullptr;
}

void matmulInto(const NDArray& a, const NDArray& b, const NDArray& out, bool accumulates) {
    const std::array<Input, 2> inputs{a, b};
    NDArray unused;
    apply(prim::Matmul{.accumulates = accumulates},
          {.op = "matmul", .inputs = inputs, .results = {&unused, 1}, .target = &out});
}

void prim::Matmul::run(const Context& context) const {
    const Tensor& a = context.in(0);
    const Tensor& b = context.in(1);
    if (!context.require(!(needsMatrices || transposesB) || (a.rank() == 2 && b.rank() == 2),
                         "it needs matrices, but has the shapes {} and {}", a.shape, b.shape)) {
        return;
    }
    const Tensor* const bias = context.has(2) ? &context.in(2) : nullptr;
    transposesB ? checkedMatmul(context, a, b.swapped(0, 1), bias, 0, *this)
                : checkedMatmul(context, a, b, bias, 0, *this);
}

void prim::Matmul::record(Application& applied) const {
    const NDArray& a = applied.array(0);
    const NDArray& b = applied.array(1);
    applied.differentiate(
        {a, b, applied.array(2)},
        {b.requiresGrad() ? a : NDArray{}, a.requiresGrad() ? b : NDArray{}},
        [flips = transposesB, aRank = a.ndim(), bRank = b.ndim(),
         forward = precisionFor(*this, a.ndim(), b.ndim())](const Backward& backward) {
            const Assigned alike{activePrecision, forward};
            matmulBackward(backward, flips, aRank, bRank);
        });
}

}  // namespace nd::detail
