// The rows of `MapOp`.

#include <algorithm>
#include <array>
#include <numbers>

#include "core/dtypes.hpp"
#include "onnx/export/primitives.hpp"

namespace nd::detail::exporter {
namespace {

using enum MapOp;
using std::numbers::pi;

/// The operands, of which a row has the first one, two or three.
struct Operands {
    Value x;
    Value y{};
    Value z{};

    bool areBools() const { return x.dtype == DType::Bool; }
    bool areFloat32() const { return x.dtype == DType::Float32; }
};

using In = const Operands&;

/// An operand that can be an attribute.
std::optional<float> attributeOf(const Value& operand) {
    const bool fits = operand.known.defined() && operand.rank() == 0;
    return fits && operand.dtype == DType::Float32 ? std::optional{operand.known.item<float>()}
                                                   : std::nullopt;
}

Value clipped(const Value& x, const Term& low, const Term& high) {
    const Value least = low.beside(x);
    const Value most = high.beside(x);
    return least.rank() == 0 && most.rank() == 0 ? node("Clip", {x, least, most})
                                                 : node("Min", {node("Max", {x, least}), most});
}

// These two keep their digits near 0, where exp(x) - 1 and log(1 + x) have none.

Value expm1Of(const Value& x) {
    return node("Tanh", {x * 0.5}) * (node("Exp", {x}) + 1);
}

Value log1pOf(const Value& x) {
    const Value sum = x + 1;
    const Value added = sum - 1;
    return select(equals(added, 0), x, node("Log", {sum}) * select(equals(added, x), 1, x / added));
}

Value cosine(In in) {
    if (in.areFloat32()) {
        return node("Cos", {in.x});
    }
    const Value sine = node("Sin", {in.x * 0.5});
    return 1 - sine * sine * 2;
}

Value softplus(In in) {
    return in.areFloat32()
               ? node("Softplus", {in.x})
               : node("Relu", {in.x}) + log1pOf(node("Exp", {node("Neg", {node("Abs", {in.x})})}));
}

Value leakyRelu(In in) {
    const std::optional<float> slope = attributeOf(in.y);
    return slope ? node("LeakyRelu", {in.x}, {{"alpha", *slope}})
                 : select(0 < in.x, in.x, in.x * in.y);
}

Value elu(In in) {
    const std::optional<float> alpha = attributeOf(in.y);
    return alpha ? node("Elu", {in.x}, {{"alpha", *alpha}})
                 : select(0 < in.x, in.x, expm1Of(in.x) * in.y);
}

Value hardSigmoid(In in) {
    const std::optional<float> alpha = attributeOf(in.y);
    const std::optional<float> beta = attributeOf(in.z);
    return alpha && beta ? node("HardSigmoid", {in.x}, {{"alpha", *alpha}, {"beta", *beta}})
                         : clipped(in.x * in.y + in.z, 0, 1);
}

Value arctan2(In in) {
    const auto hasSign = [](const Value& v) { return (v < 0) | (1 / v < 0); };  // as -0 has
    const Value rise = node("Abs", {in.x});
    const Value run = node("Abs", {in.y});
    const Value acute =
        select(equals(rise, run), node("Sign", {rise}) * (pi / 4), node("Atan", {rise / run}));
    const Value angle = select(hasSign(in.y), pi - acute, acute);
    return select(hasSign(in.x), node("Neg", {angle}), angle);
}

/// Integers are divided by 1 in place of 0 and -1, on which a processor may trap.
struct IntegerDivision {
    explicit IntegerDivision(In in) : x(in.x), y(in.y), divisor(in.y) {
        const std::optional<Integers> known = knownIntegers(y);
        if (!known || std::ranges::any_of(*known, [](auto n) { return n == 0 || n == -1; })) {
            isReplaced = isUnsigned(x.dtype) ? equals(y, 0) : equals(y, 0) | equals(y, -1);
            divisor = select(isReplaced, 1, y);
        }
    }

    Value truncated() const {
        return isReplaced ? select(isReplaced, x * y, x / divisor) : x / divisor;
    }
    Value truncatedRest() const { return x - x / divisor * divisor; }
    Value flooredRest() const { return node("Mod", {x, divisor}); }
    Value floored() const {
        return truncated() - cast(~equals(truncatedRest(), flooredRest()), x.dtype);
    }

    Value x;
    Value y;
    Value divisor;
    Value isReplaced{};
};

Value truncRemainder(In in) {
    return isFloating(in.x.dtype) ? node("Mod", {in.x, in.y}, {{"fmod", 1}})
                                  : IntegerDivision{in}.truncatedRest();
}

Value hasOtherSign(const Value& rest, const Value& divisor) {
    return ~equals(rest, 0) & ((rest < 0) ^ (divisor < 0));
}

Value remainder(In in) {
    if (!isFloating(in.x.dtype)) {
        return IntegerDivision{in}.flooredRest();
    }
    const Value rest = truncRemainder(in);
    return select(hasOtherSign(rest, in.y), rest + in.y, rest);
}

/// NumPy's, in which 1 // 0.1 is 9.
Value floorDivide(In in) {
    if (!isFloating(in.x.dtype)) {
        return IntegerDivision{in}.floored();
    }
    const Value rest = truncRemainder(in);
    const Value whole = (in.x - rest) / in.y - cast(hasOtherSign(rest, in.y), in.x.dtype);
    return select(equals(in.y, 0), in.x / in.y, node("Round", {whole}));
}

/// ONNX Runtime shifts only unsigned integers, so it is a product or a quotient in int64.
template <bool GoesLeft>
Value shift(In in) {
    const Value x = cast(in.x, DType::Int64);
    const Value places = cast(in.y, DType::Int64);
    const Value fits = (-1 < places) & (places < (GoesLeft ? 64 : 63));
    // Pow goes through float64, which holds every power of two but no sign bit.
    const Value some = select(fits, places, 0);
    const Value two = x.builder->number(2, DType::Int64);
    const Value powers = node("Pow", {two, some / 2}) * node("Pow", {two, some - some / 2});
    return GoesLeft ? select(fits, x * powers, 0)
                    : select(fits, floorDivide({x, powers}), clipped(x, -1, 0));
}

/// In units of the longer side, whose square cannot overflow.
Value hypotenuse(In in) {
    const Value a = node("Abs", {in.x});
    const Value b = node("Abs", {in.y});
    const Value longer = node("Max", {a, b});
    const Value ratio = select(equals(a, b), 1, node("Min", {a, b}) / longer);
    return longer * node("Sqrt", {ratio * ratio + 1});
}

Value withSignOf(In in) {
    const Value size = node("Abs", {in.x});
    return select((in.y < 0) | (1 / in.y < 0), node("Neg", {size}), size);
}

Value power(In in) {
    const Value result = node("Pow", {in.x, in.y});
    return isFloating(in.x.dtype) ? result : select(equals(in.x, 0) & (in.y < 0), 0, result);
}

struct Row {
    constexpr Row(MapOp row, std::string_view name) : op(row), type(name), forBools(name) {}
    constexpr Row(MapOp row, std::string_view name, std::string_view logical)
        : op(row), type(name), forBools(logical) {}
    constexpr Row(MapOp row, Value (*function)(In)) : op(row), compose(function) {}

    MapOp op;
    std::string_view type;
    std::string_view forBools;
    Value (*compose)(In) = nullptr;
};

// clang-format off
constexpr auto rows = std::to_array<Row>({
    {Reciprocal, "Reciprocal"}, {Sqrt, "Sqrt"}, {Exp, "Exp"}, {Log, "Log"}, {Sin, "Sin"},
    {Tan, "Tan"}, {Arcsin, "Asin"}, {Arccos, "Acos"}, {Arctan, "Atan"}, {Sinh, "Sinh"},
    {Cosh, "Cosh"}, {Tanh, "Tanh"}, {Erf, "Erf"}, {Sigmoid, "Sigmoid"}, {Floor, "Floor"},
    {Ceil, "Ceil"}, {Round, "Round"}, {IsNan, "IsNaN"}, {IsInf, "IsInf"}, {Negative, "Neg"},
    {Abs, "Abs"}, {Sign, "Sign"}, {Divide, "Div"}, {Add, "Add"}, {Subtract, "Sub"},
    {Multiply, "Mul"}, {Equal, "Equal"}, {Less, "Less"}, {LessEqual, "LessOrEqual"},
    {Arcsinh, "Asinh"}, {Arccosh, "Acosh"}, {Arctanh, "Atanh"},
    {Where, "Where"}, {Maximum, "Max", "Or"}, {Minimum, "Min", "And"},
    {BitwiseNot, "BitwiseNot", "Not"}, {BitwiseAnd, "BitwiseAnd", "And"},
    {BitwiseOr, "BitwiseOr", "Or"}, {BitwiseXor, "BitwiseXor", "Xor"},

    {Cos, cosine}, {Softplus, softplus}, {LeakyRelu, leakyRelu}, {Elu, elu},
    {HardSigmoid, hardSigmoid}, {Arctan2, arctan2}, {FloorDivide, floorDivide},
    {Remainder, remainder}, {TruncRemainder, truncRemainder}, {Power, power},
    {LeftShift, shift<true>}, {RightShift, shift<false>}, {Hypot, hypotenuse}, {CopySign, withSignOf},

    {Expm1, +[](In in) { return expm1Of(in.x); }},
    {Log1p, +[](In in) { return log1pOf(in.x); }},
    {Log2, +[](In in) { return node("Log", {in.x}) / std::numbers::ln2; }},
    {Log10, +[](In in) { return node("Log", {in.x}) / std::numbers::ln10; }},
    {Cbrt, +[](In in) {
        return node("Sign", {in.x}) * binary("Pow", node("Abs", {in.x}), 1.0 / 3); }},
    {Silu, +[](In in) { return in.x * node("Sigmoid", {in.x}); }},
    {Gelu, +[](In in) { return in.x * (node("Erf", {in.x / std::numbers::sqrt2}) + 1) * 0.5; }},
    {Softsign, +[](In in) {
        return in.areFloat32() ? node("Softsign", {in.x}) : in.x / (node("Abs", {in.x}) + 1); }},
    {HardSwish, +[](In in) {
        return in.areFloat32() ? node("HardSwish", {in.x}) : in.x * clipped(in.x / 6 + 0.5, 0, 1); }},
    {Trunc, +[](In in) { return select(in.x < 0, node("Ceil", {in.x}), node("Floor", {in.x})); }},
    {IsFinite, +[](In in) { return isFinite(in.x); }},
    {Square, +[](In in) { return in.x * in.x; }},
    {Relu, +[](In in) {
        return isFloating(in.x.dtype) ? node("Relu", {in.x}) : binary("Max", in.x, 0); }},
    {ChainProduct, +[](In in) { return select(equals(in.x, 0) | equals(in.y, 0), 0, in.x * in.y); }},
    {ChainQuotient, +[](In in) {
        return select(equals(in.x, 0) | node("IsInf", {in.y}), 0, in.x / in.y); }},
    {TruncDivide, +[](In in) { return IntegerDivision{in}.truncated(); }},
    {NotEqual, +[](In in) { return ~equals(in.x, in.y); }},
    {Clip, +[](In in) { return clipped(in.x, in.y, in.z); }},
    {IfPositive, +[](In in) { return select(0 < in.x, in.y, in.z); }},
    {MultiplyAdd, +[](In in) { return in.x * in.y + in.z; }},
    {ScaledTanh, +[](In in) { return in.y * node("Tanh", {in.z * in.x}); }},
    {Threshold, +[](In in) { return select(in.y < in.x, in.x, in.z); }},
});
// clang-format on

Value mapped(MapOp op, In in) {
    const auto* const row = std::ranges::find(rows, op, &Row::op);
    if (row == rows.end()) {
        throw Inexpressible{"an elementwise function that ONNX lacks"};
    }
    return row->compose != nullptr
               ? row->compose(in)
               : node(in.areBools() ? row->forBools : row->type, {in.x, in.y, in.z});
}

}  // namespace

Value write(const prim::Map& map, const Site& in) {
    const DType compute = computeType(map.compute);
    const Value first = cast(in[0], map.op == Where ? DType::Bool : compute);
    return mapped(map.op, {first, cast(in[1], compute), cast(in[2], compute)});
}

Value write(const prim::Cast& conversion, const Site& in) {
    return cast(in[0], conversion.to);
}

Value activated(const Value& x, const std::optional<Pointwise>& function) {
    if (!function) {
        return x;
    }
    // A row that is one operator takes all operands that it is given.
    const auto* const row = std::ranges::find(rows, function->op, &Row::op);
    if (row != rows.end() && row->compose == nullptr) {
        return mapped(function->op, {x});
    }
    return mapped(function->op, {x, x.builder->number(function->second, x.dtype),
                                 x.builder->number(function->third, x.dtype)});
}

}  // namespace nd::detail::exporter
