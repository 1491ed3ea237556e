#include <algorithm>
#include <cmath>

#include "backend/elements.hpp"
#include "program/passes/passes.hpp"
#include "program/passes/weights.hpp"

namespace nd::detail {
namespace {

/// The node, if it is a product with no more to it.
Node* asPlainProduct(Node* node) {
    const auto* const matmul = node != nullptr ? node->as<prim::Matmul>() : nullptr;
    return matmul != nullptr && *matmul == prim::Matmul{.precision = matmul->precision} &&
                   node->input(2) == nullptr
               ? node
               : nullptr;
}

/// The product whose result, times a constant, is `scores` and is needed for nothing else.
const Node* scaledProduct(const Value* scores, double& scale) {
    Node* const node = scores->onlyReader() != nullptr ? scores->producer : nullptr;
    scale = 1;
    if (node == nullptr || asPlainProduct(node) != nullptr) {
        return node;
    }
    const bool divides = node->is(MapOp::Divide);
    for (std::size_t i = 0; i < (divides ? 1 : 2) && (divides || node->is(MapOp::Multiply)); ++i) {
        const double number = node->inputs[1 - i]->scalar().value_or(0);
        if (std::isnormal(number) && node->inputs[i]->onlyReader() != nullptr) {
            scale = divides ? 1 / number : number;
            return asPlainProduct(node->inputs[i]->producer);
        }
    }
    return nullptr;
}

/// An operand of a product without any constant factor, which goes into `scale`. PyTorch's
/// exporters scale both the queries and the keys, and the latter would copy a whole cache.
Value* unscaled(Value* operand, double& scale) {
    const Node* const product = producerOf(operand, MapOp::Multiply);
    for (std::size_t i = 0; product != nullptr && i < 2; ++i) {
        const NDArray& factor = product->inputs[i]->constant;
        const double number = factor.size() == 1 && factor.ndim() <= 1 ? factor.item<double>() : 0;
        if (number >= 0x1p-16 &&
            number <= 1) {  // so that neither order leaves the range much sooner
            scale *= number;
            return product->inputs[1 - i];
        }
    }
    return operand;
}

/// The node that is `where(isNaN(weights), 0, weights)`, if nothing else reads the weights.
const Node* nanGuardOf(const Value* weights) {
    for (const auto& [reader, input] : weights->readers) {
        const Node* const test =
            reader->is(MapOp::Where) ? producerOf(reader->inputs[0], MapOp::IsNan) : nullptr;
        if (test != nullptr && weights->readers.size() == 2 && test->inputs[0] == weights &&
            reader->inputs[2] == weights && reader->inputs[1]->constant.size() == 1 &&
            reader->inputs[1]->constant.ndim() <= 1 &&
            reader->inputs[1]->constant.item<double>() == 0) {
            return reader;
        }
    }
    return nullptr;
}

void fuseAround(const Node& softmax) {
    const Node* const guard = nanGuardOf(softmax.output());
    const Node* const weights = guard != nullptr ? guard : &softmax;
    Node* const last = asPlainProduct(weights->output()->onlyReader());
    if (last == nullptr || last->inputs[0] != weights->output() ||
        last->inputs[1]->constant.defined() || Weights::of(last->inputs[1])) {
        return;
    }
    prim::SoftmaxProducts attention{.softmax = *softmax.as<prim::Softmax>(),
                                    .nanToZero = guard != nullptr,
                                    .precision = last->as<prim::Matmul>()->precision};
    const Node* product = scaledProduct(softmax.inputs[0], attention.scale);
    Value* mask = nullptr;
    const Node* const sum = producerOf(softmax.inputs[0], MapOp::Add);
    for (std::size_t i = 0; i < 2 && sum != nullptr && product == nullptr; ++i) {
        product = scaledProduct(sum->inputs[i], attention.scale);
        mask = sum->inputs[1 - i];
    }
    const Node* const choice = producerOf(softmax.inputs[0], MapOp::Where);
    for (std::size_t i = 1; i < 3 && choice != nullptr && product == nullptr; ++i) {
        const std::optional<double> score = choice->inputs[3 - i]->scalar();
        if (score && convertElement<float>(*score) == *score) {
            product = scaledProduct(choice->inputs[i], attention.scale);
            mask = choice->inputs[0];
            attention.hiding = {.where = i == 2, .score = static_cast<float>(*score)};
        }
    }
    if (product != nullptr) {
        if (product->as<prim::Matmul>()->precision != attention.precision) {
            attention.precision = Precision::Float32;
        }
        Value* const queries = unscaled(product->inputs[0], attention.scale);
        Value* const keys = unscaled(product->inputs[1], attention.scale);
        Draft::replace(*last, "Attention", {queries, keys, last->inputs[1], mask}, attention);
    }
}

}  // namespace

void fuseAttention(Draft& draft) {
    draft.forEachNode([](const Node& node) {
        if (const auto* const softmax = node.as<prim::Softmax>();
            softmax != nullptr && softmax->kind == SoftmaxKind::Plain) {
            fuseAround(node);
        }
    });
}

}  // namespace nd::detail
