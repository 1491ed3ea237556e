#include <nd/complex.hpp>
#include <nd/creation.hpp>

#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

/// What a node keeps, for derivatives that use these. A 16-bit result has lost the digits that a
/// slope near saturation needs, so backward computes it again from the operands.
Uses keptFor(Uses uses, std::size_t count, DType result) {
    const bool computesAgain = (uses & usesY) != 0 && computeType(result) != result;
    return computesAgain ? (usesA << count) - 1 : uses;
}

NDArray applyToAll(const MapRule& rule, std::span<const NDArray> arrays) {
    const Operand first{arrays.front()};
    const Operand middle{arrays[arrays.size() / 2]};
    const Operand last{arrays.back()};
    return arrays.size() == 1   ? applyMap(rule, {&first}, {})
           : arrays.size() == 2 ? applyMap(rule, {&first, &last}, {})
                                : applyMap(rule, {&first, &middle, &last}, {});
}

void giveGradients(const MapRule& rule, std::size_t count, Uses uses, const Backward& backward) {
    const DType dtype = backward.gradient().dtype();
    const DType compute = computeType(dtype);
    const Uses kept = keptFor(uses, count, dtype);
    std::array<NDArray, mostOperands + 1> arrays;
    for (std::size_t i = 0, next = 0; i < arrays.size(); ++i) {
        if ((kept & (usesA << i)) != 0) {
            const NDArray& saved = backward.saved(next++);
            const bool isCondition = i == 0 && rule.kernel == MapOp::Where;
            arrays[i] = isCondition || dropsImaginary(saved.dtype(), compute)
                            ? saved
                            : convert(rule.op, saved, compute);
        }
    }
    if ((uses & ~kept) != 0) {
        arrays.back() = applyToAll(rule, std::span{arrays}.first(count));
    }
    // The gradient of a complex number has those of its two parts. So it goes back through the
    // conjugate of an analytic function's slope.
    const bool conjugates = isComplex(dtype) && uses != usesNothing;
    const auto turned = [&](NDArray x) { return conjugates ? conj(x) : std::move(x); };
    const NDArray gradient = turned(convert(rule.op, backward.gradient(), compute));
    const Terms terms{gradient, arrays[0], arrays[1], arrays[2], arrays[3]};
    for (std::size_t i = 0; i < count; ++i) {
        if (backward.needs(i)) {
            const auto derive = functionOf(rule.kernel).derivatives[i].compute;
            backward.give(i, derive != nullptr ? turned(derive(terms)) : zerosLike(terms.g));
        }
    }
}

}  // namespace

NDArray recordMap(const char* op, MapOp kernel, DType ofNumbers, Operands operands,
                  NDArray result) {
    std::array<NDArray, mostOperands> inputs;
    Uses uses = usesNothing;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (const NDArray* const x = ArrayAccess::array(*operands[i])) {
            inputs[i] = *x;
            uses |= x->requiresGrad() ? functionOf(kernel).derivatives[i].uses : usesNothing;
        }
    }
    const Uses kept = keptFor(uses, operands.size(), result.dtype());
    std::array<NDArray, mostOperands + 1> saved;
    std::size_t savedCount = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if ((kept & (usesA << i)) != 0) {
            saved[savedCount++] = inputs[i].defined() ? inputs[i]
                                                      : full({}, ArrayAccess::value(*operands[i]),
                                                             ofNumbers, result.device());
        }
    }
    if ((kept & usesY) != 0) {
        saved[savedCount++] = result;
    }
    return withGradient<Derivatives::All>(
        op, std::move(result), {inputs.data(), operands.size()}, {saved.data(), savedCount},
        [op, kernel, count = operands.size(), uses](const Backward& backward) {
            giveGradients({op, kernel, Typing::Floating}, count, uses, backward);
        });
}

void prim::Map::run(const Context& context) const {
    const Tensor& x = context.in(0);
    Shape shape = x.shape;
    for (std::size_t i = 1; i < context.inputCount(); ++i) {
        shape = context.broadcastShapes(shape, context.in(i).shape);
    }
    Arrangement arrangement = Arrangement::RowMajor;
    for (std::size_t i = 0; i < context.inputCount() && arrangement == Arrangement::RowMajor; ++i) {
        arrangement = arrangementOf(shape.size(), context.in(i));
    }
    const Tensor out = context.make(0, shape, result, arrangement);
    const bool mayRepeat = op == MapOp::Power && x.dtype == compute && result == compute &&
                           context.in(1).size() == 1 && context.isKnown(1) &&
                           !context.runner().isDry;
    if (const double times = mayRepeat ? context.number(1) : 0; times == 2 || times == 3) {
        context.map(MapOp::Square, {x}, out);
        if (times == 3) {
            context.map(MapOp::Multiply, {x, out}, out);
        }
    } else if (context.inputCount() == 1) {
        context.map(op, compute, {x}, out);
    } else if (context.inputCount() == 2) {
        context.map(op, compute, {x, context.in(1)}, out);
    } else {
        context.map(op, compute, {x, context.in(1), context.in(2)}, out);
    }
}

void prim::Map::record(Application& applied) const {
    const Operand first{applied.array(0)};
    const Operand second{applied.array(1)};
    const Operand third{applied.array(2)};
    const std::array all{&first, &second, &third};
    applied.result() = recordMap(applied.op(), op, compute,
                                 Operands{all}.first(applied.inputs().size()), applied.result());
}

void prim::Cast::run(const Context& context) const {
    const Tensor& x = context.in(0);
    if (x.dtype == to) {
        context.share(0, x);
    } else {
        context.copy(x, context.make(0, x.shape, to, arrangementOf(x.rank(), x)));
    }
}

void prim::Cast::record(Application& applied) const {
    applied.differentiate({applied.array(0)}, {}, passThrough);
}

}  // namespace nd::detail
