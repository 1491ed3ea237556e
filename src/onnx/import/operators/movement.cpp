// Operators that show or copy elements, and compute none.

#include "onnx/import/operators.hpp"

namespace nd::detail::movement_operators {
namespace {

using enum Kinds;

/// For a list that must be there.
Value* listOrEmpty(const OnnxNode& node, std::string_view attribute, std::size_t input) {
    Value* const given = node.listed(attribute, input);
    return given != nullptr ? given : node.list({});
}

Value* reshape(OnnxNode& node) {
    return node.add(prim::Reshape{!node.flag("allowzero")}, {node.in(0), node.in(1, Integers)});
}

Value* flatten(OnnxNode& node) {
    return node.add(prim::Flatten{node.integer("axis", 1)}, {node.in(0)});
}

Value* squeeze(OnnxNode& node) {
    return node.add(prim::Squeeze{}, {node.in(0), node.listed("axes", 1)});
}

Value* unsqueeze(OnnxNode& node) {
    return node.add(prim::Unsqueeze{}, {node.in(0), listOrEmpty(node, "axes", 1)});
}

Value* transpose(OnnxNode& node) {
    return node.add(prim::Transpose{node.integers("perm")}, {node.in(0)});
}

Value* expand(OnnxNode& node) {
    return node.add(prim::Broadcast{.isMutual = true}, {node.in(0), node.in(1, Integers)});
}

Value* slice(OnnxNode& node) {
    return node.add(prim::Slice{.startsInside = true},
                    {node.in(0), listOrEmpty(node, "starts", 1), listOrEmpty(node, "ends", 2),
                     node.listed("axes", 3), node.in(4, Integers)});
}

Value* split(OnnxNode& node) {
    const std::int64_t parts = std::ssize(node.outputs());
    if (node.integer("num_outputs", parts) != parts) {
        fail<Unsupported>("num_outputs other than the number of outputs");
    }
    node.outputs() =
        node.addWithResults(prim::Split{node.integer("axis", 0), node.opset() >= 18, parts},
                            {node.in(0), node.listed("split", 1)},
                            std::vector(node.outputs().size(), node.in(0)->dtype));
    return node.outputs()[0];
}

/// A split with no axis is one length, which repeats until it covers the axis. The rank of a value
/// is known only in a run, so both forms are the same nodes.
Value* splitPart(OnnxNode& node) {
    constexpr DType integers = DType::Int64;
    const auto inShape = [&](Value* x, const std::vector<std::int64_t>& shape) {
        return node.add(prim::Reshape{}, {node.cast(x, integers), node.list(shape)});
    };
    const std::int64_t axis = node.integer("axis", 0);
    Value* const x = node.in(0);
    Value* const length = node.lengthOf(x, axis);
    Value* const zero = node.scalar(0);
    Value* const one = node.scalar(1);
    Value* const split = node.in(2) != nullptr ? node.in(2, Integers) : one;
    Value* const repeats =
        node.map(MapOp::Equal, {node.lengthOf(node.shapeOf(split), 0), zero}, DType::Bool);
    Value* const given = node.map(MapOp::Maximum, {inShape(split, {-1}), zero});
    Value* const first = node.map(MapOp::Maximum, {node.add(prim::Take{}, {given, zero}), one});
    Value* const count = node.map(
        MapOp::Add,
        {node.map(MapOp::FloorDivide, {node.map(MapOp::Subtract, {length, one}), first}), one});
    Value* const lengths = node.add(
        prim::Tile{}, {given, inShape(node.map(MapOp::Where, {repeats, count, one}), {1})});
    Value* const ends = node.add(prim::Scan{integers}, {lengths, zero});
    Value* const total = node.add(prim::Take{}, {ends, node.scalar(-1)});
    Value* const covered =
        node.map(MapOp::Where, {repeats, node.map(MapOp::Minimum, {total, length}), total});
    Value* const position =
        node.add(prim::Require{"the lengths of the parts do not add up to that of the axis"},
                 {inShape(node.in(1, Integers), {1}),
                  node.map(MapOp::Equal, {covered, length}, DType::Bool)});
    Value* const stop = node.add(prim::Take{}, {ends, position});
    Value* const start =
        node.map(MapOp::Subtract, {stop, node.add(prim::Take{}, {lengths, position})});
    Value* const part = node.add(prim::Slice{}, {x, start, stop, node.list({axis})});
    return node.in(2) != nullptr || node.flag("keepdims", true)
               ? part
               : node.add(prim::Squeeze{}, {part, node.list({axis})});
}

Value* concat(OnnxNode& node) {
    std::vector<Value*> parts;
    while (parts.size() < node.inputCount()) {
        parts.push_back(node.like(parts.size()));
    }
    return node.add(prim::Concat{node.integer("axis"), parts[0]->dtype}, parts);
}

Value* tile(OnnxNode& node) {
    return node.add(prim::Tile{}, {node.in(0), node.in(1, Integers)});
}

Value* pad(OnnxNode& node) {
    const auto mode =
        static_cast<PadMode>(node.choice("mode", {"constant", "edge", "reflect", "wrap"}));
    Value* const x = node.in(0);
    Value* const value = node.in(2) != nullptr ? node.cast(node.in(2), x->dtype)
                                               : node.scalar(node.number("value", 0), x->dtype);
    return node.add(prim::Pad{mode},
                    {x, listOrEmpty(node, "pads", 1), value, node.in(3, Integers)});
}

Value* triangle(OnnxNode& node) {
    Value* const x = node.in(0);
    const auto positions = [&](std::int64_t axis) {
        return node.add(prim::Range{}, {node.scalar(0), node.lengthOf(x, axis), node.scalar(1)});
    };
    Value* edges = node.add(prim::Unsqueeze{}, {positions(-2), node.list({1})});
    if (Value* const given = node.in(1, Integers)) {
        constexpr std::int64_t far = INT64_MAX / 2;  // so that the sum does not wrap
        Value* const offset =
            node.add(prim::Reshape{}, {node.cast(given, DType::Int64), node.list({})});
        edges =
            node.map(MapOp::Add,
                     {edges, node.map(MapOp::Clip, {offset, node.scalar(-far), node.scalar(far)})});
    }
    Value* const columns = positions(-1);
    Value* const isKept = node.map(
        MapOp::LessEqual,
        node.flag("upper", true) ? std::vector{edges, columns} : std::vector{columns, edges},
        DType::Bool);
    return node.map(MapOp::Where, {isKept, x, node.scalar(0, x->dtype)});
}

constexpr auto operators = std::to_array<Operator>({
    {"Reshape", reshape, {2, 2}, "allowzero"},
    {"Flatten", flatten, {}, "axis"},
    {"Squeeze", squeeze, {1, 2}, "axes"},
    {"Unsqueeze", unsqueeze, {1, 2}, "axes"},
    {"Transpose", transpose, {}, "perm"},
    {"Expand", expand, {2, 2}},
    {"Slice", slice, {1, 5}, "starts ends axes"},
    {"Split", split, {1, 2}, "axis split num_outputs", {1, Operator::many}, 2},
    {partOfSplit, splitPart, {2, 3}, "axis keepdims", {}, 11},
    {"Concat", concat, {1, Operator::many}, "axis"},
    {"Tile", tile, {2, 2}},
    {"Pad", pad, {1, 4}, "mode pads value"},
    {"Trilu", triangle, {1, 2}, "upper"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::movement_operators
