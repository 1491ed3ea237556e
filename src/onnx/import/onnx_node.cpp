#include "onnx/import/onnx_node.hpp"

#include <algorithm>

#include <nd/creation.hpp>
#include <nd/views.hpp>

#include "core/dtypes.hpp"
#include "onnx/import/dtypes.hpp"

namespace nd::detail {

std::int64_t OnnxNode::integer(std::string_view attribute, std::int64_t otherwise) const {
    const auto* const value = find<std::int64_t>(attribute);
    return value != nullptr ? *value : otherwise;
}

std::int64_t OnnxNode::integer(std::string_view attribute) const {
    if (!attributes_.contains(attribute)) {
        fail<Unsupported>("no attribute {}", attribute);
    }
    return integer(attribute, 0);
}

bool OnnxNode::flag(std::string_view attribute, bool otherwise) const {
    return integer(attribute, otherwise ? 1 : 0) != 0;
}

float OnnxNode::number(std::string_view attribute, float otherwise) const {
    const auto* const value = find<float>(attribute);
    return value != nullptr ? *value : otherwise;
}

std::int64_t OnnxNode::count(std::string_view attribute,
                             std::optional<std::int64_t> otherwise) const {
    const std::int64_t value = otherwise ? integer(attribute, *otherwise) : integer(attribute);
    if (value < 1 || value > INT32_MAX) {
        fail<Unsupported>("{} = {}", attribute, value);
    }
    return value;
}

DType OnnxNode::dtype(std::string_view attribute, std::optional<DType> otherwise) const {
    const std::int64_t number = otherwise ? integer(attribute, 0) : integer(attribute);
    const std::optional<DType> found = number == 0 ? otherwise : dtypeOfOnnx(number);
    if (!found) {
        fail<Unsupported>("{} = {}, a dtype that nd lacks", attribute, number);
    }
    return *found;
}

std::vector<std::int64_t> OnnxNode::integers(std::string_view attribute) const {
    const auto* const values = find<std::vector<std::int64_t>>(attribute);
    return values != nullptr ? *values : std::vector<std::int64_t>{};
}

std::size_t OnnxNode::choice(std::string_view attribute,
                             std::span<const std::string_view> choices) const {
    const auto* const value = find<std::string>(attribute);
    const auto found = value == nullptr ? choices.begin() : std::ranges::find(choices, *value);
    if (found == choices.end()) {
        fail<Unsupported>("{} = \"{}\"", attribute, value == nullptr ? "" : *value);
    }
    return static_cast<std::size_t>(found - choices.begin());
}

Value* OnnxNode::in(std::size_t input, Kinds kinds) const {
    Value* const value = any(input);
    if (value != nullptr && formOf(value).kind != Form::Kind::Tensor) {
        fail("input {} must be a tensor", input);
    }
    if (value != nullptr &&
        !contains(static_cast<unsigned>(kinds), static_cast<unsigned>(kindOf(value->dtype)))) {
        fail("it does not take {} there", value->dtype);
    }
    return value;
}

Value* OnnxNode::like(std::size_t input, std::size_t other) const {
    Value* const value = in(input);
    if (value != nullptr && value->dtype != in(other)->dtype) {
        fail("the inputs must have one dtype, but are {} and {}", in(other)->dtype, value->dtype);
    }
    return value;
}

Value* OnnxNode::listed(std::string_view attribute, std::size_t input) const {
    Value* const given = in(input, Kinds::Integers);
    return given == nullptr && attributes_.contains(attribute) ? list(integers(attribute)) : given;
}

Value* OnnxNode::list(const std::vector<std::int64_t>& values) const {
    return constant(array(values));
}

Value* OnnxNode::scalar(Scalar value, DType dtype) const {
    return constant(astype(full({}, value), dtype));
}

std::vector<Value*> OnnxNode::addWithResults(const Primitive& primitive,
                                             const std::vector<Value*>& inputs,
                                             const std::vector<DType>& results) const {
    return draft().addNode(origin_, primitive, inputs, results).outputs;
}

Value* OnnxNode::add(const Primitive& primitive, const std::vector<Value*>& inputs,
                     std::optional<DType> result) const {
    return addWithResults(primitive, inputs, {result.value_or(inputs[0]->dtype)})[0];
}

Value* OnnxNode::map(MapOp op, const std::vector<Value*>& operands,
                     std::optional<DType> result) const {
    const DType dtype = operands[op == MapOp::Where ? 1 : 0]->dtype;
    return add(prim::Map{op, computeType(dtype), result.value_or(dtype)}, operands,
               result.value_or(dtype));
}

Value* OnnxNode::cast(Value* x, DType dtype) const {
    return x->dtype == dtype ? x : add(prim::Cast{dtype}, {x}, dtype);
}

Value* OnnxNode::axesFrom(Value* x, std::int64_t axis) const {
    Value* const rank = lengthOf(shapeOf(x), 0);
    Value* const hasEnough =
        map(MapOp::LessEqual, {scalar(axis < 0 ? -std::max(axis, -INT64_MAX) : axis), rank},
            DType::Bool);
    return add(prim::Range{},
               {add(prim::Require{"its input has too few dimensions"}, {scalar(axis), hasEnough}),
                axis < 0 ? scalar(0) : rank, scalar(1)});
}

Body OnnxNode::body(std::string_view attribute, const std::vector<Form>& inputs) const {
    const auto* const graph = find<std::shared_ptr<const GraphSpec>>(attribute);
    if (graph == nullptr) {
        fail<Unsupported>("no attribute {}", attribute);
    }
    return surroundings_.lower(**graph, inputs);
}

std::vector<Value*> OnnxNode::addRoutine(Routine routine, const std::vector<Value*>& inputs,
                                         const std::vector<Form>& results) const {
    std::vector<Value*> parts = target_.partsOf(inputs);
    if (!routine.bodies.empty()) {
        const std::vector<Value*> captured = target_.partsOf(surroundings_.captured);
        parts.insert(parts.end(), captured.begin(), captured.end());
        routine.captured = captured.size();
    }
    std::vector<DType> dtypes;
    for (const Form& form : results) {
        dtypes.push_back(form.dtype);
        dtypes.resize(dtypes.size() + form.partCount() - 1, DType::Int64);
    }
    Node& node = draft().addNode(origin_, prim::None{}, std::move(parts), dtypes);
    node.routine = std::make_shared<const Routine>(std::move(routine));
    return target_.join(node.outputs, results);
}

Value* OnnxNode::addRoutine(std::function<NDArray(const RoutineCall&)> compute,
                            const std::vector<Value*>& inputs, DType result) const {
    const auto run = [own = std::move(compute)](const RoutineCall& call) {
        call.results[0] = own(call);
    };
    return addRoutine(Routine{run}, inputs, std::vector{Form{result}})[0];
}

}  // namespace nd::detail
