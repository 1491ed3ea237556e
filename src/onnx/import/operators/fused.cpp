// What ONNX Runtime's optimizers put in the place of several nodes, attention aside.

#include "onnx/import/formulas.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::fused_operators {
namespace {

Expression plus(const Expression& x, const Expression& term) {
    return term != nullptr ? x + term : x;
}

Value* biasedGelu(OnnxNode& node) {
    return geluOf(plus(wideInput(node, 0), inputLike(node, 1)), node.is("com.microsoft.FastGelu"))
        .as(node.in(0)->dtype);
}

Value* quickGelu(OnnxNode& node) {
    return swishOf(wideInput(node, 0), node.number("alpha", 1.702f)).as(node.in(0)->dtype);
}

Value* fusedMatMul(OnnxNode& node) {
    if (node.flag("transBatchA") || node.flag("transBatchB")) {
        fail<Unsupported>("transBatchA or transBatchB");
    }
    const auto operand = [&](std::size_t number, const char* attribute) {
        const Expression x = inputLike(node, number).widened();
        return node.flag(attribute) ? x.flipped() : x;
    };
    const Expression product = productOf(operand(0, "transA"), operand(1, "transB"));
    const float alpha = node.number("alpha", 1);
    return (alpha == 1 ? product : product * alpha).as(node.in(0, Kinds::Floats)->dtype);
}

// The bias goes first, so that the product before it can take in both sums.
Value* skipNorm(OnnxNode& node) {
    const bool isCentred = node.is("com.microsoft.SkipLayerNormalization");
    const DType dtype = node.in(0)->dtype;
    const Expression sum =
        plus(wideInput(node, 0), inputLike(node, isCentred ? 4 : 3)) + inputLike(node, 1);
    node.setOutput(3, sum.as(dtype));
    const float epsilon = node.number("epsilon", 1e-12f);
    return isCentred ? sum.through(prim::LayerNorm{-1, epsilon},
                                   {inputLike(node, 2).widened(), inputLike(node, 3).widened()})
                           .as(dtype)
                     : rmsNormOf(sum, -1, epsilon, inputLike(node, 2));
}

Value* embeddingNorm(OnnxNode& node) {
    for (const std::size_t needed : {2U, 3U, 5U, 6U}) {
        if (node.in(needed, Kinds::Floats) == nullptr) {
            fail("input {} is left out", needed);
        }
    }
    const Expression ids = input(node, 0, Kinds::Integers);
    const Expression positions =
        node.in(8) != nullptr ? input(node, 8, Kinds::Integers) : rangeTo(node, ids.length(1));
    Expression sum = input(node, 2).take(ids) + inputLike(node, 3, 2).take(positions);
    if (node.in(1) != nullptr && node.in(4) != nullptr) {
        sum = sum + inputLike(node, 4, 2).take(input(node, 1, Kinds::Integers));
    }
    node.setOutput(1, node.in(7) != nullptr
                          ? equals(input(node, 7, Kinds::Integers), 1).as(DType::Int32).sum({1})
                          : valueOf(node, 0, DType::Int32).expanded({ids.length(0)}));
    node.setOutput(2, sum);
    return sum.through(prim::LayerNorm{-1, node.number("epsilon", 1e-12f)},
                       {node.like(5, 2), node.like(6, 2)});
}

constexpr auto operators = std::to_array<Operator>({
    {"com.microsoft.Gelu", biasedGelu},
    {"com.microsoft.BiasGelu", biasedGelu, {2, 2}},
    {"com.microsoft.FastGelu", biasedGelu, {1, 2}},
    {"com.microsoft.QuickGelu", quickGelu, {}, "alpha"},
    {"com.microsoft.FusedMatMul",
     fusedMatMul,
     {2, 2},
     "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.SkipLayerNormalization", skipNorm, {3, 5}, "epsilon", {1, 4}},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skipNorm, {3, 4}, "epsilon", {1, 4}},
    {"com.microsoft.EmbedLayerNormalization",
     embeddingNorm,
     {1, 9},
     "epsilon mask_index_type",
     {1, 3}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::fused_operators
