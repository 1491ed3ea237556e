#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// The normalized input is computed again, which costs less than keeping it.
void layerNormBackward(const Backward& backward, const char* op, const prim::LayerNorm& norm) {
    const NDArray x = wideCompact(op, backward.saved(0));
    NDArray scale = wideCompact(op, backward.saved(1));
    NDArray g = wideCompact(op, backward.gradient());
    backward.give(2, g);
    if (!backward.needs(0) && !backward.needs(1)) {
        return;
    }
    const std::size_t first = checkedAxis(op, norm.axis, x.ndim());
    const Shape row = axesOf(x.shape(), first, x.ndim());
    if (Pass::isRecorded()) {
        const NDArray rows = apply(op, prim::Flatten{static_cast<std::int64_t>(first)}, {x});
        const NDArray unit = reshapeAs(op,
                                       (rows - mean(rows, 1, KeepDims::Yes)) /
                                           sqrt(var(rows, 1, KeepDims::Yes) + norm.epsilon),
                                       x.shape());
        Pass::of(backward).continueAt(scale.defined() ? unit * scale : unit);
        return;
    }
    if (scale.defined() && scale.shape() != row) {  // which the kernel does not take
        backward.give(1, chain(g, apply(op, norm, {x})));
        g = chain(g, std::exchange(scale, {}));
    }
    NDArray out = allocateLike(op, x);
    NDArray terms = scale.defined() ? allocateLike(op, x) : NDArray{};
    backendOf(x).normalize({.rows = elementCount(axesOf(x.shape(), 0, first)),
                            .length = elementCount(row),
                            .epsilon = norm.epsilon,
                            .in = {readData(op, x), x.dtype()},
                            .scale = scale.defined() ? readData(op, scale) : nullptr,
                            .out = writeData(op, out),
                            .gradient = readData(op, g),
                            .scaleTerms = scale.defined() ? writeData(op, terms) : nullptr});
    if (scale.defined()) {
        backward.give(1, std::move(terms));
    }
    backward.give(0, std::move(out));
}

void batchNormBackward(const Backward& backward, std::size_t axis, double epsilon) {
    const NDArray g = astype(backward.gradient(), computeType(backward.gradient().dtype()));
    Axes others;
    for (std::size_t other = 0; other < g.ndim(); ++other) {
        if (other != axis) {
            others.append(other);
        }
    }
    const auto aligned = [&](const NDArray& values) {
        return expandDims(astype(values, g.dtype()), g.ndim() > axis ? others : Axes{});
    };
    const NDArray inverse = reciprocal(sqrt(astype(backward.saved(3), DType::Float64) + epsilon));
    const NDArray factors =
        backward.saved(1).defined() ? chain(inverse, backward.saved(1)) : inverse;
    if (backward.needs(1) || backward.needs(4)) {
        const NDArray halves =
            multiplyAdd(backward.saved(0), 0.5, aligned(backward.saved(2)) * -0.5);
        const NDArray ofScale = sum(chain(g, chain(halves, aligned(inverse * 2))), others);
        backward.give(1, ofScale);
        backward.give(4, chain(ofScale, factors * inverse * -0.5));
    }
    if (backward.needs(2) || backward.needs(3)) {
        const NDArray ofShift = sum(g, others);
        backward.give(2, ofShift);
        backward.give(3, -chain(ofShift, factors));
    }
    if (backward.needs(0)) {
        backward.give(0, chain(g, aligned(factors)));
    }
}

}  // namespace

void prim::LayerNorm::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const std::size_t first = context.axis(axis, x.rank());
    if (context.hasFailed()) {
        return;
    }
    const Shape row = axesOf(x.shape, first, x.rank());
    Shape shape = x.shape;
    bool inKernel = true;
    for (const std::size_t i : {1U, 2U}) {
        if (context.has(i) && context.in(i).shape != row) {
            shape = context.broadcastShapes(shape, context.in(i).shape);
            inKernel = false;
        }
    }
    const Tensor in = context.arranged(x, computeType(x.dtype));
    const auto parameter = [&](std::size_t i) {
        return inKernel && context.has(i) ? context.arranged(context.in(i), in.dtype).data
                                          : nullptr;
    };
    context.produce(0, shape, x.dtype, in.dtype, [&](const Tensor& out) {
        const Tensor unit =
            shape == x.shape ? out : context.make(Context::nowhere, x.shape, in.dtype);
        context.launch(&Backend::normalize, {x.sizeOf(0, first), elementCount(row), epsilon,
                                             in.flat(), parameter(1), parameter(2), unit.data});
        if (!inKernel) {
            context.map(MapOp::MultiplyAdd, in.dtype,
                        {unit, context.has(1) ? Term{context.in(1)} : 1.0,
                         context.has(2) ? Term{context.in(2)} : 0.0},
                        out);
        }
    });
}

void prim::LayerNorm::record(Application& applied) const {
    const NDArray& x = applied.array(0);
    if (applied.result().shape() != x.shape()) {
        applied.refuseGradient("a normalization whose scale or shift is larger than its input");
    }
    applied.differentiate({x, applied.array(1), applied.array(2)}, {x, applied.array(1)},
                          [op = applied.op(), self = *this](const Backward& backward) {
                              layerNormBackward(backward, op, self);
                          });
}

// The kernel takes the mean away first: as part of the shift, it would cancel against the product.
void prim::BatchNorm::run(const Context& context) const {
    constexpr DType wide = DType::Float64;
    const Tensor& x = context.in(0);
    const bool hasOneChannel = x.rank() == 1 && axis == 1;
    const std::size_t along = hasOneChannel ? 0 : context.axis(axis, x.rank());
    if (context.hasFailed()) {
        return;
    }
    const Shape channels{hasOneChannel ? 1 : x.shape[along]};
    for (std::size_t i = 1; i < context.inputCount(); ++i) {
        if (context.has(i) && !context.requireShape("a parameter", context.in(i), channels)) {
            return;
        }
    }
    const auto filled = [&](double value) {
        const Tensor values = context.make(Context::nowhere, channels, wide);
        context.fill(values, value);
        return values.as<const double>();
    };
    const Tensor slopes = context.make(Context::nowhere, channels, wide);
    context.map(MapOp::Add, wide, {context.in(4), epsilon}, slopes);
    context.map(MapOp::Sqrt, {slopes}, slopes);
    context.map(MapOp::Divide, wide, {context.has(1) ? Term{context.in(1)} : 1.0, slopes}, slopes);

    const Arrangement arrangement = along == 1 ? arrangementOf(x.rank(), x) : Arrangement::RowMajor;
    const Tensor in = context.arranged(x, computeType(x.dtype), arrangement);
    const std::int64_t inner =
        arrangement == Arrangement::RowMajor ? x.sizeOf(along + 1, x.rank()) : 1;
    const ChannelCall call{.dtype = in.dtype,
                           .layout = {.outer = x.size() == 0 ? 0 : x.size() / channels[0] / inner,
                                      .channels = channels[0],
                                      .inner = inner},
                           .in = in.data,
                           .units = in.dtype == wide ? filled(1) : nullptr,
                           .pivots = context.arranged(context.in(3), wide).as<const double>()};
    const double* const shifts =
        context.has(2) ? context.arranged(context.in(2), wide).as<const double>() : filled(0);
    const auto write = [&](const Tensor& out) {
        if (x.size() > 0) {
            context.launch(&Backend::mapChannels, call,
                           {slopes.as<const double>(), shifts, nullptr, out.data});
        }
    };
    context.produce(0, x.shape, x.dtype, in.dtype, write, arrangement);
}

void prim::BatchNorm::record(Application& applied) const {
    const auto in = [&](std::size_t i) { return applied.array(i); };
    const auto along = static_cast<std::size_t>(axis < 0 ? axis + std::ssize(in(0).shape()) : axis);
    applied.differentiate({in(0), in(1), in(2), in(3), in(4)}, {in(0), in(1), in(3), in(4)},
                          [along, tiny = epsilon](const Backward& backward) {
                              batchNormBackward(backward, along, tiny);
                          });
}

}  // namespace nd::detail
