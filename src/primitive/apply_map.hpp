#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include <nd/operand.hpp>

#include "array/access.hpp"
#include "backend/map_op.hpp"

// `apply` for `prim::Map`, which all elementwise ops go through. It also promotes dtypes, takes
// numbers, writes to given arrays and reuses expiring ones, and is quick for small arrays.

#include "primitive/functions.hpp"

namespace nd::detail {

/// How the dtypes of the operands give those of the kernel and of the result.
enum class Typing : std::uint8_t {
    Promote,     ///< the promoted dtype
    Numeric,     ///< the same, but bool is refused
    Rounding,    ///< the same, but anything other than a float is copied
    Bits,        ///< the same, but floats are refused
    Select,      ///< the same, leaving out the first operand, which is a condition
    Floating,    ///< the promoted dtype, or `floatingType` of it
    Classify,    ///< as `Floating`, with a bool result
    Comparison,  ///< a dtype in which both are exact, with a bool result
    Logical,     ///< all bool
    Integers,    ///< the promoted dtype, which must be one of integers
    Joining,     ///< as `Floating`, with a complex result
};

/// Whether floating operands of one dtype give a result of that dtype, and all count as numbers.
constexpr bool keepsFloats(Typing typing) noexcept {
    return typing == Typing::Promote || typing == Typing::Numeric || typing == Typing::Rounding ||
           typing == Typing::Floating;
}

struct MapRule {
    const char* op;
    MapOp kernel;
    Typing typing;
};

NDArray applyMap(const MapRule& rule, std::initializer_list<const Operand*> list, Out out);

/// `x > 0 ? a : b`, as floats.
NDArray ifPositive(const NDArray& x, const Operand& a, const Operand& b, Out out = {});

/// A gradient times a slope, and over the reciprocal of one. As `MapOp::ChainProduct` says, a zero
/// wins over infinity and NaN.
NDArray chain(const Operand& gradient, const Operand& slope);
NDArray chainOver(const Operand& gradient, const Operand& divisor);

/// `x * factor + shift` in one pass, as floats.
NDArray multiplyAdd(const ArrayOperand& x, const Operand& factor, const Operand& shift);

/// Whether a result may take over the buffer of a compact array whose last use this is.
inline bool canHoldResult(const NDArray& x) noexcept {
    const Buffer& buffer = asBuffer(ArrayAccess::buffer(x));
    // A small view must not keep a large buffer alive. What a backlog holds, its passes see to.
    return buffer.references() == 1 && !buffer.isLeaf() && buffer.isWhereNewOnesGo() &&
           ArrayAccess::offset(x) == 0 && buffer.size() < byteCount(x) + defaultAlignment;
}

/// For a composed op: the result itself, or the output array once that holds it.
NDArray delivered(const char* op, NDArray result, Out out);

/// Throws, naming `op`, unless a result of this shape and dtype can be written to `out`.
void checkOut(const char* op, const NDArray& out, const Shape& shape, DType dtype);

}  // namespace nd::detail
