#include <limits>
#include <numbers>

#include "core/dtypes.hpp"
#include "onnx/import/formulas.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::elementwise_operators {
namespace {

using enum MapOp;
using enum Kinds;

/// The dtype of numbers and of steps on the way, which are not rounded to 16 bits.
DType wideType(const OnnxNode& node) {
    return computeType(node.in(0)->dtype);
}

Value* wideNumber(const OnnxNode& node, double value) {
    return node.scalar(value, wideType(node));
}

template <MapOp Op, Kinds Takes = Floats>
Value* unary(OnnxNode& node) {
    return node.map(Op, {node.in(0, Takes)},
                    Op == IsNan ? std::optional{DType::Bool} : std::nullopt);
}

template <MapOp Op>
Value* withAlpha(OnnxNode& node) {
    return node.map(Op, {node.in(0, Floats),
                         wideNumber(node, node.number("alpha", Op == LeakyRelu ? 0.01f : 1))});
}

Value* hardSigmoid(OnnxNode& node) {
    return node.map(HardSigmoid, {node.in(0, Floats), wideNumber(node, node.number("alpha", 0.2f)),
                                  wideNumber(node, node.number("beta", 0.5f))});
}

Value* isInf(OnnxNode& node) {
    const bool negative = node.flag("detect_negative", true);
    const bool positive = node.flag("detect_positive", true);
    Value* const x = node.in(0, Floats);
    return negative && positive
               ? node.map(IsInf, {x}, DType::Bool)
               : node.map(negative || positive ? Equal : Less,
                          {x, wideNumber(node, positive ? infinity : -infinity)}, DType::Bool);
}

Value* selu(OnnxNode& node) {
    Value* const alpha = wideNumber(node, node.number("alpha", 1.67326319217681884765625f));
    Value* const gamma = wideNumber(node, node.number("gamma", 1.05070102214813232421875f));
    Value* const x = node.in(0, Floats);
    return node.map(Multiply, {node.map(Elu, {x, alpha}, wideType(node)), gamma}, x->dtype);
}

Value* mish(OnnxNode& node) {
    Value* const x = node.in(0, Floats);
    return node.map(Multiply, {x, node.map(Tanh, {node.map(Softplus, {x}, wideType(node))})});
}

/// The activation of a gated unit is multiplied by its second input.
Value* gated(const OnnxNode& node, const Expression& activation) {
    return (node.in(1) != nullptr ? activation * inputLike(node, 1) : activation)
        .as(node.in(0)->dtype);
}

Value* gelu(OnnxNode& node) {
    return gated(node,
                 geluOf(wideInput(node, 0), node.choice("approximate", {"none", "tanh"}) == 1));
}

Value* swish(OnnxNode& node) {
    return gated(node, swishOf(wideInput(node, 0), node.number("alpha", 1)));
}

Value* celu(OnnxNode& node) {
    const Expression x = wideInput(node, 0);
    const float alpha = node.number("alpha", 1);
    return (0 < x).select(x, (x / alpha).map(Expm1) * alpha).as(node.in(0)->dtype);
}

Value* thresholdedRelu(OnnxNode& node) {
    return input(node, 0, Floats).map(Threshold, {node.number("alpha", 1), 0});
}

Value* shrink(OnnxNode& node) {
    const Expression given = input(node, 0, Numbers);
    const Expression x = given.as(computeType(floatingType(given.dtype())));
    const float bias = node.number("bias", 0);
    const float limit = node.number("lambd", 0.5f);
    return (x < -limit).select(x + bias, (limit < x).select(x - bias, 0)).as(given.dtype());
}

template <MapOp Op, Kinds Takes = Numbers>
Value* binary(OnnxNode& node) {
    return node.map(Op, {node.in(0, Takes), node.like(1)});
}

template <MapOp Op, std::size_t First, Kinds Takes = Numbers>
Value* compare(OnnxNode& node) {
    return node.map(Op, {node.in(First, Takes), node.like(1 - First, First)}, DType::Bool);
}

Value* bitShift(OnnxNode& node) {
    return node.choice("direction", {"RIGHT", "LEFT"}) == 1 ? binary<LeftShift, Integers>(node)
                                                            : binary<RightShift, Integers>(node);
}

Value* divide(OnnxNode& node) {
    return isFloating(node.in(0)->dtype) ? binary<Divide>(node) : binary<TruncDivide>(node);
}

Value* modulo(OnnxNode& node) {
    return node.flag("fmod") ? binary<TruncRemainder>(node) : binary<Remainder>(node);
}

Value* power(OnnxNode& node) {
    Value* const x = node.in(0, Numbers);
    Value* const y = node.in(1, Numbers);
    const bool isFractional = !isFloating(x->dtype) && isFloating(y->dtype);
    return node.add(
        prim::Map{Power,
                  isFractional ? DType::Float64 : computeType(promoteTypes(x->dtype, y->dtype)),
                  x->dtype},
        {x, y});
}

Value* prelu(OnnxNode& node) {
    Value* const x = node.in(0);
    return isFloating(x->dtype)
               ? binary<LeakyRelu>(node)
               : node.map(Where, {node.map(Less, {x, wideNumber(node, 0)}, DType::Bool),
                                  binary<Multiply>(node), x});
}

// The sum for a mean may overflow where the mean does not.
template <MapOp Op, bool Averages = false>
Value* fold(OnnxNode& node) {
    Value* total = node.in(0, Averages ? Floats : Numbers);
    const DType dtype = total->dtype;
    const DType wide = Averages ? DType::Float64 : wideType(node);
    for (std::size_t i = 1; i < node.inputCount(); ++i) {
        const DType result = Averages || i + 1 < node.inputCount() ? wide : dtype;
        total = node.add(prim::Map{Op, wide, result}, {total, node.like(i)}, result);
    }
    return Averages ? node.map(Divide, {total, node.scalar(node.inputCount(), wide)}, dtype)
                    : total;
}

Value* clip(OnnxNode& node) {
    const auto bound = [&](std::size_t input, const char* attribute, float otherwise) {
        return node.in(input) != nullptr
                   ? node.add(prim::Reshape{}, {node.like(input), node.list({})})
                   : wideNumber(node, node.number(attribute, otherwise));
    };
    constexpr float none = std::numeric_limits<float>::infinity();
    return node.map(Clip, {node.in(0, Numbers), bound(1, "min", -none), bound(2, "max", none)});
}

Value* where(OnnxNode& node) {
    return node.map(Where, {node.in(0, Bools), node.in(1), node.like(2, 1)});
}

constexpr Operator::Range two{2, 2};
constexpr Operator::Range several{1, Operator::many};

constexpr auto operators = std::to_array<Operator>({
    {"Abs", unary<Abs, Numbers>},
    {"Neg", unary<Negative, Numbers>},
    {"Sign", unary<Sign, Numbers>},
    {"Relu", unary<Relu, Numbers>},
    {"Reciprocal", unary<Reciprocal>},
    {"Sqrt", unary<Sqrt>},
    {"Exp", unary<Exp>},
    {"Log", unary<Log>},
    {"Expm1", unary<Expm1>},
    {"Log1p", unary<Log1p>},
    {"Asinh", unary<Arcsinh>},
    {"Acosh", unary<Arccosh>},
    {"Atanh", unary<Arctanh>},
    {"Erf", unary<Erf>},
    {"Sin", unary<Sin>},
    {"Cos", unary<Cos>},
    {"Tan", unary<Tan>},
    {"Asin", unary<Arcsin>},
    {"Acos", unary<Arccos>},
    {"Atan", unary<Arctan>},
    {"Sinh", unary<Sinh>},
    {"Cosh", unary<Cosh>},
    {"Tanh", unary<Tanh>},
    {"Floor", unary<Floor>},
    {"Ceil", unary<Ceil>},
    {"Round", unary<Round>},
    {"IsNaN", unary<IsNan>},
    {"Sigmoid", unary<Sigmoid>},
    {"HardSwish", unary<HardSwish>},
    {"Softplus", unary<Softplus>},
    {"Softsign", unary<Softsign>},
    {"LeakyRelu", withAlpha<LeakyRelu>, {}, "alpha"},
    {"Elu", withAlpha<Elu>, {}, "alpha"},
    {"HardSigmoid", hardSigmoid, {}, "alpha beta"},
    {.type = "Selu", .compose = selu, .attributes = "alpha gamma", .oldestOpset = 6},
    {"Mish", mish},
    {"Gelu", gelu, {}, "approximate"},
    {"GeGLU", gelu, two, "approximate"},
    {"Swish", swish, {}, "alpha"},
    {"SwiGLU", swish, two, "alpha"},
    {"Celu", celu, {}, "alpha"},
    {"ThresholdedRelu", thresholdedRelu, {}, "alpha"},
    {"Shrink", shrink, {}, "bias lambd"},
    {"IsInf", isInf, {}, "detect_negative detect_positive"},
    {"Not", unary<BitwiseNot, Bools>},
    {"Add", binary<Add>, two},
    {"Sub", binary<Subtract>, two},
    {"Mul", binary<Multiply>, two},
    {"Div", divide, two},
    {"Mod", modulo, two, "fmod"},
    {"Pow", power, two},
    {.type = "PRelu", .compose = prelu, .inputs = two, .oldestOpset = 7},
    {"And", binary<BitwiseAnd, Bools>, two},
    {"Or", binary<BitwiseOr, Bools>, two},
    {"Xor", binary<BitwiseXor, Bools>, two},
    {"BitwiseNot", unary<BitwiseNot, Integers>},
    {"BitwiseAnd", binary<BitwiseAnd, Integers>, two},
    {"BitwiseOr", binary<BitwiseOr, Integers>, two},
    {"BitwiseXor", binary<BitwiseXor, Integers>, two},
    {"BitShift", bitShift, two, "direction"},
    {"Equal", compare<Equal, 0, All>, two},
    {"Less", compare<Less, 0>, two},
    {"LessOrEqual", compare<LessEqual, 0>, two},
    {"Greater", compare<Less, 1>, two},
    {"GreaterOrEqual", compare<LessEqual, 1>, two},
    {"Min", fold<Minimum>, several},
    {"Max", fold<Maximum>, several},
    {"Sum", fold<Add>, several},
    {"Mean", fold<Add, true>, several},
    {"Clip", clip, {1, 3}, "min max"},
    {"Where", where, {3, 3}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::elementwise_operators
