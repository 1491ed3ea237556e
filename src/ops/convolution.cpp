#include <nd/convolution.hpp>

#include <nd/autograd.hpp>
#include <nd/reduction.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "ops/axes.hpp"

namespace nd {

using namespace detail;

namespace {

struct WindowOptions {
    const Shape& size;
    const Shape& stride;
    const Shape& padding;
    const Shape& dilation;
};

Window windowOver(const char* op, const NDArray& x, const WindowOptions& options) {
    if (x.ndim() < 3 || x.ndim() > 2 + Window::rank) {
        fail(
            "{}: the shape must be (batch, channels, pixels...) with 1 to {} axes of pixels, but "
            "is {}",
            op, Window::rank, x.shape());
    }
    const std::size_t rank = x.ndim() - 2;
    Window window;
    for (std::size_t i = 0; i < rank; ++i) {
        const auto pick = [&](const char* name, const Shape& list) {
            if (list.size() != 1 && list.size() != rank) {
                fail("{}: the {} {} does not suit the shape {}", op, name, list, x.shape());
            }
            return list[list.size() == 1 ? 0 : i];
        };
        WindowAxis& axis = window.axes[Window::rank - rank + i];
        axis = {.in = x.shape()[2 + i],
                .size = pick("window", options.size),
                .stride = pick("stride", options.stride),
                .dilation = pick("dilation", options.dilation),
                .before = pick("padding", options.padding)};
        axis.after = axis.before;
        if (!axis.isValid()) {
            fail(
                "{}: the window {}, stride {} and dilation {} must be from 1 to {}, and the "
                "padding {} from 0",
                op, options.size, options.stride, options.dilation, WindowAxis::limit,
                options.padding);
        }
        axis.out = axis.wholeWindows();
        if (axis.in == 0 || axis.out == 0) {
            fail("{}: the shape {} is too small for the window {}", op, x.shape(), options.size);
        }
    }
    return window;
}

/// The arrays are compact and of one dtype. The one that the pass computes is new.
void convolve(ConvolutionPass pass, const FilterShape& shape, const NDArray& in,
              const NDArray& weight, const NDArray& out, const NDArray& bias = {}) {
    constexpr const char* op = "conv";
    checkSameDevice(op, in, weight, out, bias);
    OpScratch scratch{op, in};
    backendOf(in).convolve(
        {pass, in.dtype(), in.shape()[0], shape, readData(op, in), readData(op, weight),
         readData(op, out), bias.defined() ? readData(op, bias) : nullptr},
        scratch);
}

void convBackward(const Backward& backward, const FilterShape& shape) {
    constexpr const char* op = "conv";
    const NDArray& x = backward.saved(0);
    const NDArray& weight = backward.saved(1);
    const NDArray g = compactAs(op, backward.gradient(), x.dtype());
    if (backward.needs(2)) {
        const Shape planes{g.shape()[0], g.shape()[1], shape.window.outPixels()};
        backward.give(2, sum(sum(reshapeAs(op, g, planes), 2), 0));
    }
    if (backward.needs(1)) {
        NDArray gradient = allocateLike(op, weight);
        convolve(ConvolutionPass::WeightGradient, shape, x, gradient, g);
        backward.give(1, std::move(gradient));
    }
    if (backward.needs(0)) {
        NDArray gradient = allocateLike(op, x);
        convolve(ConvolutionPass::InputGradient, shape, gradient, weight, g);
        backward.give(0, std::move(gradient));
    }
}

NDArray pool(const char* op, Pooling kind, const NDArray& x, const PoolOptions& options) {
    checkUsable(op, x);
    const Window window = windowOver(op, x,
                                     {options.size,
                                      options.stride.empty() ? options.size : options.stride,
                                      options.padding,
                                      {1}});
    for (const WindowAxis& axis : window.axes) {
        if (2 * axis.before > axis.size) {
            fail("{}: the padding {} is more than half the window {}", op, options.padding,
                 options.size);
        }
    }
    if (kind == Pooling::Max && tracks(x) && !PoolCall::hasPositions(window)) {
        fail("{}: a gradient needs fewer than 2^31 pixels, but the shape is {}", op, x.shape());
    }
    const DType dtype = floatingType(x.dtype());
    const NDArray in = compactAs(op, x, computeType(dtype));
    NDArray y = allocate(op, imageShape(x.shape(), x.shape()[1], window), in.dtype(), x.device());
    const NDArray positions = kind == Pooling::Max && tracks(x)
                                  ? allocate(op, y.shape(), DType::Int64, x.device())
                                  : NDArray{};
    const auto run = [op, kind, window](const NDArray& large, const NDArray& small,
                                        const NDArray& where, bool backward) {
        backendOf(large).pool(
            {.kind = kind,
             .dtype = large.dtype(),
             .outer = large.shape()[0] * large.shape()[1],
             .window = window,
             .in = readData(op, large),
             .out = readData(op, small),
             .positions =
                 where.defined() ? reinterpret_cast<std::int64_t*>(readData(op, where)) : nullptr,
             .backward = backward});
    };
    run(in, y, positions, false);
    if (tracks(x)) {
        y = withGradient(op, y, {x}, {positions},
                         [op, kind, run, shape = x.shape()](const Backward& backward) {
                             const NDArray& g = backward.gradient();
                             NDArray gradient = allocate(op, shape, g.dtype(), g.device());
                             run(gradient, compactAs(op, g, g.dtype()),
                                 kind == Pooling::Max ? backward.saved(0) : NDArray{}, true);
                             backward.give(0, std::move(gradient));
                         });
    }
    return convert(op, y, dtype);
}

}  // namespace

NDArray conv(const NDArray& x, const NDArray& weight, const NDArray& bias,
             const ConvOptions& options) {
    constexpr const char* op = "conv";
    checkUsable(op, x);
    checkUsable(op, weight);
    const std::int64_t groups = options.groups;
    if (x.ndim() < 3 || weight.ndim() != x.ndim() || weight.size() == 0 || groups < 1 ||
        weight.shape()[0] % groups != 0 || x.shape()[1] != weight.shape()[1] * groups) {
        fail(
            "{}: the shapes must be (batch, inputs, pixels...) and (outputs, inputs / groups, "
            "window...), "
            "but are {} and {}, with {} groups",
            op, x.shape(), weight.shape(), groups);
    }
    const std::int64_t outputs = weight.shape()[0];
    if (bias.defined() && bias.shape() != Shape{outputs}) {
        fail("{}: the bias must have the shape ({},), but has {}", op, outputs, bias.shape());
    }
    Shape size;
    for (std::size_t axis = 2; axis < weight.ndim(); ++axis) {
        size.append(weight.shape()[axis]);
    }
    const FilterShape shape{
        groups, weight.shape()[1], outputs / groups,
        windowOver(op, x, {size, options.stride, options.padding, options.dilation})};
    const DType dtype = floatingType(promoteTypes(promoteTypes(x.dtype(), weight.dtype()),
                                                  bias.defined() ? bias.dtype() : DType::Bool));
    const NDArray in = compactAs(op, x, computeType(dtype));
    const NDArray filters = compactAs(op, weight, in.dtype());
    NDArray y = allocate(op, imageShape(x.shape(), outputs, shape.window), in.dtype(), x.device());
    convolve(ConvolutionPass::Output, shape, in, filters, y,
             bias.defined() ? compactAs(op, bias, in.dtype()) : bias);
    if (tracks(x, weight, bias)) {
        y = withGradient(op, y, {x, weight, bias}, {in, filters},
                         [shape](const Backward& backward) { convBackward(backward, shape); });
    }
    return convert(op, y, dtype);
}

NDArray maxPool(const NDArray& x, const PoolOptions& options) {
    return pool("maxPool", Pooling::Max, x, options);
}

NDArray averagePool(const NDArray& x, const PoolOptions& options) {
    return pool("averagePool", Pooling::MeanWithPadding, x, options);
}

}  // namespace nd
