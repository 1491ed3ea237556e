#pragma once

#include <optional>

#include <nd/operand.hpp>

// Elementwise ops, with NumPy's rules for broadcasting, NaN and infinity. docs/dtypes.md gives the
// dtype of each result and the error of each maths function.

namespace nd {

/// The dtype in which two operands are combined, as by `add`. One must be an array.
ND_API DType resultType(const Operand& a, const Operand& b);

// Arithmetic, in which integers wrap on overflow --------------------------------------------------

ND_API NDArray add(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray subtract(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray multiply(const Operand& a, const Operand& b, Out out = {});

/// True division: int32 and int64 give float64, and other integers float32.
ND_API NDArray divide(const Operand& a, const Operand& b, Out out = {});

/// Rounds toward minus infinity. An integer divided by 0 gives 0.
ND_API NDArray floorDivide(const Operand& a, const Operand& b, Out out = {});

/// Has the sign of `b`. That of an integer by 0 is 0.
ND_API NDArray remainder(const Operand& a, const Operand& b, Out out = {});

/// As `remainder`, but has the sign of `a`.
ND_API NDArray fmod(const Operand& a, const Operand& b, Out out = {});

/// An integer to a negative power is truncated toward 0.
ND_API NDArray power(const Operand& a, const Operand& b, Out out = {});

/// NaN if either is NaN.
ND_API NDArray maximum(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray minimum(const Operand& a, const Operand& b, Out out = {});

ND_API NDArray positive(const NDArray& x, Out out = {});
ND_API NDArray negative(const ArrayOperand& x, Out out = {});
ND_API NDArray abs(const ArrayOperand& x, Out out = {});
ND_API NDArray sign(const ArrayOperand& x, Out out = {});
ND_API NDArray square(const ArrayOperand& x, Out out = {});

/// `minimum(maximum(x, low), high)`
ND_API NDArray clip(const ArrayOperand& x, const Operand& low, const Operand& high, Out out = {});

// Rounding. Integers stay as they are; `round` sends ties to the even neighbour -------------------

ND_API NDArray floor(const ArrayOperand& x, Out out = {});
ND_API NDArray ceil(const ArrayOperand& x, Out out = {});
ND_API NDArray round(const ArrayOperand& x, Out out = {});
ND_API NDArray trunc(const ArrayOperand& x, Out out = {});

// Maths functions. Integers give floats, as in `divide` -------------------------------------------

ND_API NDArray reciprocal(const ArrayOperand& x, Out out = {});
ND_API NDArray sqrt(const ArrayOperand& x, Out out = {});
ND_API NDArray exp(const ArrayOperand& x, Out out = {});
ND_API NDArray expm1(const ArrayOperand& x, Out out = {});
ND_API NDArray log(const ArrayOperand& x, Out out = {});
ND_API NDArray log1p(const ArrayOperand& x, Out out = {});
ND_API NDArray log2(const ArrayOperand& x, Out out = {});
ND_API NDArray log10(const ArrayOperand& x, Out out = {});
ND_API NDArray sin(const ArrayOperand& x, Out out = {});
ND_API NDArray cos(const ArrayOperand& x, Out out = {});
ND_API NDArray tan(const ArrayOperand& x, Out out = {});
ND_API NDArray arcsin(const ArrayOperand& x, Out out = {});
ND_API NDArray arccos(const ArrayOperand& x, Out out = {});
ND_API NDArray arctan(const ArrayOperand& x, Out out = {});
ND_API NDArray sinh(const ArrayOperand& x, Out out = {});
ND_API NDArray cosh(const ArrayOperand& x, Out out = {});
ND_API NDArray tanh(const ArrayOperand& x, Out out = {});
ND_API NDArray arcsinh(const ArrayOperand& x, Out out = {});
ND_API NDArray arccosh(const ArrayOperand& x, Out out = {});
ND_API NDArray arctanh(const ArrayOperand& x, Out out = {});
ND_API NDArray cbrt(const ArrayOperand& x, Out out = {});
ND_API NDArray exp2(const ArrayOperand& x, Out out = {});
ND_API NDArray erf(const ArrayOperand& x, Out out = {});
ND_API NDArray arctan2(const Operand& y, const Operand& x, Out out = {});
ND_API NDArray hypot(const Operand& a, const Operand& b, Out out = {});

/// `log(exp(a) + exp(b))`, without overflow.
ND_API NDArray logaddexp(const Operand& a, const Operand& b, Out out = {});

/// The size of `a` with the sign of `b`.
ND_API NDArray copysign(const Operand& a, const Operand& b, Out out = {});

/// The neighbour of `a` toward `b`. It refuses the 16-bit floats.
ND_API NDArray nextafter(const Operand& a, const Operand& b, Out out = {});

/// Replaces NaN, and the infinities, by default with the dtype's extremes.
ND_API NDArray nanToNum(const NDArray& x, double nan = 0, std::optional<double> posInf = {},
                        std::optional<double> negInf = {});

// Activations -------------------------------------------------------------------------------------

ND_API NDArray relu(const ArrayOperand& x, Out out = {});
ND_API NDArray sigmoid(const ArrayOperand& x, Out out = {});

/// `x * sigmoid(x)`
ND_API NDArray silu(const ArrayOperand& x, Out out = {});

/// The exact form, with `erf`.
ND_API NDArray gelu(const ArrayOperand& x, Out out = {});

/// `log(1 + exp(x))`, without overflow.
ND_API NDArray softplus(const ArrayOperand& x, Out out = {});

/// `x` where it is positive, else `x * slope`. The slope may be an array, and of any sign.
ND_API NDArray leakyRelu(const ArrayOperand& x, const Operand& slope = 0.01, Out out = {});

/// `x` where it is positive, else `alpha * (exp(x) - 1)`.
ND_API NDArray elu(const ArrayOperand& x, const Operand& alpha = 1, Out out = {});

// Comparison and logic, which give bool -----------------------------------------------------------

ND_API NDArray equal(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray notEqual(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray less(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray lessEqual(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray greater(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray greaterEqual(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray isNan(const ArrayOperand& x, Out out = {});
ND_API NDArray isInf(const ArrayOperand& x, Out out = {});
ND_API NDArray isFinite(const ArrayOperand& x, Out out = {});
ND_API NDArray signbit(const ArrayOperand& x, Out out = {});

/// `|a - b| <= atol + rtol * |b|`. NaN is close to nothing, and an infinity only to itself.
ND_API NDArray isClose(const NDArray& a, const NDArray& b, double rtol = 1e-5, double atol = 1e-8);

/// Whatever is not 0 counts as true.
ND_API NDArray logicalAnd(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray logicalOr(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray logicalXor(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray logicalNot(const ArrayOperand& x, Out out = {});

/// `a` where the condition holds, else `b`.
ND_API NDArray where(const ArrayOperand& condition, const Operand& a, const Operand& b,
                     Out out = {});

// Bits of integers and bool -----------------------------------------------------------------------

ND_API NDArray bitwiseAnd(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray bitwiseOr(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray bitwiseXor(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray bitwiseNot(const ArrayOperand& x, Out out = {});

/// For integers. A count that is negative, or not below the width, shifts all bits out.
ND_API NDArray leftShift(const Operand& a, const Operand& b, Out out = {});
ND_API NDArray rightShift(const Operand& a, const Operand& b, Out out = {});

// Operators, as in NumPy. The compound ones write into `a`, as `Out{a}` does ----------------------

// clang-format off
inline NDArray operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline NDArray operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline NDArray operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline NDArray operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline NDArray operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline NDArray operator&(const Operand& a, const Operand& b) { return bitwiseAnd(a, b); }
inline NDArray operator|(const Operand& a, const Operand& b) { return bitwiseOr(a, b); }
inline NDArray operator^(const Operand& a, const Operand& b) { return bitwiseXor(a, b); }
inline NDArray operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline NDArray operator!=(const Operand& a, const Operand& b) { return notEqual(a, b); }
inline NDArray operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline NDArray operator<=(const Operand& a, const Operand& b) { return lessEqual(a, b); }
inline NDArray operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline NDArray operator>=(const Operand& a, const Operand& b) { return greaterEqual(a, b); }
inline NDArray operator-(const ArrayOperand& x) { return negative(x); }
inline NDArray operator~(const ArrayOperand& x) { return bitwiseNot(x); }
inline void operator+=(const NDArray& a, const Operand& b) { add(a, b, Out{a}); }
inline void operator-=(const NDArray& a, const Operand& b) { subtract(a, b, Out{a}); }
inline void operator*=(const NDArray& a, const Operand& b) { multiply(a, b, Out{a}); }
inline void operator/=(const NDArray& a, const Operand& b) { divide(a, b, Out{a}); }
inline void operator%=(const NDArray& a, const Operand& b) { remainder(a, b, Out{a}); }
inline void operator&=(const NDArray& a, const Operand& b) { bitwiseAnd(a, b, Out{a}); }
inline void operator|=(const NDArray& a, const Operand& b) { bitwiseOr(a, b, Out{a}); }
inline void operator^=(const NDArray& a, const Operand& b) { bitwiseXor(a, b, Out{a}); }
// clang-format on

}  // namespace nd
