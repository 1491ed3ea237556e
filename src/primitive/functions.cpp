#include "primitive/functions.hpp"

#include <algorithm>
#include <numbers>

#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>

#include "primitive/apply_map.hpp"

namespace nd::detail {
namespace {

/// Equal operands get half each.
NDArray shareOfLarger(const NDArray& gradient, const NDArray& mine, const NDArray& other) {
    return where(mine == other, gradient * 0.5, where(mine < other, 0, gradient));
}

/// A power of 0 does not change with its exponent, and one of -infinity changes as that of
/// infinity.
NDArray powerByExponent(const Terms& t) {
    const NDArray base = where(isInf(t.a), abs(t.a), t.a);
    return where((t.a == 0) & (real(t.b) >= 0), 0, chain(t.y, log(base)));
}

/// x / (x^2 + y^2), whose squares cannot leave the range. It is 0 at the origin and at infinity.
NDArray overSquaredRadius(const NDArray& x, const NDArray& y) {
    const NDArray size = maximum(abs(x), abs(y));
    const NDArray u = chainOver(x, size);
    return chainOver(chainOver(u, square(u) + square(chainOver(y, size))), size);
}

NDArray cosineOf(const NDArray& side, const NDArray& hypotenuse) {
    return where(isInf(side), sign(side), chainOver(side, hypotenuse));
}

NDArray siluSlope(const NDArray& x) {
    const NDArray s = sigmoid(x);
    return chain(chain(1 - s, x) + 1, s);
}

/// The normal distribution function at x, plus x times its density.
NDArray geluSlope(const NDArray& x) {
    constexpr double invSqrt2 = 1 / std::numbers::sqrt2;
    return (erf(x * invSqrt2) + 1) * 0.5 +
           chain(exp(square(x) * -0.5), x) * (std::numbers::inv_sqrtpi * invSqrt2);
}

NDArray hardSwishSlope(const NDArray& x) {
    return where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5));
}

/// The gradient where a result that is clipped to [0, 1] lies inside.
NDArray withinUnit(const Terms& t) {
    return where((t.y <= 0) | (t.y >= 1), 0, t.g);
}

using enum MapOp;
using T = const Terms&;

// clang-format off
constexpr std::array<Derivative, mostOperands> ofProduct{{
    {usesB, [](T t) { return chain(t.g, t.b); }},
    {usesA, [](T t) { return chain(t.g, t.a); }}}};

constexpr std::array<Derivative, mostOperands> ofQuotient{{
    {usesB, [](T t) { return chainOver(t.g, t.b); }},
    {usesB | usesY, [](T t) { return -chainOver(chain(t.g, t.y), t.b); }}}};

constexpr auto functions = std::to_array<MapFunction>({
    {Reciprocal, 1, {{{usesY, [](T t) { return -chain(chain(t.g, t.y), t.y); }}}}},
    {Sqrt, 1, {{{usesY, [](T t) { return chainOver(t.g, t.y * 2); }}}}},
    {Exp, 1, {{{usesY, [](T t) { return chain(t.g, t.y); }}}}},
    {Expm1, 1, {{{usesA, [](T t) { return chain(t.g, exp(t.a)); }}}}},
    {Log, 1, {{{usesA, [](T t) { return chainOver(t.g, t.a); }}}}},
    {Log1p, 1, {{{usesA, [](T t) { return chainOver(t.g, t.a + 1); }}}}},
    {Log2, 1, {{{usesA, [](T t) { return chainOver(t.g * std::numbers::log2e, t.a); }}}}},
    {Log10, 1, {{{usesA, [](T t) { return chainOver(t.g * std::numbers::log10e, t.a); }}}}},
    {Sin, 1, {{{usesA, [](T t) { return chain(t.g, cos(t.a)); }}}}},
    {Cos, 1, {{{usesA, [](T t) { return -chain(t.g, sin(t.a)); }}}}},
    {Tan, 1, {{{usesY, [](T t) { return chain(t.g, square(t.y) + 1); }}}}},
    {Arcsin, 1, {{{usesA, [](T t) { return chainOver(t.g, sqrt((1 - t.a) * (1 + t.a))); }}}}},
    {Arccos, 1, {{{usesA, [](T t) { return -chainOver(t.g, sqrt((1 - t.a) * (1 + t.a))); }}}}},
    {Arctan, 1, {{{usesA, [](T t) { return chain(t.g, overSquaredRadius(onesLike(t.a), t.a)); }}}}},
    {Sinh, 1, {{{usesA, [](T t) { return chain(t.g, cosh(t.a)); }}}}},
    {Cosh, 1, {{{usesA, [](T t) { return chain(t.g, sinh(t.a)); }}}}},
    {Tanh, 1, {{{usesY, [](T t) { return chain(t.g, 1 - square(t.y)); }}}}},
    {Arcsinh, 1, {{{usesY, [](T t) { return chainOver(t.g, cosh(t.y)); }}}}},
    {Arccosh, 1, {{{usesA, [](T t) { return chainOver(t.g, sqrt(t.a - 1) * sqrt(t.a + 1)); }}}}},
    {Arctanh, 1, {{{usesA, [](T t) { return chainOver(t.g, (1 - t.a) * (1 + t.a)); }}}}},
    {Cbrt, 1, {{{usesY, [](T t) { return chainOver(t.g, square(t.y) * 3); }}}}},
    {Erf, 1, {{{usesA, [](T t) { return chain(t.g, exp(-square(t.a)) * (2 * std::numbers::inv_sqrtpi)); }}}}},
    {Sigmoid, 1, {{{usesY, [](T t) { return chain(t.g, (1 - t.y) * t.y); }}}}},
    {Silu, 1, {{{usesA, [](T t) { return chain(t.g, siluSlope(t.a)); }}}}},
    {Gelu, 1, {{{usesA, [](T t) { return chain(t.g, geluSlope(t.a)); }}}}},
    {Softplus, 1, {{{usesA, [](T t) { return chain(t.g, sigmoid(t.a)); }}}}},
    {Softsign, 1, {{{usesA, [](T t) { return chainOver(t.g, square(abs(t.a) + 1)); }}}}},
    {HardSwish, 1, {{{usesA, [](T t) { return chain(t.g, hardSwishSlope(t.a)); }}}}},
    {Floor, 1},
    {Ceil, 1},
    {Round, 1},
    {Trunc, 1},
    {IsNan, 1},
    {IsInf, 1},
    {IsFinite, 1},
    {Negative, 1, {{{usesNothing, [](T t) { return -t.g; }}}}},
    {Abs, 1, {{{usesA, [](T t) { return chain(t.g, sign(t.a)); }}}}},
    {Sign, 1},
    {Square, 1, {{{usesA, [](T t) { return chain(t.g, t.a) * 2; }}}}},
    {Relu, 1, {{{usesY, [](T t) { return ifPositive(t.y, t.g, 0); }}}}},
    {Divide, 2, ofQuotient},
    {Arctan2, 2, {{{usesA | usesB, [](T t) { return chain(t.g, overSquaredRadius(t.b, t.a)); }},
                  {usesA | usesB, [](T t) { return -chain(t.g, overSquaredRadius(t.a, t.b)); }}}}},
    {Hypot, 2, {{{usesA | usesY, [](T t) { return chain(t.g, cosineOf(t.a, t.y)); }},
                {usesB | usesY, [](T t) { return chain(t.g, cosineOf(t.b, t.y)); }}}}},
    {CopySign, 2, {{{usesA | usesY, [](T t) { return chain(t.g, sign(t.a) * sign(t.y)); }}}}},
    {NextAfter, 2, {{{usesNothing, [](T t) { return t.g; }}}}},
    // The gradient goes by the input: with a negative slope, the sign of the result says nothing.
    {LeakyRelu, 2, {{{usesA | usesB, [](T t) { return ifPositive(t.a, t.g, chain(t.g, t.b)); }},
                    {usesA, [](T t) { return ifPositive(t.a, 0, chain(t.g, t.a)); }}}}},
    {Elu, 2, {{{usesA | usesB, [](T t) { return ifPositive(t.a, t.g, chain(t.g, chain(t.b, exp(t.a)))); }},
              {usesA, [](T t) { return ifPositive(t.a, 0, chain(t.g, expm1(t.a))); }}}}},
    {ChainProduct, 2, ofProduct},
    {ChainQuotient, 2, ofQuotient},
    {Add, 2, {{{usesNothing, [](T t) { return t.g; }},
              {usesNothing, [](T t) { return t.g; }}}}},
    {Subtract, 2, {{{usesNothing, [](T t) { return t.g; }},
                   {usesNothing, [](T t) { return -t.g; }}}}},
    {Multiply, 2, ofProduct},
    {FloorDivide, 2},
    {Remainder, 2, {{{usesNothing, [](T t) { return t.g; }},
                    {usesA | usesB, [](T t) { return -chain(t.g, floorDivide(t.a, t.b)); }}}}},
    {TruncDivide, 2},
    {TruncRemainder, 2, {{{usesNothing, [](T t) { return t.g; }},
                         {usesA | usesB, [](T t) { return -chain(t.g, trunc(t.a / t.b)); }}}}},
    {Power, 2, {{{usesA | usesB, [](T t) { return chain(t.g, chain(t.b, power(t.a, t.b - 1))); }},
                {usesA | usesB | usesY, [](T t) { return chain(t.g, powerByExponent(t)); }}}}},
    {LeftShift, 2},
    {RightShift, 2},
    {Maximum, 2, {{{usesA | usesB, [](T t) { return shareOfLarger(t.g, t.a, t.b); }},
                  {usesA | usesB, [](T t) { return shareOfLarger(t.g, t.b, t.a); }}}}},
    {Minimum, 2, {{{usesA | usesB, [](T t) { return shareOfLarger(t.g, t.b, t.a); }},
                  {usesA | usesB, [](T t) { return shareOfLarger(t.g, t.a, t.b); }}}}},
    {Equal, 2},
    {NotEqual, 2},
    {Less, 2},
    {LessEqual, 2},
    {BitwiseNot, 1},
    {BitwiseAnd, 2},
    {BitwiseOr, 2},
    {BitwiseXor, 2},
    {Where, 3, {{{}, {usesA, [](T t) { return where(t.a, t.g, 0); }},
                {usesA, [](T t) { return where(t.a, 0, t.g); }}}}},
    {Clip, 3, {{{usesA | usesB | usesC, [](T t) { return where((t.a < t.b) | (t.a > t.c), 0, t.g); }},
               {usesA | usesB | usesC, [](T t) { return where((t.a < t.b) & (t.b <= t.c), t.g, 0); }},
               {usesA | usesB | usesC, [](T t) { return where(maximum(t.a, t.b) > t.c, t.g, 0); }}}}},
    {IfPositive, 3, {{{}, {usesA, [](T t) { return ifPositive(t.a, t.g, 0); }},
                     {usesA, [](T t) { return ifPositive(t.a, 0, t.g); }}}}},
    {MultiplyAdd, 3, {{{usesB, [](T t) { return chain(t.g, t.b); }},
                      {usesA, [](T t) { return chain(t.g, t.a); }},
                      {usesNothing, [](T t) { return t.g; }}}}},
    {HardSigmoid, 3, {{{usesB | usesY, [](T t) { return chain(withinUnit(t), t.b); }},
                      {usesA | usesY, [](T t) { return chain(withinUnit(t), t.a); }},
                      {usesY, [](T t) { return withinUnit(t); }}}}},
    {ScaledTanh, 3},
    {Threshold, 3, {{{usesA | usesB, [](T t) { return where(t.a > t.b, t.g, 0); }}, {},
                    {usesA | usesB, [](T t) { return where(t.a > t.b, 0, t.g); }}}}},
    {MakeComplex, 2, {{{usesNothing, [](T t) { return real(t.g); }},
                      {usesNothing, [](T t) { return imag(t.g); }}}}},
    {Real, 1, {{{usesNothing, [](T t) { return t.g; }}}}},
    {Imaginary, 1, {{{usesNothing, [](T t) { return makeComplex(0, t.g); }}}}},
    {Conjugate, 1, {{{usesNothing, [](T t) { return conj(t.g); }}}}},
});
// clang-format on

static_assert(std::ranges::is_sorted(functions, {}, &MapFunction::op) &&
                  functions.size() == static_cast<std::size_t>(functions.back().op) + 1,
              "there is a row for each MapOp, in their order");

}  // namespace

const MapFunction& functionOf(MapOp op) noexcept {
    return functions[static_cast<std::size_t>(op)];
}

}  // namespace nd::detail
