// Operators on levels. Each is written as arithmetic on the values that those stand for, and the
// passes then give products and convolutions to the kernels for integers.

#include <bit>

#include "onnx/import/operators.hpp"
#include "onnx/import/windows.hpp"
#include "program/ir/quantization.hpp"

namespace nd::detail::quantized_operators {
namespace {

constexpr DType single = DType::Float32;

Value* reshapedTo(const OnnxNode& node, Value* x, const std::vector<std::int64_t>& shape) {
    return node.add(prim::Reshape{}, {x, node.list(shape)});
}

bool isOneNumber(const Value* parameter) {
    return isSingle(parameter) || parameter->constant.size() == 1;
}

Value* asOneNumber(const OnnxNode& node, Value* parameter) {
    return isSingle(parameter) ? parameter : reshapedTo(node, parameter, {});
}

/// Makes a number, or a vector for one axis of `x`, broadcast against that.
Value* alongAxis(const OnnxNode& node, Value* parameter, Value* x, std::int64_t axis) {
    if (isOneNumber(parameter)) {
        return asOneNumber(node, parameter);
    }
    Value* const rank = node.lengthOf(node.shapeOf(x), 0);
    Value* const axes = node.add(prim::Range{}, {node.scalar(0), rank, node.scalar(1)});
    Value* const place =
        node.map(MapOp::Add, {node.scalar(axis), axis < 0 ? rank : node.scalar(0)});
    return node.add(
        prim::Reshape{},
        {parameter, node.map(MapOp::Where, {node.map(MapOp::Equal, {axes, place}, DType::Bool),
                                            node.scalar(-1), node.scalar(1)})});
}

/// A scale or a zero of QuantizeLinear or DequantizeLinear: for all, for an axis, or for blocks.
Value* spread(const OnnxNode& node, Value* parameter) {
    const std::int64_t axis = node.integer("axis", 1);
    const std::int64_t block = node.integer("block_size", 0);
    if (block < 0) {
        fail<Unsupported>("block_size = {}", block);
    }
    if (block == 0 || isOneNumber(parameter)) {
        return alongAxis(node, parameter, node.in(0), axis);
    }
    Value* const positions =
        node.add(prim::Range{}, {node.scalar(0), node.lengthOf(node.in(0), axis), node.scalar(1)});
    return node.add(prim::Take{axis},
                    {parameter, node.map(MapOp::TruncDivide, {positions, node.scalar(block)})});
}

/// The input, which has the dtype of some levels, or else 0.
Value* zeroFor(const OnnxNode& node, std::size_t input, std::size_t levels) {
    Value* const given = node.like(input, levels);
    return given != nullptr ? given : node.scalar(0, node.in(levels)->dtype);
}

Value* bytesIn(const OnnxNode& node, std::size_t input) {
    Value* const levels = node.in(input, Kinds::Integers);
    if (itemSize(levels->dtype) != 1) {
        fail("it does not take {} there", levels->dtype);
    }
    return levels;
}

Value* quantized(const OnnxNode& node, Value* x, Value* scale, Value* zero) {
    return addQuantize(node.draft(), node.origin(), {node.cast(x, scale->dtype), scale, zero});
}

Value* dequantized(const OnnxNode& node, Value* levels, Value* scale, Value* zero) {
    return addDequantize(node.draft(), node.origin(), {levels, node.cast(scale, single), zero});
}

Value* quantizeLinear(OnnxNode& node) {
    Value* const zero = node.in(2) != nullptr
                            ? node.in(2)
                            : node.scalar(0, node.dtype("output_dtype", DType::UInt8));
    if (isFloating(zero->dtype) || zero->dtype == DType::Bool || itemSize(zero->dtype) > 2) {
        fail("it cannot give {}", zero->dtype);
    }
    return quantized(node, node.in(0, Kinds::Numbers), spread(node, node.in(1, Kinds::Floats)),
                     spread(node, zero));
}

Value* dequantizeLinear(OnnxNode& node) {
    Value* const scale = node.in(1, Kinds::Floats);
    const DType dtype = node.dtype("output_dtype", scale->dtype);
    return node.cast(dequantized(node, node.in(0, Kinds::Integers), spread(node, scale),
                                 spread(node, zeroFor(node, 2, 0))),
                     dtype);
}

Value* dynamicQuantizeLinear(OnnxNode& node) {
    Value* const x = node.cast(node.in(0, Kinds::Floats), single);
    Value* const nothing = node.scalar(0, single);
    const auto extreme = [&](ReduceOp op, MapOp withZero) {
        return node.map(withZero,
                        {node.add(prim::Reduce{.op = op, .refusesEmpty = false}, {x}), nothing});
    };
    Value* const least = extreme(ReduceOp::Min, MapOp::Minimum);
    Value* const range = node.map(MapOp::Subtract, {extreme(ReduceOp::Max, MapOp::Maximum), least});
    Value* const scale = asOneNumber(
        node, node.map(MapOp::Where, {node.map(MapOp::Equal, {range, nothing}, DType::Bool),
                                      node.scalar(1, single),
                                      node.map(MapOp::Divide, {range, node.scalar(255, single)})}));
    Value* const zero = asOneNumber(node, quantized(node, node.map(MapOp::Negative, {least}), scale,
                                                    node.scalar(0, DType::UInt8)));
    node.outputs() = {nullptr, scale, zero};
    return quantized(node, x, scale, zero);
}

/// A scale or a zero for the operand of a product or a convolution on this side. That of a left
/// matrix may be a vector for its rows, and that of weights one for their outputs.
Value* forOperand(const OnnxNode& node, Value* parameter, Value* x, bool isLeft) {
    if (isOneNumber(parameter)) {
        return asOneNumber(node, parameter);
    }
    if (node.is("ConvInteger") || node.is("QLinearConv")) {
        return isLeft ? asOneNumber(node, parameter) : alongAxis(node, parameter, x, 0);
    }
    if (!isLeft) {
        return parameter;
    }
    // The last two lengths are those of a column, and a vector has only the last.
    Value* const column = node.add(prim::Concat{0, DType::Int64},
                                   {node.shapeOf(parameter, {0, -2}), node.list({-1, 1})});
    Value* const start = node.map(MapOp::Negative, {node.shapeOf(node.shapeOf(x))});
    return node.add(prim::Reshape{},
                    {parameter, node.add(prim::Slice{}, {column, start, node.list({INT64_MAX})})});
}

Value* productOf(const OnnxNode& node, const std::vector<Value*>& inputs) {
    return node.is("MatMulInteger") || node.is("QLinearMatMul")
               ? node.add(prim::Matmul{}, inputs)
               : node.add(convolutionOf(node), inputs);
}

// The sums are exact in float64.
Value* integerProduct(OnnxNode& node) {
    const auto centred = [&](std::size_t input) {
        Value* const levels = bytesIn(node, input);
        return addCentred(node.draft(), node.origin(), levels,
                          forOperand(node, zeroFor(node, input + 2, input), levels, input == 0),
                          DType::Float64);
    };
    return node.cast(productOf(node, {centred(0), centred(1)}), DType::Int32);
}

/// [x, its scale and zero, weights, theirs, those of the result, bias?]
Value* linearProduct(OnnxNode& node) {
    const auto scaleIn = [&](std::size_t input) {
        return node.cast(node.in(input, Kinds::Floats), single);
    };
    const auto operand = [&](std::size_t input) {
        Value* const levels = bytesIn(node, input);
        return dequantized(node, levels, forOperand(node, scaleIn(input + 1), levels, input == 0),
                           forOperand(node, node.like(input + 2, input), levels, input == 0));
    };
    Value* bias = node.in(8, Kinds::Integers);
    if (bias != nullptr) {
        bias = dequantized(node, bias, node.map(MapOp::Multiply, {scaleIn(1), scaleIn(4)}),
                           node.scalar(0, bias->dtype));
    }
    return quantized(node, productOf(node, {operand(0), operand(3), bias}),
                     asOneNumber(node, scaleIn(6)), asOneNumber(node, bytesIn(node, 7)));
}

/// (rows, columns) levels of 4 or 8 bits, from rows of bytes whose low half comes first.
Value* unpacked(const OnnxNode& node, Value* bytes, std::int64_t rows, std::int64_t columns) {
    const std::int64_t perByte = 8 / node.integer("bits", 4);
    Value* levels = reshapedTo(node, bytes, {rows, (columns + perByte - 1) / perByte});
    if (perByte == 2) {
        Value* const halves =
            node.add(prim::Concat{2, DType::UInt8, true},
                     {node.map(MapOp::BitwiseAnd, {levels, node.scalar(15, DType::UInt8)}),
                      node.map(MapOp::FloorDivide, {levels, node.scalar(16, DType::UInt8)})});
        levels = node.add(prim::Slice{}, {reshapedTo(node, halves, {rows, -1}), node.list({0}),
                                          node.list({columns}), node.list({1})});
    }
    return levels;
}

/// ONNX Runtime's product with weights (N, K), whose blocks along K each have a scale and a zero.
Value* matMulNBits(OnnxNode& node) {
    const std::int64_t depth = node.integer("K");
    const std::int64_t outputs = node.integer("N");
    const std::int64_t block = node.integer("block_size");
    const std::int64_t bits = node.integer("bits", 4);
    if ((bits != 4 && bits != 8) || block < 16 ||
        !std::has_single_bit(static_cast<std::uint64_t>(block)) || std::min(depth, outputs) < 1 ||
        std::max({depth, outputs, block}) > INT32_MAX) {
        fail<Unsupported>("bits = {}, block_size = {}, K = {} and N = {}", bits, block, depth,
                          outputs);
    }
    if (node.in(4) != nullptr) {
        fail<Unsupported>("the input g_idx");
    }
    const std::int64_t blocks = (depth + block - 1) / block;
    Value* const levels = node.in(1);
    Value* zeros = node.in(3);
    if (levels->dtype != DType::UInt8) {
        fail("it does not take {} there", levels->dtype);
    }
    zeros = zeros == nullptr
                ? node.scalar(1 << (bits - 1), DType::UInt8)
                : reshapedTo(node,
                             zeros->dtype == DType::UInt8 ? unpacked(node, zeros, outputs, blocks)
                                                          : node.like(3),
                             {outputs, blocks, 1});
    Value* const weights = dequantized(
        node,
        reshapedTo(node, unpacked(node, levels, outputs, blocks * block), {outputs, blocks, block}),
        reshapedTo(node, node.like(2), {outputs, blocks, 1}), zeros);
    Value* x = node.cast(node.in(0, Kinds::Floats), single);
    if (depth % block != 0) {
        x = node.add(prim::Pad{},
                     {x, node.list({0, blocks * block - depth}), nullptr, node.list({-1})});
    }
    Value* const matrix =
        node.add(prim::Transpose{{1, 0}}, {reshapedTo(node, weights, {outputs, blocks * block})});
    Value* const bias = node.like(5) != nullptr ? node.cast(node.in(5), single) : nullptr;
    return node.cast(node.add(prim::Matmul{}, {x, matrix, bias}), node.in(0)->dtype);
}

/// The values of the levels, scale and zero that are the inputs from `first` on.
Expression valuesIn(const OnnxNode& node, std::size_t first) {
    if (node.in(first) == nullptr || node.in(first + 1) == nullptr) {
        fail("input {} or its scale is left out", first);
    }
    const auto each = [&](Value* parameter) {
        return isOneNumber(parameter) ? asOneNumber(node, parameter) : parameter;
    };
    return {node, dequantized(node, bytesIn(node, first), each(node.in(first + 1, Kinds::Floats)),
                              each(zeroFor(node, first + 2, first)))};
}

/// With the scale and the zero that are the inputs from `first` on.
Value* levelsOf(const OnnxNode& node, Value* values, std::size_t first) {
    if (node.in(first) == nullptr) {
        fail("the scale of its result is left out");
    }
    return quantized(node, values, asOneNumber(node, node.in(first, Kinds::Floats)),
                     asOneNumber(node, zeroFor(node, first + 1, 0)));
}

template <MapOp Op>
Value* linearBinary(OnnxNode& node) {
    return levelsOf(node, valuesIn(node, 0).map(Op, {valuesIn(node, 3)}), 6);
}

Value* linearSigmoid(OnnxNode& node) {
    return levelsOf(node, valuesIn(node, 0).map(MapOp::Sigmoid), 3);
}

Value* linearGlobalPool(OnnxNode& node) {
    if (node.flag("channels_last")) {
        fail<Unsupported>("channels_last = 1");
    }
    const Expression x = valuesIn(node, 0);
    return levelsOf(node,
                    x.through(prim::Reduce{.keepsAxes = true, .average = prim::Average{}},
                              {node.axesFrom(x, 2)}),
                    3);
}

Value* linearGemm(OnnxNode& node) {
    if (node.in(3) == nullptr || node.in(4) == nullptr) {
        fail("the weights or their scale is left out");
    }
    const Expression a = valuesIn(node, 0);
    const auto ofOutputs = [&](Value* parameter) {
        return alongAxis(node, parameter, node.in(3), node.flag("transB") ? 0 : 1);
    };
    Value* const b = dequantized(node, bytesIn(node, 3), ofOutputs(node.in(4, Kinds::Floats)),
                                 ofOutputs(zeroFor(node, 5, 3)));
    Expression y =
        (node.flag("transA") ? a.transposed({1, 0}) : a)
            .through(prim::Matmul{.transposesB = node.flag("transB"), .needsMatrices = true}, {b});
    if (node.in(6) != nullptr) {
        y = y + input(node, 6, Kinds::Integers).as(single) * (input(node, 1) * input(node, 4));
    }
    y = node.number("alpha", 1) != 1 ? y * node.number("alpha", 1) : y;
    return node.in(7) != nullptr ? levelsOf(node, y, 7) : y;
}

constexpr auto operators = std::to_array<Operator>({
    {"QuantizeLinear", quantizeLinear, {2, 3}, "axis block_size output_dtype saturate"},
    {"DequantizeLinear", dequantizeLinear, {2, 3}, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamicQuantizeLinear, {}, "", {3, 3}},
    {"MatMulInteger", integerProduct, {2, 4}},
    {"ConvInteger", integerProduct, {2, 4}, convolutionAttributes},
    {"QLinearMatMul", linearProduct, {8, 8}},
    {"QLinearConv", linearProduct, {8, 9}, convolutionAttributes},
    {"com.microsoft.MatMulNBits", matMulNBits, {3, 6}, "K N accuracy_level bits block_size"},
    {"com.microsoft.QLinearAdd", linearBinary<MapOp::Add>, {1, 8}},
    {"com.microsoft.QLinearMul", linearBinary<MapOp::Multiply>, {1, 8}},
    {"com.microsoft.QLinearSigmoid", linearSigmoid, {1, 5}},
    {"com.microsoft.QLinearGlobalAveragePool", linearGlobalPool, {5, 5}, "channels_last"},
    {"com.microsoft.QGemm", linearGemm, {2, 9}, "alpha transA transB"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::quantized_operators
