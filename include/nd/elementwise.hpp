#pragma once

#include <nd/operand.hpp>

// Elementwise ops, with NumPy's rules for broadcasting, NaN and infinity. docs/dtypes.md gives the
// dtype of each result and the error of each maths function.

namespace nd {

// Arithmetic. Integers wrap on overflow
// ------------------------------------------------------------

ND_API NDArray add(Operand a, Operand b, Out out = {});
ND_API NDArray subtract(Operand a, Operand b, Out out = {});
ND_API NDArray multiply(Operand a, Operand b, Out out = {});

/// True division: integers give float32.
ND_API NDArray divide(Operand a, Operand b, Out out = {});

/// Rounds toward minus infinity. An integer divided by 0 gives 0.
ND_API NDArray floorDivide(Operand a, Operand b, Out out = {});

/// Has the sign of `b`. That of an integer by 0 is 0.
ND_API NDArray remainder(Operand a, Operand b, Out out = {});

/// An integer to a negative power is truncated toward 0.
ND_API NDArray power(Operand a, Operand b, Out out = {});

/// NaN if either is NaN.
ND_API NDArray maximum(Operand a, Operand b, Out out = {});
ND_API NDArray minimum(Operand a, Operand b, Out out = {});

ND_API NDArray negative(ArrayOperand x, Out out = {});
ND_API NDArray abs(ArrayOperand x, Out out = {});
ND_API NDArray sign(ArrayOperand x, Out out = {});
ND_API NDArray square(ArrayOperand x, Out out = {});

/// `minimum(maximum(x, low), high)`
ND_API NDArray clip(ArrayOperand x, Operand low, Operand high, Out out = {});

// Rounding. Integers stay as they are; `round` sends ties to the even neighbour -------------------

ND_API NDArray floor(ArrayOperand x, Out out = {});
ND_API NDArray ceil(ArrayOperand x, Out out = {});
ND_API NDArray round(ArrayOperand x, Out out = {});
ND_API NDArray trunc(ArrayOperand x, Out out = {});

// Maths functions. Integers give float32 ----------------------------------------------------------

ND_API NDArray reciprocal(ArrayOperand x, Out out = {});
ND_API NDArray sqrt(ArrayOperand x, Out out = {});
ND_API NDArray exp(ArrayOperand x, Out out = {});
ND_API NDArray expm1(ArrayOperand x, Out out = {});
ND_API NDArray log(ArrayOperand x, Out out = {});
ND_API NDArray log1p(ArrayOperand x, Out out = {});
ND_API NDArray log2(ArrayOperand x, Out out = {});
ND_API NDArray log10(ArrayOperand x, Out out = {});
ND_API NDArray sin(ArrayOperand x, Out out = {});
ND_API NDArray cos(ArrayOperand x, Out out = {});
ND_API NDArray tan(ArrayOperand x, Out out = {});
ND_API NDArray arcsin(ArrayOperand x, Out out = {});
ND_API NDArray arccos(ArrayOperand x, Out out = {});
ND_API NDArray arctan(ArrayOperand x, Out out = {});
ND_API NDArray sinh(ArrayOperand x, Out out = {});
ND_API NDArray cosh(ArrayOperand x, Out out = {});
ND_API NDArray tanh(ArrayOperand x, Out out = {});
ND_API NDArray erf(ArrayOperand x, Out out = {});
ND_API NDArray arctan2(Operand y, Operand x, Out out = {});

// Activations -------------------------------------------------------------------------------------

ND_API NDArray relu(ArrayOperand x, Out out = {});
ND_API NDArray sigmoid(ArrayOperand x, Out out = {});

/// `x * sigmoid(x)`
ND_API NDArray silu(ArrayOperand x, Out out = {});

/// The exact form, with `erf`.
ND_API NDArray gelu(ArrayOperand x, Out out = {});

/// `log(1 + exp(x))`, without overflow.
ND_API NDArray softplus(ArrayOperand x, Out out = {});

/// `x` where it is positive, else `x * slope`. The slope may be an array, and of any sign.
ND_API NDArray leakyRelu(ArrayOperand x, Operand slope = 0.01, Out out = {});

/// `x` where it is positive, else `alpha * (exp(x) - 1)`.
ND_API NDArray elu(ArrayOperand x, Operand alpha = 1, Out out = {});

// Comparison and logic, which give bool -----------------------------------------------------------

ND_API NDArray equal(Operand a, Operand b, Out out = {});
ND_API NDArray notEqual(Operand a, Operand b, Out out = {});
ND_API NDArray less(Operand a, Operand b, Out out = {});
ND_API NDArray lessEqual(Operand a, Operand b, Out out = {});
ND_API NDArray greater(Operand a, Operand b, Out out = {});
ND_API NDArray greaterEqual(Operand a, Operand b, Out out = {});
ND_API NDArray isNan(ArrayOperand x, Out out = {});
ND_API NDArray isInf(ArrayOperand x, Out out = {});
ND_API NDArray isFinite(ArrayOperand x, Out out = {});

/// Whatever is not 0 counts as true.
ND_API NDArray logicalAnd(Operand a, Operand b, Out out = {});
ND_API NDArray logicalOr(Operand a, Operand b, Out out = {});
ND_API NDArray logicalXor(Operand a, Operand b, Out out = {});
ND_API NDArray logicalNot(ArrayOperand x, Out out = {});

/// `a` where the condition holds, else `b`.
ND_API NDArray where(ArrayOperand condition, Operand a, Operand b, Out out = {});

// Bits of integers and bool -----------------------------------------------------------------------

ND_API NDArray bitwiseAnd(Operand a, Operand b, Out out = {});
ND_API NDArray bitwiseOr(Operand a, Operand b, Out out = {});
ND_API NDArray bitwiseXor(Operand a, Operand b, Out out = {});
ND_API NDArray bitwiseNot(ArrayOperand x, Out out = {});

// Operators, as in NumPy. The compound ones write into `a`, as `Out{a}` does ----------------------

// clang-format off
inline NDArray operator+(Operand a, Operand b) { return add(a, b); }
inline NDArray operator-(Operand a, Operand b) { return subtract(a, b); }
inline NDArray operator*(Operand a, Operand b) { return multiply(a, b); }
inline NDArray operator/(Operand a, Operand b) { return divide(a, b); }
inline NDArray operator%(Operand a, Operand b) { return remainder(a, b); }
inline NDArray operator&(Operand a, Operand b) { return bitwiseAnd(a, b); }
inline NDArray operator|(Operand a, Operand b) { return bitwiseOr(a, b); }
inline NDArray operator^(Operand a, Operand b) { return bitwiseXor(a, b); }
inline NDArray operator==(Operand a, Operand b) { return equal(a, b); }
inline NDArray operator!=(Operand a, Operand b) { return notEqual(a, b); }
inline NDArray operator<(Operand a, Operand b) { return less(a, b); }
inline NDArray operator<=(Operand a, Operand b) { return lessEqual(a, b); }
inline NDArray operator>(Operand a, Operand b) { return greater(a, b); }
inline NDArray operator>=(Operand a, Operand b) { return greaterEqual(a, b); }
inline NDArray operator-(ArrayOperand x) { return negative(x); }
inline NDArray operator~(ArrayOperand x) { return bitwiseNot(x); }
inline void operator+=(const NDArray& a, Operand b) { add(a, b, Out{a}); }
inline void operator-=(const NDArray& a, Operand b) { subtract(a, b, Out{a}); }
inline void operator*=(const NDArray& a, Operand b) { multiply(a, b, Out{a}); }
inline void operator/=(const NDArray& a, Operand b) { divide(a, b, Out{a}); }
inline void operator%=(const NDArray& a, Operand b) { remainder(a, b, Out{a}); }
inline void operator&=(const NDArray& a, Operand b) { bitwiseAnd(a, b, Out{a}); }
inline void operator|=(const NDArray& a, Operand b) { bitwiseOr(a, b, Out{a}); }
inline void operator^=(const NDArray& a, Operand b) { bitwiseXor(a, b, Out{a}); }
// clang-format on

}  // namespace nd
