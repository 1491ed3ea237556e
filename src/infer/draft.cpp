#include "infer/draft.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

namespace nd::detail::infer {

std::string labelOf(const Node& node) {
    return fmt::format("node \"{}\" ({})", node.name, node.type);
}

Draft::Draft(ModelSpec model) : inputs_(model.inputs) {
    for (NodeSpec& spec : model.nodes) {
        Node& node = nodes_.emplace_back();
        node.name = spec.name.empty() && !spec.outputs.empty() ? spec.outputs.front() : spec.name;
        node.opset = model.opset;
        node.attributes = std::move(spec.attributes);
        while (!spec.outputs.empty() && spec.outputs.back().empty()) {
            spec.outputs.pop_back();
        }
        node.outputs.resize(spec.outputs.size());
    }
    bindOperators(nodes_, model);
    connect(model);
    sortNodes();
    for (Node* const node : order_) {
        const auto isUsed = [](const Value* value) { return value != nullptr && value->isUsed(); };
        if (!node->erased && std::ranges::none_of(node->outputs, isUsed)) {
            erase(*node);
        }
    }
}

void Draft::connect(ModelSpec& model) {
    std::unordered_map<std::string, Value*> named;
    const auto define = [&](const std::string& name) -> Value& {
        Value& value = values_.emplace_back(Value{name});
        if (name.empty() || !named.emplace(name, &value).second) {
            fail("the model defines the name \"{}\" twice, or it is empty", name);
        }
        return value;
    };
    const auto find = [&](const std::string& name, const std::string& reader) -> Value& {
        const auto found = named.find(name);
        if (found == named.end()) {
            fail("{} needs \"{}\", which is no input, initializer or output of a node", reader,
                 name);
        }
        return *found->second;
    };
    for (const InputSpec& input : model.inputs) {
        define(input.name);
    }
    for (auto& [name, constant] : model.constants) {
        define(name).constant = std::move(constant);
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
        for (std::size_t k = 0; k < nodes_[i].outputs.size(); ++k) {
            if (const std::string& name = model.nodes[i].outputs[k]; !name.empty()) {
                nodes_[i].outputs[k] = &define(name);
                nodes_[i].outputs[k]->producer = &nodes_[i];
            }
        }
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
        Node& node = nodes_[i];
        for (const std::string& name : model.nodes[i].inputs) {
            node.inputs.push_back(name.empty() ? nullptr : &find(name, labelOf(node)));
            if (!name.empty()) {
                node.inputs.back()->readers.emplace(&node, node.inputs.size() - 1);
            }
        }
    }
    for (const std::string& name : model.outputs) {
        outputs_.push_back(&find(name, "the model's list of outputs"));
        outputs_.back()->isOutput = true;
    }
}

// A walk in depth that keeps the model's own order wherever that is valid.
void Draft::sortNodes() {
    enum class Mark : std::uint8_t { New, Open, Done };
    std::unordered_map<const Node*, Mark> marks;
    std::vector<std::pair<Node*, std::size_t>> path;
    const auto visit = [&](Node* node) {
        if (marks[node] == Mark::Open) {
            fail("the graph has a cycle through {}", labelOf(*node));
        }
        if (marks[node] == Mark::New) {
            marks[node] = Mark::Open;
            path.emplace_back(node, 0);
        }
    };
    for (Node& start : nodes_) {
        visit(&start);
        while (!path.empty()) {
            Node* const node = path.back().first;
            if (const std::size_t next = path.back().second++; next == node->inputs.size()) {
                marks[node] = Mark::Done;
                order_.push_back(node);
                path.pop_back();
            } else if (node->inputs[next] != nullptr && node->inputs[next]->producer != nullptr) {
                visit(node->inputs[next]->producer);
            }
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
        Node* const producer = value->producer;
        const auto isUsed = [](const Value* output) {
            return output != nullptr && output->isUsed();
        };
        if (producer != nullptr && !producer->erased &&
            std::ranges::none_of(producer->outputs, isUsed)) {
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

void Draft::replace(Node& node, const char* type, std::vector<Value*> inputs, Kernel kernel) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] != nullptr) {
            inputs[i]->readers.emplace(&node, i);
        }
    }
    std::swap(node.inputs, inputs);
    node.type = type;
    node.attributes.clear();
    node.kernel = std::move(kernel);
    node.sizeInputs = 0;
    release(node, inputs);
}

void Draft::redirect(Value& from, Value& to) {
    for (const auto& [reader, input] : from.readers) {
        reader->inputs[input] = &to;
    }
    to.readers.merge(from.readers);
}

Value& Draft::addConstant(NDArray constant) {
    return values_.emplace_back(Value{.constant = std::move(constant)});
}

}  // namespace nd::detail::infer
