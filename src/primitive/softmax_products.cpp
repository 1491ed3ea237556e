#include <utility>

#include "core/precision.hpp"
#include "primitive/parts.hpp"

namespace nd::detail {
namespace {

struct Products : prim::SoftmaxProducts {
    static constexpr std::size_t nowhere = Context::nowhere;

    bool runInKernel(const Context& context) const {
        const Tensor& q = context.in(Queries);
        const Tensor& k = context.in(Keys);
        const Tensor& v = context.in(Values);
        for (const Tensor* const x : {&q, &k, &v}) {
            if (x->dtype != DType::Float32 || x->rank() < 2 || x->size() == 0) {
                return false;
            }
        }
        const auto leading = [](const Shape& shape) { return axesOf(shape, 0, shape.size() - 2); };
        const Shape matrix{q.shape[-2], k.shape[-1]};
        Shape scores = joined(context.broadcastShapes(leading(q.shape), leading(k.shape)), matrix);
        const Tensor mask = context.has(Mask) ? context.in(Mask) : Tensor{};
        scores = context.broadcastShapes(scores, mask.shape);
        if (q.shape[-1] != k.shape[-2] || k.shape[-1] != v.shape[-2] ||
            mask.dtype != (hiding ? DType::Bool : DType::Float32) || mask.size() == 0 ||
            Shape{scores[-2], scores[-1]} != matrix ||
            (softmax.axis != -1 && std::cmp_not_equal(softmax.axis, scores.size() - 1))) {
            return false;
        }
        const Shape batch = context.broadcastShapes(leading(scores), leading(v.shape));
        const auto stacked = [&](const Tensor& x) {
            return x.broadcast(joined(batch, {x.shape[-2], x.shape[-1]}));
        };
        const Tensor out =
            context.make(0, joined(batch, {q.shape[-2], v.shape[-1]}), DType::Float32);
        context.launch(&Backend::attend,
                       {.batch = batch,
                        .rows = q.shape[-2],
                        .depth = q.shape[-1],
                        .length = k.shape[-1],
                        .columns = v.shape[-1],
                        .queries = stacked(q).strided(),
                        .keys = stacked(k).strided(),
                        .mask = mask.broadcast(joined(batch, matrix)).strided(),
                        .values = stacked(v).strided(),
                        .scale = scale,
                        .nanToZero = nanToZero,
                        .out = out.strided(),
                        .hiding = hiding.value_or(Hiding{}),
                        .operands = operandTypeOfAttention(precision)},
                       context.runner());
        return true;
    }

    Tensor masked(const Context& context, const Tensor& scores) const {
        const Tensor& mask = context.in(Mask);
        if (!hiding) {
            return sumOf(context, scores, context.converted(mask, scores.dtype), nowhere);
        }
        const Tensor out =
            context.make(nowhere, context.broadcastShapes(scores.shape, mask.shape), scores.dtype);
        const Term hidden{hiding->score};
        context.map(MapOp::Where, scores.dtype,
                    {mask, hiding->where ? hidden : scores, hiding->where ? scores : hidden}, out);
        return out;
    }

    /// Scores and weights are never held in 16 bits.
    void runInSteps(const Context& context) const {
        const DType dtype = context.in(Queries).dtype;
        const auto wide = [&](Input input) {
            return context.converted(context.in(input), computeType(dtype));
        };
        const Tensor queries = wide(Queries);
        const Tensor scores = matmulOf(context, queries, wide(Keys), nullptr, nowhere);
        context.map(MapOp::Multiply, {scores, scale}, scores);
        const Tensor weights = softmaxOf(
            context, softmax, context.has(Mask) ? masked(context, scores) : scores, nowhere);
        if (nanToZero) {
            context.map(MapOp::IfPositive, {weights, weights, 0.0}, weights);
        }
        const Tensor out =
            matmulOf(context, weights, wide(Values), nullptr, weights.dtype == dtype ? 0 : nowhere);
        if (weights.dtype != dtype) {
            context.copy(out, context.make(0, out.shape, dtype));
        }
    }
};

}  // namespace

void prim::SoftmaxProducts::run(const Context& context) const {
    if (const Products products{*this}; !products.runInKernel(context)) {
        products.runInSteps(context);
    }
}

}  // namespace nd::detail
