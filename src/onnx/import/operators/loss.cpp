#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::loss_operators {
namespace {

Value* loss(OnnxNode& node) {
    const DType dtype = node.in(0)->dtype;
    Expression logarithms = wideInput(node, 0);
    if (node.is("SoftmaxCrossEntropyLoss")) {
        logarithms = logarithms.through(prim::Softmax{SoftmaxKind::Log, 1});
        node.setOutput(1, logarithms.as(dtype));
    }
    const Expression given = input(node, 1, Kinds::Integers).as(DType::Int64);
    const Expression isIgnored = equals(given, node.integer("ignore_index", INT64_MIN));
    const Expression classes = isIgnored.select(0, given);
    const Expression weights =
        isIgnored.select(0, node.in(2) != nullptr ? inputLike(node, 2).widened().take(classes)
                                                  : valueOf(node, 1, logarithms.dtype()));
    const Expression picked = logarithms.through(prim::Gather{1, prim::IndexRule::FromStart, false},
                                                 {classes.unsqueezed({1})});
    const Expression losses =
        isIgnored.select(0, picked.squeezed({1}).map(MapOp::Negative) * weights);
    const auto total = [](const Expression& x) { return x.reduced(ReduceOp::Sum, std::nullopt); };
    const std::size_t reduction = node.choice("reduction", {"mean", "sum", "none"});
    return (reduction == 0   ? total(losses) / total(weights)
            : reduction == 1 ? total(losses)
                             : losses)
        .as(dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", loss, {2, 3}, "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", loss, {2, 3}, "ignore_index reduction", {1, 2}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::loss_operators
