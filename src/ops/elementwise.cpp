#include <nd/elementwise.hpp>

#include <array>

#include "core/fail.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"
#include "primitive/map_types.hpp"

namespace nd {

using namespace detail;

namespace {

DType dtypeIn(const Operand& x) noexcept {
    const NDArray* const array = ArrayAccess::array(x);
    return array != nullptr ? array->dtype() : ArrayAccess::value(x).dtype();
}

/// No dtype holds both uint64 and a signed type. So the two are compared as uint64, unless the
/// signed one is negative.
[[gnu::cold]] NDArray compareAcrossSigns(const MapRule& rule, const Operand& a, const Operand& b) {
    const bool firstHasSign = dtypeIn(b) == DType::UInt64;
    const NDArray& x = *ArrayAccess::array(firstHasSign ? a : b);
    const NDArray bits = convert(rule.op, x, DType::UInt64);
    const Operand wide{bits};
    const bool ifNegative =
        rule.kernel == MapOp::NotEqual || (rule.kernel != MapOp::Equal && firstHasSign);
    return where(x < 0, ifNegative,
                 applyMap(rule, {firstHasSign ? &wide : &a, firstHasSign ? &b : &wide}, {}));
}

NDArray compare(const char* op, MapOp kernel, const Operand& a, const Operand& b, Out out) {
    const MapRule rule{op, kernel, Typing::Comparison};
    const auto isSignedArray = [](const Operand& x) {
        return ArrayAccess::array(x) != nullptr && dtypeIn(x) == DType::Int64 &&
               ArrayAccess::array(x)->device() == Device::cpu();
    };
    if ((dtypeIn(a) == DType::UInt64 && isSignedArray(b)) ||
        (dtypeIn(b) == DType::UInt64 && isSignedArray(a))) [[unlikely]] {
        return delivered(op, compareAcrossSigns(rule, a, b), out);
    }
    return applyMap(rule, {&a, &b}, out);
}

}  // namespace

NDArray add(const Operand& a, const Operand& b, Out out) {
    return applyMap({"add", MapOp::Add, Typing::Promote}, {&a, &b}, out);
}

NDArray subtract(const Operand& a, const Operand& b, Out out) {
    return applyMap({"subtract", MapOp::Subtract, Typing::Numeric}, {&a, &b}, out);
}

NDArray multiply(const Operand& a, const Operand& b, Out out) {
    return applyMap({"multiply", MapOp::Multiply, Typing::Promote}, {&a, &b}, out);
}

NDArray divide(const Operand& a, const Operand& b, Out out) {
    return applyMap({"divide", MapOp::Divide, Typing::Floating}, {&a, &b}, out);
}

NDArray floorDivide(const Operand& a, const Operand& b, Out out) {
    return applyMap({"floorDivide", MapOp::FloorDivide, Typing::Numeric}, {&a, &b}, out);
}

NDArray remainder(const Operand& a, const Operand& b, Out out) {
    return applyMap({"remainder", MapOp::Remainder, Typing::Numeric}, {&a, &b}, out);
}

NDArray fmod(const Operand& a, const Operand& b, Out out) {
    return applyMap({"fmod", MapOp::TruncRemainder, Typing::Numeric}, {&a, &b}, out);
}

NDArray power(const Operand& a, const Operand& b, Out out) {
    return applyMap({"power", MapOp::Power, Typing::Numeric}, {&a, &b}, out);
}

NDArray maximum(const Operand& a, const Operand& b, Out out) {
    return applyMap({"maximum", MapOp::Maximum, Typing::Promote}, {&a, &b}, out);
}

NDArray minimum(const Operand& a, const Operand& b, Out out) {
    return applyMap({"minimum", MapOp::Minimum, Typing::Promote}, {&a, &b}, out);
}

NDArray negative(const ArrayOperand& x, Out out) {
    return applyMap({"negative", MapOp::Negative, Typing::Numeric}, {&x}, out);
}

NDArray abs(const ArrayOperand& x, Out out) {
    return applyMap({"abs", MapOp::Abs, Typing::Promote}, {&x}, out);
}

NDArray sign(const ArrayOperand& x, Out out) {
    if (isComplex(dtypeIn(x))) [[unlikely]] {
        const NDArray& z = *ArrayAccess::array(x);
        const NDArray size = abs(z);
        return delivered("sign", where(size == 0, 0, z / size), out);
    }
    return applyMap({"sign", MapOp::Sign, Typing::Numeric}, {&x}, out);
}

NDArray square(const ArrayOperand& x, Out out) {
    return applyMap({"square", MapOp::Square, Typing::Promote}, {&x}, out);
}

NDArray clip(const ArrayOperand& x, const Operand& low, const Operand& high, Out out) {
    return applyMap({"clip", MapOp::Clip, Typing::Promote}, {&x, &low, &high}, out);
}

NDArray floor(const ArrayOperand& x, Out out) {
    return applyMap({"floor", MapOp::Floor, Typing::Rounding}, {&x}, out);
}

NDArray ceil(const ArrayOperand& x, Out out) {
    return applyMap({"ceil", MapOp::Ceil, Typing::Rounding}, {&x}, out);
}

NDArray round(const ArrayOperand& x, Out out) {
    return applyMap({"round", MapOp::Round, Typing::Rounding}, {&x}, out);
}

NDArray trunc(const ArrayOperand& x, Out out) {
    return applyMap({"trunc", MapOp::Trunc, Typing::Rounding}, {&x}, out);
}

NDArray reciprocal(const ArrayOperand& x, Out out) {
    return applyMap({"reciprocal", MapOp::Reciprocal, Typing::Floating}, {&x}, out);
}

NDArray sqrt(const ArrayOperand& x, Out out) {
    return applyMap({"sqrt", MapOp::Sqrt, Typing::Floating}, {&x}, out);
}

NDArray exp(const ArrayOperand& x, Out out) {
    return applyMap({"exp", MapOp::Exp, Typing::Floating}, {&x}, out);
}

NDArray expm1(const ArrayOperand& x, Out out) {
    return applyMap({"expm1", MapOp::Expm1, Typing::Floating}, {&x}, out);
}

NDArray log(const ArrayOperand& x, Out out) {
    return applyMap({"log", MapOp::Log, Typing::Floating}, {&x}, out);
}

NDArray log1p(const ArrayOperand& x, Out out) {
    return applyMap({"log1p", MapOp::Log1p, Typing::Floating}, {&x}, out);
}

NDArray log2(const ArrayOperand& x, Out out) {
    return applyMap({"log2", MapOp::Log2, Typing::Floating}, {&x}, out);
}

NDArray log10(const ArrayOperand& x, Out out) {
    return applyMap({"log10", MapOp::Log10, Typing::Floating}, {&x}, out);
}

NDArray sin(const ArrayOperand& x, Out out) {
    return applyMap({"sin", MapOp::Sin, Typing::Floating}, {&x}, out);
}

NDArray cos(const ArrayOperand& x, Out out) {
    return applyMap({"cos", MapOp::Cos, Typing::Floating}, {&x}, out);
}

NDArray tan(const ArrayOperand& x, Out out) {
    return applyMap({"tan", MapOp::Tan, Typing::Floating}, {&x}, out);
}

NDArray arcsin(const ArrayOperand& x, Out out) {
    return applyMap({"arcsin", MapOp::Arcsin, Typing::Floating}, {&x}, out);
}

NDArray arccos(const ArrayOperand& x, Out out) {
    return applyMap({"arccos", MapOp::Arccos, Typing::Floating}, {&x}, out);
}

NDArray arctan(const ArrayOperand& x, Out out) {
    return applyMap({"arctan", MapOp::Arctan, Typing::Floating}, {&x}, out);
}

NDArray sinh(const ArrayOperand& x, Out out) {
    return applyMap({"sinh", MapOp::Sinh, Typing::Floating}, {&x}, out);
}

NDArray cosh(const ArrayOperand& x, Out out) {
    return applyMap({"cosh", MapOp::Cosh, Typing::Floating}, {&x}, out);
}

NDArray tanh(const ArrayOperand& x, Out out) {
    return applyMap({"tanh", MapOp::Tanh, Typing::Floating}, {&x}, out);
}

NDArray arcsinh(const ArrayOperand& x, Out out) {
    return applyMap({"arcsinh", MapOp::Arcsinh, Typing::Floating}, {&x}, out);
}

NDArray arccosh(const ArrayOperand& x, Out out) {
    return applyMap({"arccosh", MapOp::Arccosh, Typing::Floating}, {&x}, out);
}

NDArray arctanh(const ArrayOperand& x, Out out) {
    return applyMap({"arctanh", MapOp::Arctanh, Typing::Floating}, {&x}, out);
}

NDArray cbrt(const ArrayOperand& x, Out out) {
    return applyMap({"cbrt", MapOp::Cbrt, Typing::Floating}, {&x}, out);
}

NDArray erf(const ArrayOperand& x, Out out) {
    return applyMap({"erf", MapOp::Erf, Typing::Floating}, {&x}, out);
}

NDArray arctan2(const Operand& y, const Operand& x, Out out) {
    return applyMap({"arctan2", MapOp::Arctan2, Typing::Floating}, {&y, &x}, out);
}

NDArray hypot(const Operand& a, const Operand& b, Out out) {
    return applyMap({"hypot", MapOp::Hypot, Typing::Floating}, {&a, &b}, out);
}

NDArray copysign(const Operand& a, const Operand& b, Out out) {
    return applyMap({"copysign", MapOp::CopySign, Typing::Floating}, {&a, &b}, out);
}

NDArray nextafter(const Operand& a, const Operand& b, Out out) {
    const MapRule rule{"nextafter", MapOp::NextAfter, Typing::Floating};
    if (const DType dtype = mapTypes(rule, std::array{&a, &b}).result;
        computeType(dtype) != dtype) {
        fail("nextafter: it takes float32 or float64, but got {}", dtype);
    }
    return applyMap(rule, {&a, &b}, out);
}

NDArray relu(const ArrayOperand& x, Out out) {
    return applyMap({"relu", MapOp::Relu, Typing::Promote}, {&x}, out);
}

NDArray sigmoid(const ArrayOperand& x, Out out) {
    return applyMap({"sigmoid", MapOp::Sigmoid, Typing::Floating}, {&x}, out);
}

NDArray silu(const ArrayOperand& x, Out out) {
    return applyMap({"silu", MapOp::Silu, Typing::Floating}, {&x}, out);
}

NDArray gelu(const ArrayOperand& x, Out out) {
    return applyMap({"gelu", MapOp::Gelu, Typing::Floating}, {&x}, out);
}

NDArray softplus(const ArrayOperand& x, Out out) {
    return applyMap({"softplus", MapOp::Softplus, Typing::Floating}, {&x}, out);
}

NDArray leakyRelu(const ArrayOperand& x, const Operand& slope, Out out) {
    return applyMap({"leakyRelu", MapOp::LeakyRelu, Typing::Floating}, {&x, &slope}, out);
}

NDArray elu(const ArrayOperand& x, const Operand& alpha, Out out) {
    return applyMap({"elu", MapOp::Elu, Typing::Floating}, {&x, &alpha}, out);
}

NDArray equal(const Operand& a, const Operand& b, Out out) {
    return compare("equal", MapOp::Equal, a, b, out);
}

NDArray notEqual(const Operand& a, const Operand& b, Out out) {
    return compare("notEqual", MapOp::NotEqual, a, b, out);
}

NDArray less(const Operand& a, const Operand& b, Out out) {
    return compare("less", MapOp::Less, a, b, out);
}

NDArray lessEqual(const Operand& a, const Operand& b, Out out) {
    return compare("lessEqual", MapOp::LessEqual, a, b, out);
}

NDArray greater(const Operand& a, const Operand& b, Out out) {
    return compare("greater", MapOp::Less, b, a, out);
}

NDArray greaterEqual(const Operand& a, const Operand& b, Out out) {
    return compare("greaterEqual", MapOp::LessEqual, b, a, out);
}

NDArray isNan(const ArrayOperand& x, Out out) {
    return applyMap({"isNan", MapOp::IsNan, Typing::Classify}, {&x}, out);
}

NDArray isInf(const ArrayOperand& x, Out out) {
    return applyMap({"isInf", MapOp::IsInf, Typing::Classify}, {&x}, out);
}

NDArray isFinite(const ArrayOperand& x, Out out) {
    return applyMap({"isFinite", MapOp::IsFinite, Typing::Classify}, {&x}, out);
}

NDArray logicalAnd(const Operand& a, const Operand& b, Out out) {
    return applyMap({"logicalAnd", MapOp::BitwiseAnd, Typing::Logical}, {&a, &b}, out);
}

NDArray logicalOr(const Operand& a, const Operand& b, Out out) {
    return applyMap({"logicalOr", MapOp::BitwiseOr, Typing::Logical}, {&a, &b}, out);
}

NDArray logicalXor(const Operand& a, const Operand& b, Out out) {
    return applyMap({"logicalXor", MapOp::BitwiseXor, Typing::Logical}, {&a, &b}, out);
}

NDArray logicalNot(const ArrayOperand& x, Out out) {
    return applyMap({"logicalNot", MapOp::BitwiseNot, Typing::Logical}, {&x}, out);
}

NDArray where(const ArrayOperand& condition, const Operand& a, const Operand& b, Out out) {
    return applyMap({"where", MapOp::Where, Typing::Select}, {&condition, &a, &b}, out);
}

NDArray bitwiseAnd(const Operand& a, const Operand& b, Out out) {
    return applyMap({"bitwiseAnd", MapOp::BitwiseAnd, Typing::Bits}, {&a, &b}, out);
}

NDArray bitwiseOr(const Operand& a, const Operand& b, Out out) {
    return applyMap({"bitwiseOr", MapOp::BitwiseOr, Typing::Bits}, {&a, &b}, out);
}

NDArray bitwiseXor(const Operand& a, const Operand& b, Out out) {
    return applyMap({"bitwiseXor", MapOp::BitwiseXor, Typing::Bits}, {&a, &b}, out);
}

NDArray leftShift(const Operand& a, const Operand& b, Out out) {
    return applyMap({"leftShift", MapOp::LeftShift, Typing::Integers}, {&a, &b}, out);
}

NDArray rightShift(const Operand& a, const Operand& b, Out out) {
    return applyMap({"rightShift", MapOp::RightShift, Typing::Integers}, {&a, &b}, out);
}

NDArray bitwiseNot(const ArrayOperand& x, Out out) {
    return applyMap({"bitwiseNot", MapOp::BitwiseNot, Typing::Bits}, {&x}, out);
}

}  // namespace nd
