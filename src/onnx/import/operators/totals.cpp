// Running totals other than sums.

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::total_operators {
namespace {

/// Running totals along the first axis. Those of pairs of elements give every other one.
NDArray runningTotals(const NDArray& x, NDArray (*combine)(const NDArray&, const NDArray&)) {
    const std::int64_t length = x.shape()[0];
    if (length < 2) {
        return x;
    }
    const NDArray odd =
        runningTotals(combine(x[Slice{0, length - 1, 2}], x[Slice{1, length, 2}]), combine);
    const NDArray even = concatenate(
        {x[Slice{0, 1}], combine(odd[Slice{0, (length - 1) / 2}], x[Slice{2, length, 2}])});
    const NDArray pairs = stack({even[Slice{0, length / 2}], odd}, 1);
    return concatenate(
        {reshape(pairs, x[Slice{0, length / 2 * 2}].shape()), even[Slice{length / 2, length}]});
}

Value* cumulativeProduct(OnnxNode& node) {
    const auto compute = [isExclusive = node.flag("exclusive"),
                          isReverse = node.flag("reverse")](const RoutineCall& call) {
        const auto axis = call.inputs[1].item<std::int64_t>();
        NDArray x = moveAxis(call.inputs[0], axis, 0);
        x = isReverse ? flip(x, 0) : x;
        x = isExclusive ? concatenate({onesLike(x[Slice{0, 1}]), x[Slice{0, -1}]}) : x;
        x = runningTotals(x, [](const NDArray& a, const NDArray& b) { return a * b; });
        return moveAxis(isReverse ? flip(x, 0) : x, 0, axis);
    };
    const Expression x = input(node, 0, Kinds::Numbers);
    return node.cast(
        node.addRoutine(compute, {x.widened(), node.in(1, Kinds::Integers)}, x.widened().dtype()),
        x.dtype());
}

Value* cumulativeLogSumExp(OnnxNode& node) {
    const auto compute = [axis = node.integer("axis", 0)](const RoutineCall& call) {
        const auto combine = [](const NDArray& a, const NDArray& b) {
            return logsumexp(stack({a, b}), 0);
        };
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
