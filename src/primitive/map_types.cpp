#include "primitive/map_types.hpp"

#include "array/copy.hpp"
#include "core/fail.hpp"

namespace nd::detail {
namespace {

/// Arrays promote each other. A scalar counts only if it is of a higher kind than all of them.
DType promote(Operands operands, bool needsFractions) noexcept {
    DType arrays = DType::Bool;
    DType scalars = DType::Bool;
    bool anyArray = false;
    for (const Operand* const operand : operands) {
        if (const NDArray* const x = ArrayAccess::array(*operand)) {
            arrays = promoteTypes(arrays, x->dtype());
            anyArray = true;
        } else {
            scalars = promoteTypes(scalars, ArrayAccess::value(*operand).dtype());
        }
    }
    if (!anyArray) {
        return scalars;
    }
    if (kindOf(scalars) <= kindOf(arrays)) {
        return arrays;
    }
    if (isComplex(scalars)) {
        return complexType(arrays);
    }
    return isFloating(scalars) || needsFractions ? floatingType(arrays) : DType::Int64;
}

/// Widens a promoted dtype in which an operand would be rounded or would not fit.
DType comparable(DType promoted, Operands operands) noexcept {
    for (const Operand* const operand : operands) {
        const NDArray* const x = ArrayAccess::array(*operand);
        if (x != nullptr && isInexact(promoted) && !isInexact(x->dtype())) {
            return promoteTypes(promoted, DType::Float64);
        }
        if (x == nullptr && !holds(promoted, ArrayAccess::value(*operand))) {
            return promoteTypes(promoteTypes(promoted, DType::Int64),
                                ArrayAccess::value(*operand).dtype());
        }
    }
    return promoted;
}

}  // namespace

MapTypes mapTypes(const MapRule& rule, Operands operands) {
    DType common = promote(rule.typing == Typing::Select ? operands.subspan(1) : operands,
                           rule.typing == Typing::Floating);
    if (isComplex(common) && rule.typing != Typing::Logical) [[unlikely]] {
        if (!takesComplex(rule.kernel)) {
            refuseComplex(rule.op, common);
        }
        if (rule.kernel == MapOp::Abs || rule.kernel == MapOp::Real ||
            rule.kernel == MapOp::Imaginary) {
            return {common, common, realType(common)};
        }
    }
    switch (rule.typing) {
        case Typing::Joining:
            return {realType(complexType(common)), realType(complexType(common)),
                    complexType(common)};
        case Typing::Integers:
            if (!isInteger(common)) {
                fail("{}: the operands must be integers, but they are {}", rule.op, common);
            }
            break;
        case Typing::Logical:
            return {DType::Bool, DType::Bool, DType::Bool};
        case Typing::Comparison:
            common = comparable(common, operands);
            return {common, computeType(common), DType::Bool};
        case Typing::Classify:
            return {common, computeType(floatingType(common)), DType::Bool};
        case Typing::Floating:
            common = floatingType(common);
            break;
        case Typing::Bits:
            if (isFloating(common)) {
                fail("{}: the operands must be integers or bool, but they are {}", rule.op, common);
            }
            break;
        case Typing::Numeric:
            if (common == DType::Bool) {
                fail("{}: the operands are bool. Convert them with astype, or use a logical op",
                     rule.op);
            }
            break;
        case Typing::Promote:
            // As numbers, so that true + true is 2, which becomes true again.
            return {computeType(common), common == DType::Bool ? DType::Int8 : computeType(common),
                    common};
        default:
            break;
    }
    return {computeType(common), computeType(common), common};
}

}  // namespace nd::detail
