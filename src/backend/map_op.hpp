#pragma once

#include <cstdint>

namespace nd::detail {

/// An elementwise kernel. Inputs and result have the compute type, except where noted.
///
/// NaN and infinity behave as in NumPy. Integers wrap on overflow and never trap.
enum class MapOp : std::uint8_t {
    // One floating input.
    Reciprocal,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Arcsin,
    Arccos,
    Arctan,
    Sinh,
    Cosh,
    Tanh,
    Arcsinh,
    Arccosh,
    Arctanh,
    Cbrt,
    Erf,
    Sigmoid,
    Silu,       ///< x * sigmoid(x)
    Gelu,       ///< x * P(N(0, 1) <= x), the exact form
    Softplus,   ///< log(1 + exp(x))
    Softsign,   ///< x / (1 + |x|)
    HardSwish,  ///< x * clip(x / 6 + 1 / 2, 0, 1)
    Floor,
    Ceil,
    Round,  ///< ties go to the even neighbour
    Trunc,
    IsNan,     ///< gives bool
    IsInf,     ///< gives bool
    IsFinite,  ///< gives bool

    // One integer or floating input.
    Negative,
    Abs,
    Sign,
    Square,
    Relu,  ///< keeps NaN

    // Two floating inputs.
    Divide,
    Arctan2,
    Hypot,
    CopySign,
    NextAfter,
    LeakyRelu,  ///< x > 0 ? x : x * slope
    Elu,        ///< x > 0 ? x : alpha * expm1(x)

    // The links of the chain rule, on two floating inputs. A zero wins over infinity and NaN, so
    // that an input on which the result does not depend gets the gradient 0.
    ChainProduct,   ///< a * b, but 0 if either is 0
    ChainQuotient,  ///< a / b, but 0 if a is 0 or b is infinite

    // Two integer or floating inputs.
    Add,
    Subtract,
    Multiply,
    FloorDivide,     ///< an integer divided by 0 gives 0
    Remainder,       ///< has the sign of the divisor; of an integer by 0 it is 0
    TruncDivide,     ///< for integers only: as `FloorDivide`, but rounds toward 0
    TruncRemainder,  ///< as `Remainder`, but has the sign of the dividend
    Power,           ///< an integer to a negative power is the exact value, truncated; 0 for base 0

    // Two integer inputs. A count that is negative or too large shifts all bits out.
    LeftShift,
    RightShift,

    // Two inputs of any compute type.
    Maximum,    ///< NaN if either is
    Minimum,    ///< NaN if either is
    Equal,      ///< gives bool
    NotEqual,   ///< gives bool
    Less,       ///< gives bool
    LessEqual,  ///< gives bool

    // Integer or bool inputs. On bool these are the logical ops.
    BitwiseNot,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,

    // Three inputs.
    Where,       ///< condition ? a : b, for any compute type; the condition is taken as bool
    Clip,        ///< minimum(maximum(x, low), high), for any compute type
    IfPositive,  ///< x > 0 ? a : b, floating; what the rectifiers' gradients are made of

    // Three floating inputs.
    MultiplyAdd,  ///< x * a + b, rounded once or twice
    HardSigmoid,  ///< clip(x * a + b, 0, 1)
    ScaledTanh,   ///< a * tanh(b * x)
    Threshold,    ///< x > a ? x : b

    // For the host alone, as are the ops above on complex numbers, where Abs gives a float.
    MakeComplex,  ///< of two floating inputs
    Real,         ///< of a complex input, as the next two
    Imaginary,
    Conjugate,
};

/// Whether the op has a kernel for complex inputs. src/cpu defines it.
bool takesComplex(MapOp op);

}  // namespace nd::detail
