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

/// A convolution's input, weights and output. Each of the three passes computes one from the other
/// two, and is linear in both. So the gradients of any pass are the other two passes.
class ConvolutionPasses {
public:
    enum Role : std::uint8_t { Images, Weights, Outputs };

    ConvolutionPasses(const char* op, const ConvolutionShape& shape, DType operands) noexcept
        : op_(op), shape_(shape), operands_(operands) {}

    /// For an op whose first two inputs and saved arrays have these roles. Its result has the
    /// third.
    void giveGradients(const Backward& backward, std::array<Role, 2> roles,
                       const NDArray& g) const {
        std::array<NDArray, 3> arrays{g, g, g};
        for (std::size_t i = 0; i < roles.size(); ++i) {
            arrays[roles[i]] = wideCompact(op_, backward.saved(i));
        }
        for (const std::size_t i : {1U, 0U}) {
            if (backward.needs(i)) {
                backward.give(i, compute(roles[i], arrays));
            }
        }
    }

private:
    /// The arrays are compact and of one dtype. Of the one to compute, only the shape counts.
    NDArray compute(Role role, const std::array<NDArray, 3>& arrays) const {
        constexpr std::array passes{ConvolutionPass::InputGradient, ConvolutionPass::WeightGradient,
                                    ConvolutionPass::Output};
        const auto& [in, weights, out] = arrays;
        NDArray result = allocateLike(op_, arrays[role]);
        OpScratch scratch{op_, in};
        backendOf(in).convolve({passes[role], in.dtype(), in.shape()[0], shape_, readData(op_, in),
                                readData(op_, weights), readData(op_, out), writeData(op_, result),
                                nullptr, operands_},
                               scratch);
        const std::array others{role == Images ? Weights : Images,
                                role == Outputs ? Weights : Outputs};
        const std::array inputs{arrays[others[0]], arrays[others[1]]};
        return withGradient<Derivatives::All>(
            op_, std::move(result), inputs, inputs,
            [self = *this, others](const Backward& backward) {
                self.giveGradients(backward, others, wideCompact(self.op_, backward.gradient()));
            });
    }

    const char* op_;
    ConvolutionShape shape_;
    DType operands_;
};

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
    using enum ConvolutionPasses::Role;
    const ConvolutionPasses passes{applied.op(), checkedShape(applied.context(), *this),
                                   operandsOf(*this, applied.array(0).dtype())};
    applied.differentiate({applied.array(0), applied.array(1), applied.array(2)},
                          {applied.array(0), applied.array(1)},
                          [op = applied.op(), passes,
                           first = isTransposed ? Outputs : Images](const Backward& backward) {
                              const NDArray g = wideCompact(op, backward.gradient());
                              if (backward.needs(2)) {
                                  const Shape planes{g.shape()[0], g.shape()[1],
                                                     elementCount(axesOf(g.shape(), 2, g.ndim()))};
                                  backward.give(2, sum(sum(reshapeAs(op, g, planes), 2), 0));
                              }
                              passes.giveGradients(backward, {first, Weights}, g);
                          });
}

}  // namespace nd::detail
