// When the constants that are still in a model's file get read.

#include <algorithm>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "array/access.hpp"
#include "program/passes/passes.hpp"

namespace nd::detail {
namespace {

bool isReadAsWeights(const Node& reader, std::size_t input) {
    const auto* const transpose = reader.as<prim::Transpose>();
    if (transpose == nullptr || transpose->order != Axes{1, 0} || reader.output()->isOutput) {
        return isProduct(reader) && input == 1;
    }
    return std::ranges::all_of(reader.output()->readers, [](const auto& next) {
        return isProduct(*next.first) && next.second == 1;
    });
}

bool canStayUnread(const Value& value, bool tablesToo) {
    return !value.isOutput && std::ranges::all_of(value.readers, [&](const auto& use) {
        const auto& [reader, input] = use;
        const bool isCaptured = reader->routine != nullptr &&
                                input + reader->routine->captured >= reader->inputs.size();
        return isCaptured || isReadAsWeights(*reader, input) ||
               (tablesToo && takesRows(*reader) && input == 0);
    });
}

/// The host's packed form of a matrix whose rows are the outputs, if it has the same numbers.
const NDArray* packedRowsOf(const UnreadConstant& table) {
    if (table.shape.size() != 2) {
        return nullptr;
    }
    const auto found = table.packed.find(
        {false, ConvolutionShape{1, table.shape[1], table.shape[0]}, Precision::Float32});
    return found != table.packed.end() ? &found->second.bytes : nullptr;
}

}  // namespace

bool readConstants(Draft& draft, bool sparesTables) {
    bool hasLeftSome = false;
    draft.forEachNode([&](const Node& node) {
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            Value* const input = node.inputs[i];
            if (input == nullptr || input->unread == nullptr ||
                *input->readers.begin() != std::pair{const_cast<Node*>(&node), i}) {
                continue;  // each is looked at once
            }
            if (canStayUnread(*input, sparesTables)) {
                hasLeftSome = true;
            } else {
                input->read();
            }
        }
    });
    return hasLeftSome;
}

void readAllConstants(Draft& draft) {
    draft.forEachNode([](const Node& node) {
        for (Value* const input : node.inputs) {
            if (input != nullptr) {
                input->read();
            }
        }
    });
}

// Taking where a row starts also checks its number.
void takeFromPackedWeights(Draft& draft) {
    draft.forEachNode([&](Node& node) {
        const UnreadConstant* const table =
            takesRows(node) ? node.inputs[0]->unread.get() : nullptr;
        const NDArray* const packed = table != nullptr ? packedRowsOf(*table) : nullptr;
        if (packed == nullptr) {
            return;
        }
        constexpr DType integers = DType::Int64;
        const auto add = [&](const Primitive& primitive, Value* a, Value* b) {
            return draft.addNode(node.origin, primitive, {a, b}, {integers}).output();
        };
        const std::int64_t width = hostPanelWidth();
        const std::int64_t depth = table->shape[1];
        const NDArray rows = arange(table->shape[0]);
        const NDArray starts = floorDivide(rows, width) * (width * depth) + rows % width;
        Value* const firsts =
            add(prim::Unsqueeze{}, add(node.primitive, draft.addConstant(starts), node.inputs[1]),
                draft.addConstant(array({std::int64_t{-1}})));
        Value* const places = add(prim::Map{MapOp::Add, integers, integers}, firsts,
                                  draft.addConstant(arange(depth) * width));
        const NDArray floats = ArrayAccess::compact(ArrayAccess::buffer(*packed), DType::Float32,
                                                    {packed->size() / 4});
        Draft::replace(node, node.origin.op, {draft.addConstant(floats), places},
                       prim::Take{0, prim::IndexRule::Trusted});
    });
}

}  // namespace nd::detail
