// Products, convolutions and pooling.

#include "core/dtypes.hpp"
#include "core/precision.hpp"
#include "onnx/import/operators.hpp"
#include "onnx/import/windows.hpp"

namespace nd::detail::network_operators {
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
    const Expression a = input(node, 0).as(wide);
    const Expression b = inputLike(node, 1).as(wide);
    const Precision precision = precisionOf(dtype);
    Value* y = node.opset() < 29 ? (node.flag("transA") ? a.transposed({1, 0}) : a)
                                       .through(prim::Matmul{.transposesB = node.flag("transB"),
                                                             .needsMatrices = true,
                                                             .precision = precision},
                                                {b})
                                 : (node.flag("transA") ? a.flipped() : a)
                                       .through(prim::Matmul{.precision = precision},
                                                {node.flag("transB") ? b.transposed({1, 0}) : b});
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

/// Each plane is convolved with ones, since a mean would not say how many terms it had.
Value* lpPool(OnnxNode& node) {
    const Expression x = wideInput(node, 0);
    const auto order = static_cast<double>(node.count("p", 2));
    const Expression powers = x.map(MapOp::Abs).map(MapOp::Power, {order});
    Expression sums = powers.sum({Expression{node, node.axesFrom(x, 2)}}, true);
    if (node.is("LpPool")) {
        const Expression ones =
            valueOf(node, 1, x.dtype())
                .expanded({1, 1, Expression{node, node.list(node.integers("kernel_shape"))}});
        sums = powers.reshaped({x.size(0, 2), 1, x.shape(2)})
                   .through(prim::Convolution{windowOf(node)}, {ones});
    }
    return sums.reshaped({x.shape(0, 2), sums.shape(2)})
        .map(MapOp::Power, {1 / order})
        .as(node.in(0)->dtype);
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
    {"LpPool", lpPool, {}, "auto_pad ceil_mode dilations kernel_shape p pads strides", {}, 2},
    {"GlobalLpPool", lpPool, {}, "p", {}, 2},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::network_operators
