#include "onnx/import/formulas.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::normalization_operators {
namespace {

using enum Kinds;

Value* softmax(OnnxNode& node) {
    const bool isOld = node.opset() < 13;
    return node.add(prim::Softmax{node.is("Softmax") ? SoftmaxKind::Plain : SoftmaxKind::Log,
                                  node.integer("axis", isOld ? 1 : -1), isOld},
                    {node.in(0, Floats)});
}

float epsilonOf(const OnnxNode& node) {
    return node.number("epsilon", 1e-5f);
}

Value* batchNorm(OnnxNode& node) {
    if (node.flag("training_mode") || node.outputs().size() > 1) {
        fail<Unsupported>("training_mode = 1");
    }
    if (!node.flag("spatial", true)) {
        fail<Unsupported>("spatial = 0");
    }
    return node.add(prim::BatchNorm{1, epsilonOf(node)},
                    {node.in(0, Floats), node.in(1, Floats), node.in(2, Floats), node.in(3, Floats),
                     node.in(4, Floats)});
}

/// The input is seen as (batch, channels, pixels), and if there are groups, with the channels in
/// two axes. A group's parameters are for each channel, or before opset 21 for all.
Value* normalizeGroups(OnnxNode& node) {
    const auto reshaped = [&](Value* x, Value* shape) {
        return node.add(prim::Reshape{.zeroKeepsLength = true}, {x, shape});
    };
    Value* const x = node.in(0, Floats);
    Value* planes = reshaped(x, node.list({0, 0, -1}));
    std::vector<std::int64_t> ofParameters{-1, 1};
    if (node.is("GroupNormalization")) {
        const std::int64_t groups = node.count("num_groups");
        Value* const each =
            node.map(MapOp::TruncDivide, {node.shapeOf(planes, {1, 2}), node.scalar(groups)});
        Value* const shape = node.add(
            prim::Concat{0, DType::Int64},
            {node.shapeOf(planes, {0, 1}), node.list({groups}), each, node.shapeOf(planes, {2})});
        planes = node.add(prim::Reshape{}, {planes, shape});
        ofParameters = {groups, -1, 1};
    }
    const auto parameter = [&](std::size_t input) {
        return reshaped(node.like(input), node.list(ofParameters));
    };
    return node.add(prim::Reshape{}, {node.add(prim::LayerNorm{2, epsilonOf(node)},
                                               {planes, parameter(1), parameter(2)}),
                                      node.shapeOf(x)});
}

Value* layerNorm(OnnxNode& node) {
    if (node.integer("stash_type", 1) != 1) {
        fail<Unsupported>("stash_type = {}", node.integer("stash_type"));
    }
    const prim::LayerNorm norm{node.integer("axis", -1), epsilonOf(node)};
    Value* const x = node.in(0, Floats);
    if (node.outputs().size() > 1) {
        constexpr DType wide = DType::Float64;
        Value* const axes = node.axesFrom(x, norm.axis);
        const auto averaged = [&](ReduceOp op, Value* values) {
            return node.add(prim::Reduce{op, wide, wide, true, prim::Average{}}, {values, axes},
                            wide);
        };
        const auto centred = [&](Value* values) {
            return node.add(prim::Map{MapOp::Subtract, wide, wide},
                            {values, averaged(ReduceOp::Sum, values)}, wide);
        };
        // The second mean is what rounding took from the first.
        Value* const variance = averaged(ReduceOp::Squares, centred(centred(x)));
        Value* const deviation = node.map(
            MapOp::Sqrt, {node.map(MapOp::Add, {variance, node.scalar(norm.epsilon, wide)})});
        node.outputs() = {nullptr, node.cast(averaged(ReduceOp::Sum, x), DType::Float32),
                          node.map(MapOp::Reciprocal, {deviation}, DType::Float32)};
    }
    return node.add(norm, {x, node.like(1), node.like(2)});
}

Value* rmsNorm(OnnxNode& node) {
    return rmsNormOf(input(node, 0, Floats), node.integer("axis", -1), epsilonOf(node),
                     input(node, 1, Floats));
}

Value* hardmax(OnnxNode& node) {
    const bool isOld = node.opset() < 13;
    const std::int64_t given = node.integer("axis", isOld ? 1 : -1);
    const Expression whole = input(node, 0, Floats);
    const Expression x = isOld ? whole.through(prim::Flatten{given}) : whole;
    const std::int64_t axis = isOld ? 1 : given;
    return equals(x.positionsAlong(axis), x.reduced(ReduceOp::ArgMax, Items{axis}, true))
        .as(x.dtype())
        .reshaped({whole.shape()});
}

Value* lpNorm(OnnxNode& node) {
    const std::int64_t order = node.integer("p", 2);
    if (order != 1 && order != 2) {
        fail<Unsupported>("p = {}", order);
    }
    const Expression x = wideInput(node, 0);
    const Items axes{node.integer("axis", -1)};
    const Expression norms =
        order == 1 ? x.map(MapOp::Abs).sum(axes, true) : x.reduced(ReduceOp::Norm, axes, true);
    return (x / equals(norms, 0).select(1, norms)).as(node.in(0)->dtype);
}

Value* standardization(OnnxNode& node) {
    const Expression x = wideInput(node, 0);
    const auto* const given = node.find<std::vector<std::int64_t>>("axes");
    Value* const axes = node.list(given != nullptr ? *given : std::vector<std::int64_t>{0, 2, 3});
    const auto averaged = [&](ReduceOp op, const Expression& values) {
        return values.through(prim::Reduce{op, x.dtype(), x.dtype(), true, prim::Average{}, true},
                              {axes});
    };
    const Expression centred = x - averaged(ReduceOp::Sum, x);
    return (centred /
            (averaged(ReduceOp::Squares, centred).map(MapOp::Sqrt) + node.number("epsilon", 1e-9f)))
        .as(node.in(0)->dtype);
}

/// The mean of the squares in neighbouring channels is a pooling.
Value* localResponseNorm(OnnxNode& node) {
    const std::int64_t size = node.count("size");
    const Expression x = wideInput(node, 0);
    const prim::Pool pool{
        Pooling::MeanWithPadding,
        {.sizes = {size, 1}, .before = {(size - 1) / 2, 0}, .after = {size / 2, 0}}};
    const Expression means = x.map(MapOp::Square)
                                 .reshaped({x.length(0), 1, x.length(1), x.size(2)})
                                 .through(pool)
                                 .reshaped({x.shape()});
    const Expression bases =
        means.map(MapOp::MultiplyAdd, {node.number("alpha", 1e-4f), node.number("bias", 1)});
    return (x / bases.map(MapOp::Power, {node.number("beta", 0.75f)})).as(node.in(0)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"Softmax", softmax, {}, "axis"},
    {"LogSoftmax", softmax, {}, "axis"},
    {"BatchNormalization", batchNorm, {5, 5}, "epsilon momentum spatial training_mode", {1, 5}, 7},
    {"InstanceNormalization", normalizeGroups, {3, 3}, "epsilon"},
    {"GroupNormalization", normalizeGroups, {3, 3}, "epsilon num_groups stash_type"},
    {"LayerNormalization", layerNorm, {2, 3}, "axis epsilon stash_type", {1, 3}},
    {"RMSNormalization", rmsNorm, {2, 2}, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rmsNorm, {2, 2}, "axis epsilon stash_type"},
    {"Hardmax", hardmax, {}, "axis"},
    {"LpNormalization", lpNorm, {}, "axis p"},
    {"MeanVarianceNormalization", standardization, {}, "axes epsilon"},
    {"LRN", localResponseNorm, {}, "alpha beta bias size"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::normalization_operators
