#include <nd/complex.hpp>
#include <nd/elementwise.hpp>

#include "bindings/op.hpp"

namespace nd::bindings {
namespace {

NDArray clipped(In x, const ArrayOrNumber& low, const ArrayOrNumber& high) {
    return astype(low.isGiven() && high.isGiven() ? clip(x, low.operand(), high.operand())
                  : low.isGiven()                 ? maximum(x, low.operand())
                  : high.isGiven()                ? minimum(x, high.operand())
                                                  : x.dup(),
                  x.dtype());
}

}  // namespace

// clang-format off
std::vector<Op> elementwiseOps() {
    constexpr Text unary = "x, /, *, out=None";
    constexpr Text binary = "x1, x2, /, *, out=None";
    return {
        {"add", binary, "x1 + x2", add},
        {"subtract", binary, "x1 - x2", subtract},
        {"multiply", binary, "x1 * x2", multiply},
        {"divide", binary, "x1 / x2. Integers give floats.", divide},
        {"floor_divide", binary, "x1 / x2, rounded toward minus infinity. An integer divided by 0 gives 0.", floorDivide},
        {"remainder", binary, "What floor_divide leaves. It has the sign of x2.", remainder},
        {"fmod", binary, "As remainder, but with the sign of x1.", fmod},
        {"pow", binary, "x1 to the power of x2.", power},
        {"maximum", binary, "The larger of the two, or NaN if either is.", maximum},
        {"minimum", binary, "The smaller of the two, or NaN if either is.", minimum},
        {"atan2", binary, "The angle of the point (x2, x1).", arctan2},
        {"hypot", binary, "sqrt(x1**2 + x2**2), without overflow.", hypot},
        {"logaddexp", binary, "log(exp(x1) + exp(x2)), without overflow.", logaddexp},
        {"copysign", binary, "The size of x1 with the sign of x2.", copysign},
        {"nextafter", binary, "The next number after x1 toward x2.", nextafter},
        {"equal", binary, "x1 == x2", equal},
        {"not_equal", binary, "x1 != x2", notEqual},
        {"less", binary, "x1 < x2", less},
        {"less_equal", binary, "x1 <= x2", lessEqual},
        {"greater", binary, "x1 > x2", greater},
        {"greater_equal", binary, "x1 >= x2", greaterEqual},
        {"logical_and", binary, "Whether both are true.", logicalAnd},
        {"logical_or", binary, "Whether either is true.", logicalOr},
        {"logical_xor", binary, "Whether just one is true.", logicalXor},
        {"bitwise_and", binary, "x1 & x2", bitwiseAnd},
        {"bitwise_or", binary, "x1 | x2", bitwiseOr},
        {"bitwise_xor", binary, "x1 ^ x2", bitwiseXor},
        {"bitwise_left_shift", binary, "x1 << x2", leftShift},
        {"bitwise_right_shift", binary, "x1 >> x2", rightShift},

        {"positive", unary, "A copy.", positive},
        {"negative", unary, "-x", negative},
        {"abs", unary, "The absolute value.", abs},
        {"sign", unary, "-1, 0 or 1. For a complex number, x / abs(x).", sign},
        {"square", unary, "x * x", square},
        {"reciprocal", unary, "1 / x", reciprocal},
        {"floor", unary, "Rounds down.", floor},
        {"ceil", unary, "Rounds up.", ceil},
        {"round", unary, "Rounds to the nearest integer, and a half to the even one.", round},
        {"trunc", unary, "Rounds toward 0.", trunc},
        {"sqrt", unary, "The square root.", sqrt},
        {"cbrt", unary, "The cube root.", cbrt},
        {"exp", unary, "e to the power of x.", exp},
        {"exp2", unary, "2 to the power of x.", exp2},
        {"expm1", unary, "exp(x) - 1, accurate near 0.", expm1},
        {"log", unary, "The natural logarithm.", log},
        {"log1p", unary, "log(1 + x), accurate near 0.", log1p},
        {"log2", unary, "The logarithm to the base 2.", log2},
        {"log10", unary, "The logarithm to the base 10.", log10},
        {"sin", unary, "The sine.", sin},
        {"cos", unary, "The cosine.", cos},
        {"tan", unary, "The tangent.", tan},
        {"asin", unary, "The inverse sine.", arcsin},
        {"acos", unary, "The inverse cosine.", arccos},
        {"atan", unary, "The inverse tangent.", arctan},
        {"sinh", unary, "The hyperbolic sine.", sinh},
        {"cosh", unary, "The hyperbolic cosine.", cosh},
        {"tanh", unary, "The hyperbolic tangent.", tanh},
        {"asinh", unary, "The inverse hyperbolic sine.", arcsinh},
        {"acosh", unary, "The inverse hyperbolic cosine.", arccosh},
        {"atanh", unary, "The inverse hyperbolic tangent.", arctanh},
        {"erf", unary, "The error function.", erf},
        {"isnan", unary, "Whether it is NaN.", isNan},
        {"isinf", unary, "Whether it is infinite.", isInf},
        {"isfinite", unary, "Whether it is neither infinite nor NaN.", isFinite},
        {"signbit", unary, "Whether the sign bit is set, as it is for -0.0.", signbit},
        {"logical_not", unary, "Whether it is false.", logicalNot},
        {"bitwise_invert", unary, "~x", bitwiseNot},
        {"relu", unary, "maximum(x, 0)", relu},
        {"sigmoid", unary, "1 / (1 + exp(-x))", sigmoid},
        {"silu", unary, "x * sigmoid(x)", silu},
        {"gelu", unary, "x times the normal distribution function at x.", gelu},
        {"softplus", unary, "log(1 + exp(x))", softplus},
        {"leaky_relu", "x, /, slope=0.01, *, out=None", "x where it is positive, else x * slope.", leakyRelu},
        {"elu", "x, /, alpha=1.0, *, out=None", "x where it is positive, else alpha * expm1(x).", elu},

        {"real", "x, /", "The real parts.", real},
        {"imag", "x, /", "The imaginary parts.", imag},
        {"conj", "x, /", "The complex conjugate.", conj},
        {"angle", "x, /", "The angle of a complex number.", angle},
        {"make_complex", "real, imag, /", "real + 1j * imag", makeComplex},
        {"where", "condition, x1, x2, /, *, out=None", "x1 where the condition holds, else x2.", where},
        {"clip", "x, /, min=None, max=None", "Limits the elements to a range, and keeps the dtype.", clipped},
        {"isclose", "x1, x2, /, *, rtol=1e-5, atol=1e-8", "Whether abs(x1 - x2) <= atol + rtol * abs(x2).", isClose},
        {"nan_to_num", "x, /, *, nan=0.0, posinf=None, neginf=None", "Replaces NaN, and infinities by default with the extremes of the dtype.", nanToNum},
    };
}
// clang-format on

}  // namespace nd::bindings
