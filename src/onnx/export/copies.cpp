// Primitives that assemble a new tensor, or that index one.

#include <algorithm>

#include "core/dtypes.hpp"
#include "onnx/export/primitives.hpp"

namespace nd::detail::exporter {
namespace {

Value indicesOf(const Site& in) {
    return cast(in[1], DType::Int64);
}

/// Broadcasts `x` against `other` along all axes but one.
Value expandedBeside(const Value& x, const Value& other, std::int64_t axis) {
    Integers others(x.shape.size(), 1);
    Integers own(x.shape.size(), 0);
    const auto place = static_cast<std::size_t>(fromStart(axis, x.rank()));
    std::swap(others[place], own[place]);
    const Value shape =
        node("Shape", {other}) * x.builder->integers(others) + x.builder->integers(own);
    return x.rank() == 1 ? x : node("Expand", {x, shape});
}

Value scattered(std::string_view type, std::optional<MapOp> combine, const Value& x,
                const Value& indices, const Value& values, Attributes attributes) {
    DType dtype = x.dtype;
    if (combine) {
        dtype = accumulatorType(dtype);
        attributes.push_back({"reduction", combine == MapOp::Add        ? "add"
                                           : combine == MapOp::Multiply ? "mul"
                                           : combine == MapOp::Maximum  ? "max"
                                                                        : "min"});
    }
    return node(type, {cast(x, dtype), indices, cast(values, dtype)}, std::move(attributes));
}

/// Pads one axis by indexing, which can reflect or wrap any number of times.
Value repeated(const Value& x, PadMode mode, std::int64_t axis, std::int64_t before,
               std::int64_t after) {
    const auto number = [&](std::int64_t value) { return x.builder->number(value, DType::Int64); };
    const Value length = lengthOf(x, axis);
    const Value period = mode == PadMode::Wrap ? length : binary("Max", length * 2 - 2, 1);
    const Value phase =
        node("Mod", {node("Range", {number(-before), length + number(after), number(1)}), period});
    return node("Gather", {x, mode == PadMode::Wrap ? phase : node("Min", {phase, period - phase})},
                {{"axis", axis}});
}

/// ONNX Runtime's Pad reflects or wraps only once. This is nothing unless the examples need more.
Value paddedRepeatedly(PadMode mode, const Site& in) {
    const std::optional<Integers> widths = knownIntegers(in[1]);
    const std::optional<Integers> axes = in[3] ? knownIntegers(in[3]) : counting(0, in[0].rank());
    if ((mode != PadMode::Reflect && mode != PadMode::Wrap) || !widths || !axes ||
        std::ranges::min(*widths) < 0) {
        return {};
    }
    Value x = in[0];
    bool isNeeded = false;
    for (std::size_t i = 0; i < axes->size(); ++i) {
        const std::int64_t before = (*widths)[i];
        const std::int64_t after = (*widths)[i + axes->size()];
        if (before + after > 0) {
            isNeeded = isNeeded || std::max(before, after) >= in[0].shape[(*axes)[i]];
            x = repeated(x, mode, (*axes)[i], before, after);
        }
    }
    return isNeeded ? x : Value{};
}

}  // namespace

Value write(const prim::Concat& concat, const Site& in) {
    Values parts;
    for (const Value& given : in.inputs) {
        const Value part = cast(given, concat.result);
        parts.push_back(concat.stacks ? unsqueezed(part, {concat.axis}) : part);
    }
    return node("Concat", parts, {{"axis", concat.axis}});
}

Value write(const prim::Tile& /*tile*/, const Site& in) {
    return in[0].rank() == 0 ? in[0] : node("Tile", {in[0], asList(in[1])});
}

Value write(const prim::Pad& pad, const Site& in) {
    if (elementCount(in[1].shape) == 0) {
        return in[0];
    }
    if (Value padded = paddedRepeatedly(pad.mode, in)) {
        return padded;
    }
    return node("Pad", {in[0], asList(in[1]), asNumber(cast(in[2], in[0].dtype)), asList(in[3])},
                {{"mode", pad.mode == PadMode::Constant  ? "constant"
                          : pad.mode == PadMode::Edge    ? "edge"
                          : pad.mode == PadMode::Reflect ? "reflect"
                                                         : "wrap"}});
}

Value write(const prim::Range& /*range*/, const Site& in) {
    return node("Range", {asNumber(in[0]), asNumber(in[1]), asNumber(in[2])});
}

Value write(const prim::Take& take, const Site& in) {
    Value indices = indicesOf(in);
    if (take.rule == prim::IndexRule::FromStart) {
        // ONNX would count a negative index from the end. It refuses this one, as nd does.
        indices = select(indices < 0, lengthOf(in[0], take.axis), indices);
    }
    return node("Gather", {in[0], indices}, {{"axis", take.axis}});
}

Value write(const prim::Gather& gather, const Site& in) {
    Values inputs{in[0], indicesOf(in)};
    if (gather.broadcasts) {
        inputs = {expandedBeside(inputs[0], inputs[1], gather.axis),
                  expandedBeside(inputs[1], inputs[0], gather.axis)};
    }
    return node("GatherElements", inputs, {{"axis", gather.axis}});
}

Value write(const prim::Scatter& scatter, const Site& in) {
    Value indices = indicesOf(in);
    Value values = in[2];
    if (scatter.broadcasts) {
        for (std::int64_t axis = 0; axis < in[0].rank(); ++axis) {
            if (axis != fromStart(scatter.axis, in[0].rank()) && in[0].shape[axis] == 1 &&
                in[1].shape[axis] > 1) {
                throw Inexpressible{"a scatter whose target is broadcast"};
            }
        }
        indices = expandedBeside(indices, in[0], scatter.axis);
        values = node("Expand", {values, node("Shape", {indices})});
    }
    return scattered("ScatterElements", scatter.combine, in[0], indices, values,
                     {{"axis", scatter.axis}});
}

Value write(const prim::GatherSlabs& gather, const Site& in) {
    return node("GatherND", {in[0], indicesOf(in)}, {{"batch_dims", gather.batchAxes}});
}

Value write(const prim::ScatterSlabs& scatter, const Site& in) {
    return scattered("ScatterND", scatter.combine, in[0], indicesOf(in), in[2], {});
}

}  // namespace nd::detail::exporter
