// Running totals other than sums.

#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"
#include "ops/running_totals.hpp"

namespace nd::detail::total_operators {
namespace {

Value* cumulativeProduct(OnnxNode& node) {
    const auto compute = [isExclusive = node.flag("exclusive"),
                          isReverse = node.flag("reverse")](const RoutineCall& call) {
        const auto axis = call.inputs[1].item<std::int64_t>();
        NDArray x = moveAxis(call.inputs[0], axis, 0);
        x = isReverse ? flip(x, 0) : x;
        x = isExclusive ? cumprod(x, 0, Initial::Included)[Slice{0, -1}] : cumprod(x, 0);
        x = astype(x, call.inputs[0].dtype());
        return moveAxis(isReverse ? flip(x, 0) : x, 0, axis);
    };
    const Expression x = input(node, 0, Kinds::Numbers);
    return node.cast(
        node.addRoutine(compute, {x.widened(), node.in(1, Kinds::Integers)}, x.widened().dtype()),
        x.dtype());
}

Value* cumulativeLogSumExp(OnnxNode& node) {
    const auto compute = [axis = node.integer("axis", 0)](const RoutineCall& call) {
        const auto combine = [](const NDArray& a, const NDArray& b) { return logaddexp(a, b); };
        return moveAxis(runningTotals(moveAxis(call.inputs[0], axis, 0), combine), 0, axis);
    };
    const Expression x = wideInput(node, 0);
    return node.cast(node.addRoutine(compute, {x}, x.dtype()), node.in(0)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"CumProd", cumulativeProduct, {2, 2}, "exclusive reverse"},
    {"LogCumSumExp", cumulativeLogSumExp, {}, "axis"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::total_operators
