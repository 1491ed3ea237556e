// Products, convolutions, pooling and normalizations.

#include "core/dtypes.hpp"
#include "core/precision.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail {
namespace {

using enum Kinds;

/// Constant weights of 16 bits are widened, since only a product of float32 has its weights packed.
template <class Product>
Value* addProduct(const OnnxNode& node, Product product, std::vector<Value*> inputs) {
    const DType dtype = inputs[0]->dtype;
    if (computeType(dtype) != dtype && inputs[1]->constant.defined()) {
        product.precision = precisionOf(dtype);
        for (Value*& input : inputs) {
            input = input != nullptr ? node.cast(input, DType::Float32) : nullptr;
        }
    }
    return node.cast(node.add(product, inputs), dtype);
}

Value* matMul(OnnxNode& node) {
    return addProduct(node, prim::Matmul{}, {node.in(0, Numbers), node.like(1)});
}

// 16 bits are widened, so that the product is not rounded before it is scaled and shifted.
Value* gemm(OnnxNode& node) {
    const float alpha = node.number("alpha", 1);
    const float beta = node.number("beta", 1);
    const DType dtype = node.in(0, Numbers)->dtype;
    const DType wide = computeType(dtype);
    const DType compute = isFloating(dtype) ? wide : DType::Float64;
    Value* const a =
        node.flag("transA") ? node.add(prim::Transpose{{1, 0}}, {node.in(0)}) : node.in(0);
    Value* y = node.add(prim::Matmul{.transposesB = node.flag("transB"),
                                     .needsMatrices = true,
                                     .precision = precisionOf(dtype)},
                        {node.cast(a, wide), node.cast(node.like(1), wide)});
    const auto scaled = [&](Value* x, float factor) {
        return factor == 1 ? x
                           : node.add(prim::Map{MapOp::Multiply, compute, compute},
                                      {x, node.scalar(factor, compute)}, compute);
    };
    y = scaled(y, alpha);
    if (node.like(2) != nullptr && beta != 0) {
        y = node.add(prim::Map{MapOp::Add, alpha == 1 && beta == 1 ? wide : compute, dtype},
                     {y, scaled(node.in(2), beta)}, dtype);
    }
    return node.cast(y, dtype);
}

std::vector<std::int64_t> windowList(const OnnxNode& node, const char* attribute,
                                     std::int64_t least, std::size_t longest = Window::rank) {
    std::vector<std::int64_t> values = node.integers(attribute);
    if (values.size() > longest) {
        fail<Unsupported>("more than {} spatial dimensions", Window::rank);
    }
    for (const std::int64_t value : values) {
        if (value < least || value > WindowAxis::limit) {
            fail<Unsupported>("{} of {}", attribute, value);
        }
    }
    return values;
}

WindowSpec windowOf(const OnnxNode& node) {
    const std::size_t padding =
        node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
    const Shape pads = windowList(node, "pads", 0, 2 * Window::rank);
    const std::size_t used = padding == 0 ? pads.size() : 0;
    return {.sizes = windowList(node, "kernel_shape", 1),
            .strides = windowList(node, "strides", 1),
            .dilations = windowList(node, "dilations", 1),
            .before = axesOf(pads, 0, (used + 1) / 2),
            .after = axesOf(pads, (used + 1) / 2, used),
            .padding = static_cast<WindowSpec::Padding>(padding % 3),
            .roundsUp = node.flag("ceil_mode"),
            .outputPadding = windowList(node, "output_padding", 0),
            .outputShape = node.integers("output_shape")};
}

Value* convolution(OnnxNode& node) {
    return addProduct(node, convolutionOf(node), {node.in(0, Floats), node.like(1), node.like(2)});
}

Value* pool(OnnxNode& node) {
    const Pooling mean = node.flag("count_include_pad") ? Pooling::MeanWithPadding : Pooling::Mean;
    const prim::Pool primitive{node.is("MaxPool") ? Pooling::Max : mean, windowOf(node),
                               node.flag("storage_order")};
    Value* const x = node.in(0, node.is("MaxPool") ? Numbers : Floats);
    node.outputs() = node.addWithResults(primitive, {x}, {x->dtype, DType::Int64});
    return node.outputs()[0];
}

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
        const std::int64_t groups = node.integer("num_groups");
        if (groups < 1) {
            fail<Unsupported>("num_groups = {}", groups);
        }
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

constexpr auto operators = std::to_array<Operator>({
    {"MatMul", matMul, {2, 2}},
    {"Gemm", gemm, {2, 3}, "alpha beta transA transB"},
    {"Conv", convolution, {2, 3}, convolutionAttributes},
    {"ConvTranspose",
     convolution,
     {2, 3},
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"MaxPool",
     pool,
     {},
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     {1, 2}},
    {"AveragePool",
     pool,
     {},
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Softmax", softmax, {}, "axis"},
    {"LogSoftmax", softmax, {}, "axis"},
    {"BatchNormalization", batchNorm, {5, 5}, "epsilon momentum spatial training_mode", {1, 5}, 7},
    {"InstanceNormalization", normalizeGroups, {3, 3}, "epsilon"},
    {"GroupNormalization", normalizeGroups, {3, 3}, "epsilon num_groups stash_type"},
    {"LayerNormalization", layerNorm, {2, 3}, "axis epsilon stash_type", {1, 3}},
});

}  // namespace

prim::Convolution convolutionOf(const OnnxNode& node) {
    const std::int64_t groups = node.integer("group", 1);
    if (groups < 1 || groups > INT32_MAX) {
        fail<Unsupported>("group = {}", groups);
    }
    return {windowOf(node), groups, node.is("ConvTranspose")};
}

std::span<const Operator> networkOperators() {
    return operators;
}

}  // namespace nd::detail
