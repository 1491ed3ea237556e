#include <algorithm>
#include <map>

#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "core/precision.hpp"
#include "program/ir/quantization.hpp"
#include "program/passes/passes.hpp"

namespace nd::detail {
namespace {

Precision& precisionIn(Node& product) {
    auto* const matmul = std::get_if<prim::Matmul>(&product.primitive);
    return matmul != nullptr ? matmul->precision
                             : std::get<prim::Convolution>(product.primitive).precision;
}

/// Null for any other node.
Precision* precisionOfAttention(Node& node) {
    if (auto* const attention = std::get_if<prim::Attention>(&node.primitive)) {
        return &attention->precision;
    }
    auto* const fused = std::get_if<prim::SoftmaxProducts>(&node.primitive);
    return fused != nullptr ? &fused->precision : nullptr;
}

/// Whether it is a matrix so large, with rows so long, that narrowing it saves memory.
bool isTable(const NDArray& x) {
    return x.ndim() == 2 && x.dtype() == DType::Float32 && x.shape()[1] >= 16 && x.size() >= 4096;
}

/// The same values, nearly, from a narrow constant. It is null if they do not fit one.
Value* addNarrowTable(Draft& draft, const Origin& origin, const NDArray& table,
                      Precision precision) {
    if (precision != Precision::Int8) {
        NDArray halves = astype(table, operandType(precision));
        return all(isFinite(halves)).item<bool>()
                   ? draft
                         .addNode(origin, prim::Cast{DType::Float32},
                                  {draft.addConstant(std::move(halves))}, {DType::Float32})
                         .output()
                   : nullptr;
    }
    const NDArray least = minimum(min(table, 1, KeepDims::Yes), 0);
    const NDArray greatest = maximum(max(table, 1, KeepDims::Yes), 0);
    const NDArray scales = maximum(greatest / 255 - least / 255, std::numeric_limits<float>::min());
    if (!all(isFinite(scales)).item<bool>()) {
        return nullptr;
    }
    const NDArray zeros = round(-least / scales);
    NDArray levels = table / scales;
    levels += zeros;
    round(levels, Out{levels});
    return addDequantize(
        draft, origin,
        {draft.addConstant(astype(levels, DType::UInt8)), draft.addConstant(scales),
         draft.addConstant(astype(zeros, DType::UInt8))});
}

/// The product whose sums, as integers, became this value.
Node* integerProductBehind(const Value* value) {
    for (const DType dtype : {DType::Float32, DType::Int32}) {
        if (value->dtype != dtype || value->onlyReader() == nullptr || value->producer == nullptr ||
            value->producer->as<prim::Cast>() == nullptr) {
            return nullptr;
        }
        value = value->producer->inputs[0];
    }
    Node* const node = value->onlyReader() != nullptr ? value->producer : nullptr;
    return node != nullptr && isProduct(*node) && node->input(2) == nullptr ? node : nullptr;
}

/// sums * (scale of x * scale of the weights), with the first factor as input `side`.
void restate(Draft& draft, Node& scaled, std::size_t side) {
    const Node* const product = integerProductBehind(scaled.inputs[side]);
    const Node* const scales = producerOf(scaled.inputs[1 - side], MapOp::Multiply);
    if (product == nullptr || scales == nullptr) {
        return;
    }
    std::optional<Quantization> x = asCentred(product->inputs[0]);
    std::optional<Quantization> weights = asCentred(product->inputs[1]);
    const std::size_t ofX =
        isSingle(scales->inputs[0]) && !scales->inputs[0]->constant.defined() ? 0 : 1;
    const NDArray& ofWeights = scales->inputs[1 - ofX]->constant;
    if (!x || !weights || !isSingle(scales->inputs[ofX]) || !ofWeights.defined() ||
        ofWeights.ndim() > 1) {
        return;
    }
    const NDArray& levels = weights->x->constant;
    const bool isOfColumns = product->as<prim::Matmul>() != nullptr && levels.ndim() == 2 &&
                             ofWeights.size() == levels.shape()[1];
    if (levels.ndim() < 2 || (ofWeights.size() != 1 && !isOfColumns)) {
        return;
    }
    x->scale = scales->inputs[ofX];
    weights->scale = scales->inputs[1 - ofX];
    const Origin origin = product->origin;
    scaled.origin.name = origin.name;
    Draft::replace(scaled, origin.op,
                   {addDequantize(draft, origin, *x), addDequantize(draft, origin, *weights)},
                   product->primitive);
}

}  // namespace

void restateIntegerProducts(Draft& draft) {
    draft.forEachNode([&](Node& node) {
        for (std::size_t side = 0; side < 2 && node.is(MapOp::Multiply); ++side) {
            restate(draft, node, side);
        }
    });
}

void lowerPrecision(Draft& draft, Precision precision) {
    std::map<const Value*, Value*> tables;
    draft.forEachNode([&](Node& node) {
        if (isProduct(node)) {
            precisionIn(node) = precision;
        } else if (Precision* const ofAttention = precisionOfAttention(node)) {
            *ofAttention = precision;
        } else if (takesRows(node) && isTable(node.inputs[0]->constant)) {
            const auto [table, isNew] = tables.try_emplace(node.inputs[0]);
            if (isNew) {
                table->second =
                    addNarrowTable(draft, node.origin, node.inputs[0]->constant, precision);
            }
            if (table->second != nullptr) {
                Draft::replace(node, node.origin.op, {table->second, node.inputs[1]},
                               node.primitive);
            }
        }
    });
}

void spareUnpackedWeights(Draft& draft) {
    draft.forEachNode([](Node& node) {
        if (isProduct(node) && node.inputs[1]->constant.defined()) {
            precisionIn(node) = Precision::Float32;
        }
    });
}

void takeBeforeWidening(Draft& draft) {
    draft.forEachNode([&](Node& node) {
        const Node* const wide = takesRows(node) ? node.inputs[0]->producer : nullptr;
        if (wide == nullptr) {
            return;
        }
        const auto taken = [&](Value* x) {
            return draft.addNode(node.origin, node.primitive, {x, node.inputs[1]}, {x->dtype})
                .output();
        };
        if (wide->as<prim::Cast>() != nullptr && wide->inputs[0]->constant.defined()) {
            Draft::replace(node, node.origin.op, {taken(wide->inputs[0])}, wide->primitive);
            return;
        }
        const std::optional<Quantization> table = asDequantize(node.inputs[0]);
        const auto isForAllOrEachRow = [&](const Value* x) {
            const NDArray& levels = table->x->constant;
            return isSingle(x) || (levels.ndim() > 0 && x->constant.ndim() == levels.ndim() &&
                                   x->constant.shape()[0] == levels.shape()[0]);
        };
        if (table && table->x->constant.defined() && isForAllOrEachRow(table->scale) &&
            isForAllOrEachRow(table->zero)) {
            const auto ofRows = [&](Value* x) { return isSingle(x) ? x : taken(x); };
            Draft::replace(node, node.origin.op,
                           {addCentred(draft, node.origin, taken(table->x), ofRows(table->zero),
                                       DType::Float32),
                            ofRows(table->scale)},
                           wide->primitive);
        }
    });
}

}  // namespace nd::detail
