#include "program/ir/draft.hpp"

#include <algorithm>
#include <tuple>

#include <nd/views.hpp>

#include "core/dtypes.hpp"

namespace nd::detail {
namespace {

bool isNeeded(const Node& node) {
    return std::ranges::any_of(
        node.outputs, [](const Value* output) { return output != nullptr && output->isUsed(); });
}

}  // namespace

void Value::read() {
    if (const std::shared_ptr<UnreadConstant> source = std::move(unread)) {
        if (!source->whole.defined()) {
            source->whole = reshape(source->read({0, elementCount(source->shape)}), source->shape);
        }
        constant = source->whole;
    }
}

bool Node::is(MapOp op) const noexcept {
    const auto* const map = as<prim::Map>();
    if (map == nullptr || map->op != op) {
        return false;
    }
    const DType dtype = inputs.back()->dtype;
    return map->compute == computeType(dtype) &&
           (map->result == dtype || map->result == DType::Bool) &&
           std::all_of(inputs.begin() + (op == MapOp::Where ? 1 : 0), inputs.end(),
                       [&](const Value* input) { return input->dtype == dtype; });
}

Draft::Draft(const Program& program, const ConstantMaker& makeConstant) {
    std::vector<Value*> values;
    values.reserve(program.values.size());
    for (const InputSpec& spec : program.inputs) {
        values.push_back(addInput(spec));
    }
    for (std::size_t i = 0; i < program.constants.size(); ++i) {
        values.push_back(
            makeConstant ? makeConstant(*this, i)
                         : addConstant(program.constants[i], program.values[values.size()].name));
    }
    for (const Step& step : program.steps) {
        std::vector<Value*> inputs;
        inputs.reserve(step.inputs.size());
        for (const ValueId input : step.inputs) {
            inputs.push_back(input == absent ? nullptr : values[input]);
        }
        Node& node = addNode(step.origin, step.primitive, std::move(inputs), {});
        node.routine = step.routine;
        for (const ValueId output : step.outputs) {
            node.outputs.push_back(
                output == absent
                    ? nullptr
                    : values.emplace_back(&values_.emplace_back(Value{
                          program.values[output].name, program.values[output].dtype, &node})));
        }
    }
    for (std::size_t i = 0; i < program.outputs.size(); ++i) {
        addOutput(program.outputNames[i], values[program.outputs[i]]);
    }
}

Value* Draft::addInput(InputSpec spec) {
    inputs_.push_back(&values_.emplace_back(Value{spec.name, spec.dtype}));
    specs_.push_back(std::move(spec));
    return inputs_.back();
}

Value* Draft::addConstant(NDArray constant, std::string name) {
    return &values_.emplace_back(
        Value{.name = std::move(name), .dtype = constant.dtype(), .constant = std::move(constant)});
}

Value* Draft::addConstant(std::shared_ptr<UnreadConstant> constant, std::string name) {
    return &values_.emplace_back(Value{.name = std::move(name), .unread = std::move(constant)});
}

void Draft::bindInput(std::size_t number, const Value& constant) {
    inputs_[number]->constant = constant.constant;
    inputs_[number]->unread = constant.unread;
    inputs_.erase(inputs_.begin() + static_cast<std::ptrdiff_t>(number));
    specs_.erase(specs_.begin() + static_cast<std::ptrdiff_t>(number));
}

Node& Draft::addNode(Origin origin, Primitive primitive, std::vector<Value*> inputs,
                     const std::vector<DType>& outputs) {
    Node& node = *nodes_.insert(visited_, Node{std::move(origin), primitive, std::move(inputs)});
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != nullptr) {
            node.inputs[i]->readers.emplace(&node, i);
        }
    }
    for (const DType dtype : outputs) {
        node.outputs.push_back(&values_.emplace_back(Value{.dtype = dtype, .producer = &node}));
    }
    return node;
}

void Draft::addOutput(std::string name, Value* value) {
    outputs_.push_back(value);
    outputNames_.push_back(std::move(name));
    value->isOutput = true;
}

void Draft::prune() {
    forEachNode([](Node& node) {
        if (!isNeeded(node)) {
            erase(node);
        }
    });
}

void Draft::freeUnusedInputs() {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (!inputs_[i]->isUsed()) {
            specs_[i].dimensions.reset();
        }
    }
}

void Draft::release(Node& reader, const std::vector<Value*>& inputs) {
    std::vector<std::tuple<Node*, std::size_t, Value*>> edges;
    const auto add = [&](Node& node, const std::vector<Value*>& values) {
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (values[i] != nullptr) {
                edges.emplace_back(&node, i, values[i]);
            }
        }
    };
    add(reader, inputs);
    while (!edges.empty()) {
        const auto [node, input, value] = edges.back();
        edges.pop_back();
        value->readers.erase(value->readers.find({node, input}));
        if (value->isUsed()) {
            continue;
        }
        value->constant = {};
        value->unread = nullptr;
        Node* const producer = value->producer;
        if (producer != nullptr && !producer->erased && !isNeeded(*producer)) {
            add(*producer, producer->inputs);
            *producer = {.erased = true};
        }
    }
}

void Draft::erase(Node& node) {
    for (Value* const output : node.outputs) {
        if (output != nullptr) {
            output->producer = nullptr;
        }
    }
    const std::vector<Value*> inputs = std::move(node.inputs);
    node = {.erased = true};
    release(node, inputs);
}

void Draft::replace(Node& node, const char* op, std::vector<Value*> inputs, Primitive primitive) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] != nullptr) {
            inputs[i]->readers.emplace(&node, i);
        }
    }
    std::swap(node.inputs, inputs);
    node.origin.op = op;
    node.primitive = primitive;
    release(node, inputs);
}

void Draft::redirect(Value& from, Value& to) {
    for (const auto& [reader, input] : from.readers) {
        reader->inputs[input] = &to;
    }
    to.readers.merge(from.readers);
}

}  // namespace nd::detail
