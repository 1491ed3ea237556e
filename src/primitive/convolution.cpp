#include <nd/creation.hpp>
#include <nd/reduction.hpp>

#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// The sizes of the convolution, or of the one of whose input a transposed one gives the gradient.
ConvolutionShape checkedShape(const Context& context, const prim::Convolution& convolution) {
    const auto& [window, groups, isTransposed, precision] = convolution;
    const Shape& x = context.in(0).shape;
    const Shape& w = context.in(1).shape;
    const bool fits = x.size() > 2 && w.size() == x.size() && elementCount(w) > 0 && groups >= 1 &&
                      w[0] % groups == 0 && x[1] == (isTransposed ? w[0] : w[1] * groups);
    if (!context.require(fits,
                         "the shapes must be (batch, inputs, pixels...) and ({}, window...), but "
                         "are {} and {}, with {} groups",
                         isTransposed ? "inputs, outputs / groups" : "outputs, inputs / groups", x,
                         w, groups)) {
        return {};
    }
    const Extents sizes = Extents{w}.subspan(2);
    return {groups, w[1], w[0] / groups,
            isTransposed ? window.backFrom(context, x, sizes) : window.over(context, x, sizes)};
}

/// Arrays of 16 bits are widened for the kernel, which may use that they were narrow.
DType operandsOf(const prim::Convolution& convolution, DType dtype) {
    return itemSize(dtype) == 2 ? dtype : operandType(convolution.precision);
}

/// The arrays are compact and of one dtype. Of the one that the pass computes, only the shape
/// counts.
NDArray convolveArrays(const char* op, ConvolutionPass pass, const ConvolutionShape& shape,
                       DType operands, const NDArray& in, const NDArray& weights,
                       const NDArray& out) {
    NDArray result = allocateLike(op, pass == ConvolutionPass::Output          ? out
                                      : pass == ConvolutionPass::InputGradient ? in
                                                                               : weights);
    OpScratch scratch{op, in};
    backendOf(in).convolve(
        {pass, in.dtype(), in.shape()[0], shape, readData(op, in), readData(op, weights),
         readData(op, out), writeData(op, result), nullptr, operands},
        scratch);
    return result;
}

void convolutionBackward(const Backward& backward, const char* op, const ConvolutionShape& shape,
                         DType operands, bool isTransposed) {
    const NDArray x = wideCompact(op, backward.saved(0));
    const NDArray weights = wideCompact(op, backward.saved(1));
    const NDArray g = wideCompact(op, backward.gradient());
    if (backward.needs(2)) {
        const Shape planes{g.shape()[0], g.shape()[1],
                           elementCount(axesOf(g.shape(), 2, g.ndim()))};
        backward.give(2, sum(sum(reshapeAs(op, g, planes), 2), 0));
    }
    const NDArray& in = isTransposed ? g : x;
    const NDArray& out = isTransposed ? x : g;
    if (backward.needs(1)) {
        backward.give(1, convolveArrays(op, ConvolutionPass::WeightGradient, shape, operands, in,
                                        weights, out));
    }
    if (backward.needs(0)) {
        backward.give(
            0, convolveArrays(
                   op, isTransposed ? ConvolutionPass::Output : ConvolutionPass::InputGradient,
                   shape, operands, in, weights, out));
    }
}

}  // namespace

// A transposed convolution is the gradient of a convolution's input.
void prim::Convolution::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const ConvolutionShape shape = checkedShape(context, *this);
    const std::int64_t channels = shape.groups * (isTransposed ? shape.inputs : shape.outputs);
    if (context.hasFailed() ||
        (context.has(2) && !context.requireShape("the bias", context.in(2), {channels}))) {
        return;
    }
    const Tensor in = context.arranged(x, computeType(x.dtype));
    const Shape result = imageShape(x.shape, channels, shape.window,
                                    isTransposed ? &WindowAxis::in : &WindowAxis::out);
    context.produce(0, result, x.dtype, in.dtype, [&](const Tensor& out) {
        context.launch(
            &Backend::convolve,
            {.pass = isTransposed ? ConvolutionPass::InputGradient : ConvolutionPass::Output,
             .dtype = in.dtype,
             .images = x.shape[0],
             .shape = shape,
             .in = isTransposed ? nullptr : in.data,
             .weights = context.arranged(context.in(1), in.dtype).data,
             .out = isTransposed ? in.data : nullptr,
             .result = out.data,
             .bias = context.has(2) && !isTransposed
                         ? context.arranged(context.in(2), in.dtype).data
                         : nullptr,
             .operands = operandsOf(*this, x.dtype)},
            context.runner());
        if (context.has(2) && isTransposed) {
            const Tensor planes = out.reshaped({result[0], channels, shape.window.inPixels()});
            context.map(MapOp::Add, {context.in(2).expanded(1), planes}, planes);
        }
    });
}

void prim::Convolution::record(Application& applied) const {
    applied.differentiate({applied.array(0), applied.array(1), applied.array(2)},
                          {applied.array(0), applied.array(1)},
                          [op = applied.op(), shape = checkedShape(applied.context(), *this),
                           operands = operandsOf(*this, applied.array(0).dtype()),
                           transposed = isTransposed](const Backward& backward) {
                              convolutionBackward(backward, op, shape, operands, transposed);
                          });
}

}  // namespace nd::detail
