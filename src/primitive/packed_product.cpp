#include "primitive/parts.hpp"

namespace nd::detail {

void prim::PackedProduct::run(const Context& context) const {
    const Tensor& x = context.in(X);

    PackedCall call{.shape = shape,
                    .packed = context.in(Packed).data,
                    .bias = context.in(Bias).as<float>(),
                    .packing = packing};
    if (context.has(Scale)) {
        call.grid = {context.in(Scale).as<float>(), context.in(Zero).as<std::uint8_t>(),
                     context.in(Zero).dtype == DType::Int8};
    }
    const Arrangement arrangement = window ? Arrangement::ChannelsLast : Arrangement::RowMajor;
    Shape result = x.shape;
    if (window) {
        call.shape.window = window->over(context, x.shape, Extents{weightsShape}.subspan(2));
        if (context.hasFailed()) {
            return;
        }
        if (!context.require(
                x.shape[1] == shape.groups * shape.inputs,
                "weights of the shape {} in {} groups do not suit an input of the shape {}",
                weightsShape, shape.groups, x.shape)) {
            return;
        }
        call.images = x.shape[0];
        result = imageShape(x.shape, weightsShape[0], call.shape.window);
    } else {
        if (!context.require(
                (needsMatrix ? x.rank() == 2 : x.rank() > 0) && x.shape[-1] == shape.inputs,
                "inner dimensions differ: {} and ({}, {})", x.shape, shape.inputs, shape.outputs)) {
            return;
        }
        call.images = x.sizeOf(0, x.rank() - 1);
        result[-1] = shape.outputs;
    }
    call.in = context.arranged(x, x.dtype, arrangement).as<float>();

    const Tensor* const residual = context.has(Residual) ? &context.in(Residual) : nullptr;

    const bool inKernel = residual == nullptr ||
                          (residual->shape == result && context.isArranged(*residual, arrangement));
    const bool grows = !inKernel && context.broadcastShapes(result, residual->shape) != result;
    Tensor out = context.make(grows ? Context::nowhere : 0, result, x.dtype, arrangement);
    call.out = out.as<float>();
    if (inKernel) {
        call.residual = residual != nullptr ? residual->as<float>() : nullptr;
        call.activation = activation;
    }
    context.launch(&Backend::convolvePacked, call, context.runner());
    if (inKernel) {
        return;
    }
    if (grows) {
        out = sumOf(context, out, *residual, 0);
    } else {
        context.map(MapOp::Add, {out, *residual}, out);
    }
    if (activation) {
        context.map(*activation, out, out);
    }
}

}  // namespace nd::detail
