#include <utility>

#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"
#include "primitive/parts.hpp"

namespace nd::detail {
namespace {

Lanes lanesOf(const Context& context, const prim::Softmax& softmax, const Shape& shape) {
    const std::size_t axis = context.axis(softmax.axis, shape.size());
    Lanes lanes = context.hasFailed() ? Lanes{} : lanesAlong(shape, axis);
    if (softmax.joinsLaterAxes) {
        lanes.length *= std::exchange(lanes.inner, 1);
    }
    return lanes;
}

/// What the kernel of the gradient computes, in ops.
NDArray softmaxGradientFormula(SoftmaxKind kind, const Lanes& lanes, const Backward& backward) {
    const auto inLanes = [&](const NDArray& all) {
        return reshape(wideCompact("backward", all), {lanes.outer, lanes.length, lanes.inner});
    };
    const NDArray y = inLanes(backward.saved(0));
    const NDArray g = inLanes(backward.gradient());
    return reshape(kind == SoftmaxKind::Log ? g - chain(exp(y), sum(g, 1, KeepDims::Yes))
                                            : chain(y, g - sum(chain(y, g), 1, KeepDims::Yes)),
                   backward.gradient().shape());
}

}  // namespace

Tensor softmaxOf(const Context& context, const prim::Softmax& softmax, const Tensor& x,
                 std::size_t output) {
    const Lanes lanes = lanesOf(context, softmax, x.shape);
    const Tensor in = context.arranged(x, computeType(x.dtype));
    return context.produce(output, x.shape, x.dtype, in.dtype, [&](const Tensor& out) {
        context.launch(&Backend::softmax, softmax.kind, lanes, in.flat(), out.data);
    });
}

void prim::Softmax::run(const Context& context) const {
    softmaxOf(context, *this, context.in(0), 0);
}

void prim::Softmax::record(Application& applied) const {
    const NDArray& x = applied.array(0);
    applied.differentiate(
        {x}, {applied.result()},
        [op = applied.op(), form = kind,
         lanes = lanesOf(applied.context(), *this, x.shape())](const Backward& backward) {
            if (Pass::isRecorded()) {
                backward.give(0, softmaxGradientFormula(form, lanes, backward));
                return;
            }
            const auto asRows = [&](const NDArray& all) {
                return wideCompact(
                    op, lanes.inner == 1
                            ? all
                            : swapAxes(reshapeAs(op, all, {lanes.outer, lanes.length, lanes.inner}),
                                       1, 2));
            };
            const NDArray y = asRows(backward.saved(0));
            const NDArray g = asRows(backward.gradient());
            const NDArray out = allocateLike(op, y);
            backendOf(y).softmaxGradient({form,
                                          lanes.outer * lanes.inner,
                                          lanes.length,
                                          {readData(op, y), y.dtype()},
                                          readData(op, g),
                                          writeData(op, out)});
            backward.give(0, lanes.inner == 1
                                 ? out
                                 : reshapeAs(op, swapAxes(out, 1, 2), backward.gradient().shape()));
        });
}

}  // namespace nd::detail
