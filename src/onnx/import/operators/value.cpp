// Operators that make values, or pass them on.

#include <nd/creation.hpp>
#include <nd/views.hpp>

#include "core/dtypes.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::value_operators {
namespace {

NDArray constantOf(const OnnxNode& node) {
    if (node.attributeCount() != 1) {
        fail<Unsupported>("{} values", node.attributeCount());
    }
    if (const auto* const value = node.find<NDArray>("value")) {
        return *value;
    }
    if (const auto* const values = node.find<std::vector<float>>("value_floats")) {
        return array(*values);
    }
    if (const auto* const values = node.find<std::vector<std::int64_t>>("value_ints")) {
        return array(*values);
    }
    return node.find<std::int64_t>("value_int") != nullptr
               ? full({}, node.integer("value_int"))
               : full({}, node.number("value_float", 0));
}

Value* constant(OnnxNode& node) {
    return node.constant(constantOf(node));
}

Value* constantOfShape(OnnxNode& node) {
    const auto* const given = node.find<NDArray>("value");
    if (given != nullptr && given->size() != 1) {
        fail<Unsupported>("a value of {} elements", given->size());
    }
    return node.add(prim::Broadcast{},
                    {node.constant(given != nullptr ? reshape(*given, {}) : zeros({})),
                     node.in(0, Kinds::Integers)});
}

Value* shape(OnnxNode& node) {
    return node.shapeOf(node.in(0), {node.integer("start", 0), node.integer("end", maxRank)});
}

Value* size(OnnxNode& node) {
    return node.add(prim::Reduce{ReduceOp::Prod, DType::Int64, DType::Int64},
                    {node.shapeOf(node.in(0))});
}

Value* range(OnnxNode& node) {
    return node.add(prim::Range{}, {node.in(0, Kinds::Numbers), node.like(1), node.like(2)});
}

Value* identity(OnnxNode& node) {
    return node.any(0);
}

Value* dropout(OnnxNode& node) {
    Value* const x = node.in(0);
    if (node.outputs().size() > 1) {
        node.outputs()[1] = node.add(
            prim::Broadcast{},
            {node.scalar(1, node.opset() >= 10 ? DType::Bool : x->dtype), node.shapeOf(x)});
    }
    if (node.in(2) == nullptr) {
        return x;
    }
    const auto isZero = [&](std::size_t input) {
        return node.map(MapOp::Equal, {node.in(input), node.scalar(0, node.in(input)->dtype)},
                        DType::Bool);
    };
    Value* const isOff =
        node.in(1) != nullptr ? node.map(MapOp::BitwiseOr, {isZero(2), isZero(1)}) : isZero(2);
    return node.add(
        prim::Require{"training mode is not supported. Export the model after model.eval()"},
        {x, isOff});
}

Value* cast(OnnxNode& node) {
    return node.cast(node.in(0), node.dtype("to"));
}

Value* castLike(OnnxNode& node) {
    return node.cast(node.in(0), node.in(1)->dtype);
}

Value* bitCast(OnnxNode& node) {
    const DType to = node.dtype("to");
    if (itemSize(to) != itemSize(node.in(0)->dtype)) {
        fail("{} and {} differ in size", node.in(0)->dtype, to);
    }
    const auto compute = [to](const RoutineCall& call) {
        const NDArray x = asContiguous(call.inputs[0]);
        const NDArray result = empty(x.shape(), to == DType::Bool ? DType::UInt8 : to, call.device);
        visitType(x.dtype(), [&]<class From>(std::type_identity<From>) {
            visitType(result.dtype(), [&]<class To>(std::type_identity<To>) {
                std::copy_n(reinterpret_cast<const char*>(x.data<const From>()),
                            static_cast<std::size_t>(x.size()) * sizeof(To),
                            reinterpret_cast<char*>(result.data<To>()));
            });
        });
        return astype(result, to);
    };
    return node.addRoutine(compute, {node.in(0)}, to);
}

constexpr auto operators = std::to_array<Operator>({
    {"Constant", constant, {0, 0}, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constantOfShape, {}, "value"},
    {"Shape", shape, {}, "start end"},
    {"Size", size},
    {"Range", range, {3, 3}, "stash_type"},
    {"Identity", identity},
    {"Dropout", dropout, {1, 3}, "ratio seed", {1, 2}, 7},
    {"Cast", cast, {}, "to saturate round_mode"},
    {"BitCast", bitCast, {}, "to"},
    {"CastLike", castLike, {2, 2}, "saturate round_mode"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::value_operators
