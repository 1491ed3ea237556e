// Operators that address elements by their positions.

#include "core/dtypes.hpp"
#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::indexing_operators {
namespace {

using enum Kinds;

Value* gather(OnnxNode& node) {
    return node.add(prim::Take{node.integer("axis", 0)}, {node.in(0), node.in(1, Integers)});
}

Value* gatherElements(OnnxNode& node) {
    return node.add(prim::Gather{.axis = node.integer("axis", 0), .broadcasts = false},
                    {node.in(0), node.in(1, Integers)});
}

Value* gatherNd(OnnxNode& node) {
    return node.add(prim::GatherSlabs{node.integer("batch_dims", 0)},
                    {node.in(0), node.in(1, Integers)});
}

Value* scatter(OnnxNode& node) {
    constexpr std::array<std::optional<MapOp>, 6> ops{
        std::nullopt, MapOp::Add, MapOp::Multiply, MapOp::Maximum, MapOp::Minimum, MapOp::Add};
    const std::size_t choice =
        node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
    const std::optional<MapOp> combine = ops[choice];
    const auto scattered = [&](const Expression& x, const Expression& updates) {
        return x.through(node.is("ScatterND") ? Primitive{prim::ScatterSlabs{combine}}
                                              : prim::Scatter{.axis = node.integer("axis", 0),
                                                              .broadcasts = false,
                                                              .combine = combine},
                         {node.in(1, Integers), updates});
    };
    const Expression x = input(node, 0, combine ? Numbers : All);
    const Expression updates = inputLike(node, 2);
    if (choice + 1 < ops.size()) {
        return scattered(x, updates);
    }
    const DType wide = productType(x.dtype());
    const auto onesLike = [&](const Expression& like) {
        return valueOf(node, 1, wide).expanded({like.shape()});
    };
    return (scattered(x.as(wide), updates.as(wide)) / scattered(onesLike(x), onesLike(updates)))
        .as(x.dtype());
}

/// Writes new steps into a cache of fixed length, at a place for each row of the batch.
Value* tensorScatter(OnnxNode& node) {
    const std::int64_t axis = node.integer("axis", -2);
    const Expression cache = input(node, 0);
    const Expression update = inputLike(node, 1);
    Expression places = update.positionsAlong(axis);
    if (node.in(2) != nullptr) {
        places = places + input(node, 2, Integers).laidAlong(0, update.rank());
    }
    places =
        node.choice("mode", {"linear", "circular"}) == 1 ? places % cache.length(axis) : places;
    return cache.through(prim::Scatter{axis, prim::IndexRule::FromStart}, {places, update});
}

Value* reverseSequence(OnnxNode& node) {
    const std::int64_t axis = node.integer("time_axis", 0);
    const Expression x = input(node, 0);
    const Expression steps = x.positionsAlong(axis);
    const Expression lengths = input(node, 1, Integers)
                                   .as(DType::Int64)
                                   .laidAlong(node.integer("batch_axis", 1), x.rank());
    return x.through(prim::Gather{axis}, {(steps < lengths).select(lengths - 1 - steps, steps)});
}

Value* oneHot(OnnxNode& node) {
    const std::int64_t axis = node.integer("axis", -1);
    const Expression depth = numberIn(node, 1, DType::Int64);
    const Expression indices = input(node, 0, Numbers).as(DType::Int64).unsqueezed({axis});
    const Expression values = input(node, 2);
    return equals((indices < 0).select(indices + depth, indices),
                  rangeTo(node, depth).laidAlong(axis, indices.rank()))
        .select(values[1], values[0]);
}

Value* eyeLike(OnnxNode& node) {
    const Expression x = input(node, 0).transposed({0, 1});
    return equals(x.positionsAlong(1) - x.positionsAlong(0), node.integer("k", 0))
        .as(node.dtype("dtype", x.dtype()));
}

constexpr auto operators = std::to_array<Operator>({
    {"Gather", gather, {2, 2}, "axis"},
    {"GatherElements", gatherElements, {2, 2}, "axis"},
    {"GatherND", gatherNd, {2, 2}, "batch_dims"},
    {"ScatterElements", scatter, {3, 3}, "axis reduction"},
    {"ScatterND", scatter, {3, 3}, "reduction"},
    {"Scatter", scatter, {3, 3}, "axis"},
    {"TensorScatter", tensorScatter, {2, 3}, "axis mode"},
    {"ReverseSequence", reverseSequence, {2, 2}, "batch_axis time_axis"},
    {"OneHot", oneHot, {3, 3}, "axis"},
    {"EyeLike", eyeLike, {}, "dtype k"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::indexing_operators
