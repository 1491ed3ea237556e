#include <algorithm>

#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// Turns pixels of one plane into positions in the whole input.
void numberPositions(const Tensor& positions, const Window& window, bool columnMajor) {
    const auto& [depth, height, width] = window.axes;
    for (std::int64_t i = 0, count = positions.size(); i < count; ++i) {
        std::int64_t& pixel = positions.as<std::int64_t>()[i];
        if (columnMajor && window.inPixels() > 0) {
            const std::int64_t row = pixel / width.in;
            pixel = (pixel % width.in * height.in + row % height.in) * depth.in + row / height.in;
        }
        pixel += i / window.outPixels() * window.inPixels();
    }
}

bool alwaysMeetsInput(const WindowAxis& axis) {
    return std::max(axis.before, axis.after) < axis.span() && axis.in >= axis.dilation;
}

/// The elements of `x` at the pixels where the maxima of another array were.
NDArray elementsAtPixels(const char* op, const NDArray& x, const NDArray& pixels) {
    const auto planes = [&](const NDArray& all) { return apply(op, prim::Flatten{2}, {all}); };
    return reshapeAs(
        op, apply(op, prim::Gather{1, prim::IndexRule::Trusted}, {planes(x), planes(pixels)}),
        pixels.shape());
}

}  // namespace

void prim::Pool::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const Window slid = window.over(context, x.shape, window.sizes);
    const bool findsPixels = kind == Pooling::Max && (context.wants(1) || context.wants(2));
    if (context.hasFailed() ||
        !context.require(
            !findsPixels || PoolCall::hasPositions(slid),
            "a gradient needs fewer than 2^31 pixels, as indices do, but the shape is {}",
            x.shape)) {
        return;
    }
    const Shape shape = imageShape(x.shape, x.shape[1], slid);
    const bool channelsLast = x.hasChannelsLast() && !findsPixels;
    const Arrangement arrangement =
        channelsLast ? Arrangement::ChannelsLast : Arrangement::RowMajor;
    const DType compute = computeType(floatingType(x.dtype));
    const Tensor in = context.arranged(x, compute, arrangement);
    const Tensor pixels = findsPixels ? context.make(2, shape, DType::Int64) : Tensor{};
    const auto write = [&](const Tensor& out) {
        context.launch(&Backend::pool, {.kind = kind,
                                        .dtype = compute,
                                        .outer = x.sizeOf(0, channelsLast ? 1 : 2),
                                        .inner = channelsLast ? x.shape[1] : 1,
                                        .window = slid,
                                        .in = in.data,
                                        .out = out.data,
                                        .positions = pixels.as<std::int64_t>()});
    };
    context.produce(0, shape, x.dtype, compute, write, arrangement);
    if (context.wants(1)) {
        const Tensor positions = context.make(1, shape, DType::Int64);
        context.copy(pixels, positions);
        context.writeOnHost(
            positions,
            [&](const Tensor& numbers) { numberPositions(numbers, slid, countsColumnsFirst); },
            true);
    }
}

void prim::Pool::record(Application& applied) const {
    const NDArray& x = applied.array(0);
    const Window slid = window.over(applied.context(), x.shape(), window.sizes);
    if (!std::ranges::all_of(slid.axes, alwaysMeetsInput)) {
        applied.refuseGradient("a pooling in which a window may have padding alone");
    }
    applied.differentiate(
        {x}, {applied.result(2)},
        [op = applied.op(), self = *this, slid, shape = x.shape()](const Backward& backward) {
            const NDArray g = wideCompact(op, backward.gradient());
            const NDArray& pixels = backward.saved(0);
            NDArray gradient = allocate(op, shape, g.dtype(), g.device());
            backendOf(g).pool({.kind = self.kind,
                               .dtype = g.dtype(),
                               .outer = shape[0] * shape[1],
                               .window = slid,
                               .in = readData(op, g),
                               .out = writeData(op, gradient),
                               .backward = true,
                               .found = pixels.defined() ? reinterpret_cast<const std::int64_t*>(
                                                               readData(op, pixels))
                                                         : nullptr});
            const auto again = [op, self](const Backward& second) {
                second.give(0, self.kind == Pooling::Max
                                   ? elementsAtPixels(op, second.gradient(), second.saved(0))
                                   : apply(op, self, {second.gradient()}));
            };
            backward.give(0, withGradient<Derivatives::All>(op, std::move(gradient), {&g, 1},
                                                            {&pixels, 1}, again));
        });
}

}  // namespace nd::detail
