#include "core/dtypes.hpp"
#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::reduction_operators {
namespace {

using enum ReduceOp;

prim::Reduce reductionOf(ReduceOp op, bool averages, DType dtype) {
    const DType compute = op == Prod                         ? productType(dtype)
                          : op == Norm && !isFloating(dtype) ? DType::Float64
                                                             : accumulatorType(dtype);
    return {.op = op,
            .compute = compute,
            .result = dtype,
            .keepsAxes = true,
            .average = averages ? std::optional{prim::Average{}} : std::nullopt,
            .refusesEmpty = false};
}

/// Along the node's axes.
Expression reducedAs(const OnnxNode& node, ReduceOp op, const Expression& x, bool keepsAxes,
                     bool averages = false) {
    prim::Reduce reduce = reductionOf(op, averages, x.dtype());
    reduce.keepsAxes = keepsAxes;
    reduce.emptyMeansAll = !node.flag("noop_with_empty_axes");
    Value* const axes = node.listed("axes", 1);
    return x.through(reduce, {axes != nullptr || reduce.emptyMeansAll ? axes : node.list({})});
}

template <ReduceOp Op, bool Averages = false>
Value* reduction(OnnxNode& node) {
    return reducedAs(node, Op, input(node, 0, givesTotal(Op) ? Kinds::Numbers : Kinds::All),
                     node.flag("keepdims", true), Averages);
}

template <MapOp Op>
Value* sumOf(OnnxNode& node) {
    const Expression x = input(node, 0, Kinds::Numbers);
    return reducedAs(node, Sum, x.widened().map(Op), node.flag("keepdims", true)).as(x.dtype());
}

Value* logarithmOfSum(OnnxNode& node) {
    const Expression given = input(node, 0, Kinds::Numbers);
    const Expression x = given.as(computeType(floatingType(given.dtype())));
    const bool keepsAxes = node.flag("keepdims", true);
    if (node.is("ReduceLogSum")) {
        return reducedAs(node, Sum, x, keepsAxes).map(MapOp::Log).as(given.dtype());
    }
    const Expression largest = reducedAs(node, Max, x, true);
    const Expression shift = (largest.map(MapOp::Abs) < infinity).select(largest, 0);
    const Expression total = reducedAs(node, Sum, (x - shift).map(MapOp::Exp), keepsAxes);
    return (total.map(MapOp::Log) + shift.reshaped({total.shape()})).as(given.dtype());
}

template <ReduceOp Op>
Value* globalPool(OnnxNode& node) {
    Value* const x = node.in(0, Kinds::Floats);
    return node.add(reductionOf(Op, Op == Sum, x->dtype), {x, node.axesFrom(x, 2)});
}

template <ReduceOp Op>
Value* position(OnnxNode& node) {
    const std::int64_t axis = node.integer("axis", 0);
    const bool findsLast = node.flag("select_last_index");
    Value* const x = node.in(0, Kinds::Numbers);
    Value* const axes = node.list({axis});
    Value* const searched =
        findsLast ? node.add(prim::Slice{},
                             {x, node.list({-1}), node.list({INT64_MIN}), axes, node.list({-1})})
                  : x;
    Value* const first = node.add(
        prim::Reduce{Op, accumulatorType(x->dtype), DType::Int64, node.flag("keepdims", true)},
        {searched, axes}, DType::Int64);
    return findsLast
               ? node.map(
                     MapOp::Subtract,
                     {node.map(MapOp::Subtract, {node.lengthOf(x, axis), node.scalar(1)}), first})
               : first;
}

Value* cumulativeSum(OnnxNode& node) {
    Value* const x = node.in(0, Kinds::Numbers);
    return node.add(prim::Scan{x->dtype, node.flag("exclusive"), node.flag("reverse")},
                    {x, node.in(1, Kinds::Integers)});
}

Value* topK(OnnxNode& node) {
    const prim::Sort sort{node.integer("axis", -1), node.flag("largest", true)
                                                        ? SortOrder::Descending
                                                        : SortOrder::Ascending};
    Value* const x = node.in(0, Kinds::Numbers);
    Value* const count =
        node.in(1) != nullptr ? node.in(1, Kinds::Integers) : node.scalar(node.integer("k", -1));
    node.outputs()[1] = node.add(sort, {x, count}, DType::Int64);
    return node.add(prim::Gather{sort.axis, prim::IndexRule::Trusted, false},
                    {x, node.outputs()[1]});
}

constexpr std::string_view forReduce = "axes keepdims noop_with_empty_axes";
constexpr std::string_view forPosition = "axis keepdims select_last_index";

constexpr auto operators = std::to_array<Operator>({
    {"ReduceSum", reduction<Sum>, {1, 2}, forReduce},
    {"ReduceMean", reduction<Sum, true>, {1, 2}, forReduce},
    {"ReduceMax", reduction<Max>, {1, 2}, forReduce},
    {"ReduceMin", reduction<Min>, {1, 2}, forReduce},
    {"ReduceProd", reduction<Prod>, {1, 2}, forReduce},
    {"ReduceL2", reduction<Norm>, {1, 2}, forReduce},
    {"ReduceL1", sumOf<MapOp::Abs>, {1, 2}, forReduce},
    {"ReduceSumSquare", sumOf<MapOp::Square>, {1, 2}, forReduce},
    {"ReduceLogSum", logarithmOfSum, {1, 2}, forReduce},
    {"ReduceLogSumExp", logarithmOfSum, {1, 2}, forReduce},
    {"GlobalAveragePool", globalPool<Sum>},
    {"GlobalMaxPool", globalPool<Max>},
    {"ArgMax", position<ArgMax>, {}, forPosition},
    {"ArgMin", position<ArgMin>, {}, forPosition},
    {"CumSum", cumulativeSum, {2, 2}, "exclusive reverse"},
    {"TopK", topK, {1, 2}, "axis largest sorted k", {2, 2}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::reduction_operators
