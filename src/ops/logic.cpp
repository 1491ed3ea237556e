// Comparisons, logic and bits: one rule for each op.

#include <nd/elementwise.hpp>

#include "ops/map.hpp"

namespace nd {

using namespace detail;

NDArray equal(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"equal", MapOp::Equal, Typing::Comparison};
    return applyMap(rule, {&a, &b}, out);
}

NDArray notEqual(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"notEqual", MapOp::NotEqual, Typing::Comparison};
    return applyMap(rule, {&a, &b}, out);
}

NDArray less(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"less", MapOp::Less, Typing::Comparison};
    return applyMap(rule, {&a, &b}, out);
}

NDArray lessEqual(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"lessEqual", MapOp::LessEqual, Typing::Comparison};
    return applyMap(rule, {&a, &b}, out);
}

NDArray greater(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"greater", MapOp::Less, Typing::Comparison};
    return applyMap(rule, {&b, &a}, out);
}

NDArray greaterEqual(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"greaterEqual", MapOp::LessEqual, Typing::Comparison};
    return applyMap(rule, {&b, &a}, out);
}

NDArray isNan(const ArrayOperand& x, Out out) {
    static constexpr MapRule rule{"isNan", MapOp::IsNan, Typing::Classify};
    return applyMap(rule, {&x}, out);
}

NDArray isInf(const ArrayOperand& x, Out out) {
    static constexpr MapRule rule{"isInf", MapOp::IsInf, Typing::Classify};
    return applyMap(rule, {&x}, out);
}

NDArray isFinite(const ArrayOperand& x, Out out) {
    static constexpr MapRule rule{"isFinite", MapOp::IsFinite, Typing::Classify};
    return applyMap(rule, {&x}, out);
}

NDArray logicalAnd(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"logicalAnd", MapOp::BitwiseAnd, Typing::Logical};
    return applyMap(rule, {&a, &b}, out);
}

NDArray logicalOr(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"logicalOr", MapOp::BitwiseOr, Typing::Logical};
    return applyMap(rule, {&a, &b}, out);
}

NDArray logicalXor(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"logicalXor", MapOp::BitwiseXor, Typing::Logical};
    return applyMap(rule, {&a, &b}, out);
}

NDArray logicalNot(const ArrayOperand& x, Out out) {
    static constexpr MapRule rule{"logicalNot", MapOp::BitwiseNot, Typing::Logical};
    return applyMap(rule, {&x}, out);
}

NDArray where(const ArrayOperand& condition, const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"where",
                                  MapOp::Where,
                                  Typing::Select,
                                  {{{},
                                    {usesA, [](const Terms& t) { return where(t.a, t.g, 0); }},
                                    {usesA, [](const Terms& t) { return where(t.a, 0, t.g); }}}}};
    return applyMap(rule, {&condition, &a, &b}, out);
}

NDArray bitwiseAnd(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"bitwiseAnd", MapOp::BitwiseAnd, Typing::Bits};
    return applyMap(rule, {&a, &b}, out);
}

NDArray bitwiseOr(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"bitwiseOr", MapOp::BitwiseOr, Typing::Bits};
    return applyMap(rule, {&a, &b}, out);
}

NDArray bitwiseXor(const Operand& a, const Operand& b, Out out) {
    static constexpr MapRule rule{"bitwiseXor", MapOp::BitwiseXor, Typing::Bits};
    return applyMap(rule, {&a, &b}, out);
}

NDArray bitwiseNot(const ArrayOperand& x, Out out) {
    static constexpr MapRule rule{"bitwiseNot", MapOp::BitwiseNot, Typing::Bits};
    return applyMap(rule, {&x}, out);
}

}  // namespace nd
