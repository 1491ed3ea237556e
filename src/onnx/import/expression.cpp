#include "onnx/import/expression.hpp"

#include <algorithm>

#include <nd/creation.hpp>

#include "core/dtypes.hpp"

namespace nd::detail {

Expression Expression::through(const Primitive& primitive, const std::vector<Value*>& others,
                               std::optional<DType> result) const {
    std::vector inputs{value_};
    inputs.insert(inputs.end(), others.begin(), others.end());
    return {*node_, node_->add(primitive, inputs, result)};
}

Expression Expression::map(MapOp op, const Items& others) const {
    std::vector operands{value_};
    for (const Item& other : others) {
        operands.push_back(other.as(*node_, computeType(dtype())));
    }
    return {*node_, node_->map(op, operands)};
}

Expression Expression::widened() const {
    return value_ == nullptr ? *this : as(computeType(dtype()));
}

Expression Expression::select(const Item& ifTrue, const Item& ifFalse) const {
    const DType result = (ifTrue.value() != nullptr ? ifTrue : ifFalse).value()->dtype;
    return {*node_, node_->map(MapOp::Where,
                               {value_, ifTrue.as(*node_, result), ifFalse.as(*node_, result)})};
}

Expression Expression::requiring(const Expression& flags, const char* message) const {
    return through(prim::Require{message}, {flags.reduced(ReduceOp::Min, std::nullopt)});
}

Expression Expression::shape(std::int64_t start, std::int64_t stop) const {
    return {*node_, node_->shapeOf(value_, {start, stop})};
}

Expression Expression::size(std::int64_t start, std::int64_t stop) const {
    return shape(start, stop).reduced(ReduceOp::Prod, std::nullopt);
}

Expression Expression::positionsAlong(std::int64_t axis) const {
    return rangeTo(*node_, length(axis)).laidAlong(axis, rank());
}

Expression Expression::reshaped(const Items& shape) const {
    return through(prim::Reshape{}, {vectorOf(*node_, shape)});
}

Expression Expression::unsqueezed(const Items& axes) const {
    return through(prim::Unsqueeze{}, {vectorOf(*node_, axes)});
}

Expression Expression::squeezed(const Items& axes) const {
    return through(prim::Squeeze{}, {vectorOf(*node_, axes)});
}

Expression Expression::expanded(const Items& shape) const {
    return through(prim::Broadcast{.isMutual = true}, {vectorOf(*node_, shape)});
}

Expression Expression::sliced(const Item& axis, const Item& start, const Item& stop,
                              std::int64_t step) const {
    return through(prim::Slice{},
                   {vectorOf(*node_, {start}), vectorOf(*node_, {stop}), vectorOf(*node_, {axis}),
                    step != 1 ? node_->list({step}) : nullptr});
}

Expression Expression::flipped() const {
    const Expression matrices = expanded({1, 1});
    return matrices.reshaped({size(0, -2), matrices.shape(-2)})
        .transposed({0, 2, 1})
        .reshaped({shape(0, -2), shape(-2).sliced(0, -1, INT64_MIN, -1)});
}

Expression Expression::laidAlong(const Item& axis, const Item& rank) const {
    const Expression axes = rangeTo(*node_, rank);
    return reshaped({equals(axes, axes.take(axis)).select(size(), 1)});
}

Expression Expression::take(const Item& indices, std::int64_t axis) const {
    return through(prim::Take{axis}, {indices.as(*node_, DType::Int64)});
}

Expression Expression::padded(const Item& axis, const Item& before, const Item& after,
                              const Item& value) const {
    return through(prim::Pad{}, {vectorOf(*node_, {before, after}), value.as(*node_, dtype()),
                                 vectorOf(*node_, {axis})});
}

Expression Expression::reduced(ReduceOp op, const std::optional<Items>& axes,
                               bool keepsAxes) const {
    const DType compute = op == ReduceOp::Prod ? productType(dtype()) : accumulatorType(dtype());
    const DType result = givesPositions(op) ? DType::Int64 : dtype();
    return through(prim::Reduce{.op = op,
                                .compute = compute,
                                .result = result,
                                .keepsAxes = keepsAxes,
                                .refusesEmpty = givesPositions(op)},
                   {axes ? vectorOf(*node_, *axes) : static_cast<Value*>(nullptr)}, result);
}

Expression numberIn(const OnnxNode& node, std::size_t number, DType dtype) {
    return input(node, number).as(dtype).reshaped({});
}

Expression valueOf(const OnnxNode& node, const Item& item, DType dtype) {
    return {node, item.as(node, dtype)};
}

Expression vectorOf(const OnnxNode& node, const Items& items) {
    if (std::ranges::none_of(items, &Item::value)) {
        std::vector<std::int64_t> numbers;
        for (const Item& item : items) {
            numbers.push_back(full({}, item.number(), DType::Int64).item<std::int64_t>());
        }
        return {node, node.list(numbers)};
    }
    std::vector<Expression> parts;
    for (const Item& item : items) {
        parts.push_back(item.value() == nullptr
                            ? vectorOf(node, {item})
                            : valueOf(node, item).as(DType::Int64).reshaped({-1}));
    }
    return concatenated(parts, 0);
}

Expression concatenated(const std::vector<Expression>& parts, std::int64_t axis) {
    return parts.size() == 1 ? parts[0]
                             : parts[0].through(prim::Concat{axis, parts[0].dtype()},
                                                {parts.begin() + 1, parts.end()});
}

Expression productOf(const Expression& a, const Expression& b) {
    return a.through(prim::Matmul{}, {b});
}

Expression rangeTo(const OnnxNode& node, const Item& stop) {
    return valueOf(node, 0).through(prim::Range{}, {stop.as(node, DType::Int64), node.scalar(1)});
}

Expression stridesOf(const Expression& shape) {
    const Expression axes = rangeTo(shape.node(), shape.length(0));
    return (axes.unsqueezed({1}) < axes).select(shape, 1).reduced(ReduceOp::Prod, Items{1});
}

Expression positionsIn(const Expression& shape) {
    const Expression numbers = rangeTo(shape.node(), shape.reduced(ReduceOp::Prod, std::nullopt));
    return numbers.unsqueezed({1}) / stridesOf(shape) % shape;
}

Expression combined(MapOp op, const Item& a, const Item& b, const OnnxNode& node) {
    const DType dtype = (a.value() != nullptr ? a : b).value()->dtype;
    const DType compute = computeType(dtype);
    const bool compares = op == MapOp::Less || op == MapOp::LessEqual || op == MapOp::Equal;
    const DType result = compares ? DType::Bool : dtype;
    op = op == MapOp::Divide && !isFloating(dtype) ? MapOp::FloorDivide : op;
    return {node, node.add(prim::Map{op, compute, result},
                           {a.as(node, compute), b.as(node, compute)}, result)};
}

}  // namespace nd::detail
