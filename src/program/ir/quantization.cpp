#include "program/ir/quantization.hpp"

#include <nd/creation.hpp>

#include "core/dtypes.hpp"

namespace nd::detail {
namespace {

Value* addMap(Draft& draft, const Origin& origin, MapOp op, std::vector<Value*> operands,
              DType compute, DType result) {
    return draft.addNode(origin, prim::Map{op, compute, result}, std::move(operands), {result})
        .output();
}

/// Whatever the dtypes are.
const Node* mapBehind(const Value* value, MapOp op) {
    const Node* const node = value != nullptr ? value->producer : nullptr;
    const auto* const map = node != nullptr ? node->as<prim::Map>() : nullptr;
    return map != nullptr && map->op == op ? node : nullptr;
}

bool hasBytes(const Value* value) {
    return value->dtype == DType::UInt8 || value->dtype == DType::Int8;
}

std::pair<double, double> levelRange(DType dtype) {
    const IntegerInfo range = iinfo(dtype);
    return {static_cast<double>(range.min), static_cast<double>(range.max)};
}

}  // namespace

Value* addQuantize(Draft& draft, const Origin& origin, const Quantization& floats) {
    constexpr DType wide = DType::Float32;
    const auto [x, scale, zero] = floats;
    const auto [lowest, highest] = levelRange(zero->dtype);
    Value* steps = addMap(draft, origin, MapOp::Divide, {x, scale}, wide, scale->dtype);
    steps = addMap(draft, origin, MapOp::Round, {steps}, wide, wide);
    return addMap(
        draft, origin, MapOp::Clip,
        {addMap(draft, origin, MapOp::Add, {steps, zero}, wide, wide),
         draft.addConstant(full({}, lowest, wide)), draft.addConstant(full({}, highest, wide))},
        wide, zero->dtype);
}

std::optional<Quantization> asQuantize(const Value* levels) {
    const Node* const clip = hasBytes(levels) ? mapBehind(levels, MapOp::Clip) : nullptr;
    const Node* const sum = clip != nullptr ? mapBehind(clip->inputs[0], MapOp::Add) : nullptr;
    const Node* const round = sum != nullptr ? mapBehind(sum->inputs[0], MapOp::Round) : nullptr;
    const Node* const steps =
        round != nullptr ? mapBehind(round->inputs[0], MapOp::Divide) : nullptr;
    if (steps == nullptr || !steps->is(MapOp::Divide) || steps->output()->dtype != DType::Float32 ||
        sum->inputs[1]->dtype != levels->dtype ||
        clip->inputs[1]->scalar() != levelRange(levels->dtype).first ||
        clip->inputs[2]->scalar() != levelRange(levels->dtype).second) {
        return std::nullopt;
    }
    return Quantization{steps->inputs[0], steps->inputs[1], sum->inputs[1]};
}

Value* addCentred(Draft& draft, const Origin& origin, Value* levels, Value* zero, DType dtype) {
    return addMap(draft, origin, MapOp::Subtract, {levels, zero}, dtype, dtype);
}

std::optional<Quantization> asCentred(const Value* floats) {
    const Node* const node = mapBehind(floats, MapOp::Subtract);
    if (node == nullptr || !isFloating(node->as<prim::Map>()->compute) ||
        !hasBytes(node->inputs[0]) || node->inputs[1]->dtype != node->inputs[0]->dtype) {
        return std::nullopt;
    }
    return Quantization{node->inputs[0], nullptr, node->inputs[1]};
}

Value* addDequantize(Draft& draft, const Origin& origin, const Quantization& levels) {
    constexpr DType wide = DType::Float32;
    return addMap(draft, origin, MapOp::Multiply,
                  {addCentred(draft, origin, levels.x, levels.zero, wide), levels.scale}, wide,
                  wide);
}

std::optional<Quantization> asDequantize(const Value* floats) {
    const Node* const product = mapBehind(floats, MapOp::Multiply);
    if (product == nullptr || !product->is(MapOp::Multiply) || floats->dtype != DType::Float32) {
        return std::nullopt;
    }
    std::optional<Quantization> levels = asCentred(product->inputs[0]);
    if (levels) {
        levels->scale = product->inputs[1];
    }
    return levels;
}

bool isSingle(const Value* value) {
    if (value->constant.defined()) {
        return value->constant.ndim() == 0;
    }
    const Node* const node = value->producer;
    return node != nullptr && node->as<prim::Reshape>() != nullptr &&
           node->inputs[1]->constant.defined() && node->inputs[1]->constant.size() == 0;
}

}  // namespace nd::detail
