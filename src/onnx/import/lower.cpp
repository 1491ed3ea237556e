// Matching a model's nodes with the operators that nd has, and its names with values.

#include <algorithm>
#include <unordered_map>

#include "onnx/import/model_spec.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail {
namespace {

/// The newest version of ONNX's operators that nd knows.
constexpr std::int64_t newestOpset = 29;

/// Functions may call each other, so a small file could ask for any number of nodes.
constexpr int deepestNesting = 64;
constexpr std::int64_t mostInlinedNodes = 1 << 18;

struct TooLarge {};

void checkCount(const char* what, std::span<const std::string> names, Operator::Range range) {
    const std::size_t needed =
        range.most == Operator::many && !range.hasGaps ? names.size() : range.least;
    if (names.size() < range.least || names.size() > range.most ||
        std::ranges::any_of(names.first(needed), &std::string::empty)) {
        fail("it has {} {}, but needs {} that have names, and takes {}", names.size(), what,
             std::max(needed, range.least), range.most == range.least ? "no more" : "some more");
    }
}

std::span<const std::string> withoutEmptyEnd(std::span<const std::string> names) {
    while (!names.empty() && names.back().empty()) {
        names = names.first(names.size() - 1);
    }
    return names;
}

/// What all graphs of a model share.
struct Progress {
    const std::map<std::string, FunctionSpec>& functions;
    Faults faults;
    std::int64_t inlinedNodes = 0;

    void noteDamage(std::string text) {
        faults.damage = faults.damage.empty() ? std::move(text) : faults.damage;
    }
    bool hasFaults() const { return !faults.unsupported.empty() || !faults.damage.empty(); }
};

/// The names of one graph, or of one call of a function. It goes on after any fault, with stand-ins
/// for the values, to find all that is unsupported.
class Scope {
public:
    struct Setting {
        std::int64_t opset;
        const Attributes* ofCall = nullptr;  ///< null outside functions
        int depth = 0;
    };

    Scope(Progress& progress, Target& target, Setting setting)
        : progress_(progress), target_(target), setting_(setting) {
        if (setting.opset < 1 || setting.opset > newestOpset) {
            progress.faults.unsupported.insert(
                fmt::format("opset {} (the newest is {})", setting.opset, newestOpset));
        }
        if (setting.depth > deepestNesting) {
            throw TooLarge{};
        }
    }

    /// Null stands for an input that a call leaves out.
    void define(const std::string& name, Value* value) {
        define(name, {.value = value, .isLeftOut = value == nullptr});
    }

    /// Lowers the nodes, once the inputs are defined, and gives the outputs.
    std::vector<Value*> run(const GraphSpec& graph) {
        for (const auto& [name, constant] : graph.constants) {
            define(name, target_.draft.addConstant(constant, setting_.depth == 0 ? name : ""));
        }
        for (const auto& [name, constant] : graph.unread) {
            define(name, target_.draft.addConstant(constant, name));
        }
        for (const NodeSpec& node : graph.nodes) {
            for (const std::string& name : node.outputs) {
                if (!name.empty()) {
                    define(name, {.producer = &node});
                }
            }
        }
        lowerInOrder(graph.nodes);
        std::vector<Value*> outputs;
        outputs.reserve(graph.outputs.size());
        for (const InputSpec& output : graph.outputs) {
            outputs.push_back(find(output.name, "the model's list of outputs"));
        }
        return outputs;
    }

private:
    struct Named {
        Value* value = nullptr;
        const NodeSpec* producer = nullptr;
        bool isLeftOut = false;
    };

    static std::string labelOf(const NodeSpec& node) {
        return Origin{node.type.c_str(), node.name}.label();
    }

    void define(const std::string& name, Named named) {
        if (name.empty() || !names_.emplace(name, named).second) {
            progress_.noteDamage(
                fmt::format("the model defines the name \"{}\" twice, or it is empty", name));
        }
    }

    bool isLeftOut(const std::string& name) const {
        return name.empty() || (names_.contains(name) && names_.at(name).isLeftOut);
    }

    Value* find(const std::string& name, const std::string& reader) {
        const auto found = names_.find(name);
        if (found == names_.end() || found->second.isLeftOut) {
            progress_.noteDamage(
                fmt::format("{} needs \"{}\", which is no input, initializer or output of a node",
                            reader, name));
        }
        return found != names_.end() && found->second.value != nullptr
                   ? found->second.value
                   : target_.draft.addConstant(NDArray{});
    }

    std::vector<Value*> findAll(const std::vector<std::string>& names, const NodeSpec& reader) {
        std::vector<Value*> values;
        values.reserve(names.size());
        for (const std::string& name : names) {
            values.push_back(isLeftOut(name) ? nullptr : find(name, labelOf(reader)));
        }
        return values;
    }

    // A walk in depth that keeps the model's own order wherever that is valid.
    void lowerInOrder(const std::vector<NodeSpec>& nodes) {
        enum class Mark : std::uint8_t { New, Open, Done };
        std::unordered_map<const NodeSpec*, Mark> marks;
        std::vector<std::pair<const NodeSpec*, std::size_t>> path;
        const auto visit = [&](const NodeSpec* node) {
            if (marks[node] == Mark::Open) {
                progress_.noteDamage("the graph has a cycle through " + labelOf(*node));
            } else if (marks[node] == Mark::New) {
                marks[node] = Mark::Open;
                path.emplace_back(node, 0);
            }
        };
        for (const NodeSpec& start : nodes) {
            visit(&start);
            while (!path.empty()) {
                const NodeSpec& node = *path.back().first;
                const std::size_t next = path.back().second++;
                const std::size_t own = node.inputs.size();
                if (next == own + node.captured.size()) {
                    marks[&node] = Mark::Done;
                    lowerNode(node);
                    path.pop_back();
                } else if (const auto found = names_.find(next < own ? node.inputs[next]
                                                                     : node.captured[next - own]);
                           found != names_.end() && found->second.producer != nullptr) {
                    visit(found->second.producer);
                }
            }
        }
    }

    Attributes attributesOf(const NodeSpec& node) const {
        Attributes attributes = node.attributes;
        for (const auto& [own, ofCall] : node.references) {
            if (setting_.ofCall != nullptr && setting_.ofCall->contains(ofCall)) {
                attributes.emplace(own, setting_.ofCall->at(ofCall));
            }
        }
        return attributes;
    }

    bool isSupported(const Operator* op, const NodeSpec& node, const Attributes& attributes) {
        std::set<std::string>& unsupported = progress_.faults.unsupported;
        if (op == nullptr || setting_.opset < op->oldestOpset) {
            unsupported.insert(op == nullptr ? "operator " + node.type
                                             : fmt::format("{} in its form before opset {}",
                                                           op->type, op->oldestOpset));
            return false;
        }
        bool knowsAll = true;
        for (const auto& [name, value] : attributes) {
            if (!op->knows(name)) {
                unsupported.insert(fmt::format("{} with the attribute {}", op->type, name));
                knowsAll = false;
            }
        }
        return knowsAll;
    }

    std::vector<Value*> inlineCall(const NodeSpec& call, const FunctionSpec& function,
                                   Attributes attributes) {
        const GraphSpec& graph = function.graph;
        progress_.inlinedNodes += std::ssize(graph.nodes) + std::ssize(graph.inputs) + 1;
        if (progress_.inlinedNodes > mostInlinedNodes) {
            throw TooLarge{};
        }
        if (call.inputs.size() > graph.inputs.size() ||
            call.outputs.size() > graph.outputs.size()) {
            fail("it has more inputs or outputs than its function");
        }
        attributes.insert(function.defaults.begin(), function.defaults.end());
        Scope inner{progress_, target_, {function.opset, &attributes, setting_.depth + 1}};
        std::vector<Value*> inputs = findAll(call.inputs, call);
        inputs.resize(graph.inputs.size());
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            inner.define(graph.inputs[i].name, inputs[i]);
        }
        return inner.run(graph);
    }

    Body lowerBody(const GraphSpec& graph, const std::vector<Form>& forms, const NodeSpec& owner) {
        progress_.inlinedNodes += setting_.ofCall != nullptr ? std::ssize(graph.nodes) : 0;
        if (forms.size() != graph.inputs.size()) {
            fail("its graph has {} inputs, but is given {}", graph.inputs.size(), forms.size());
        }
        Draft draft;
        Target target{draft};
        Scope inner{progress_, target, {setting_.opset, setting_.ofCall, setting_.depth + 1}};
        for (std::size_t i = 0; i < forms.size(); ++i) {
            inner.define(graph.inputs[i].name, target.addInput(graph.inputs[i].name, forms[i]));
        }
        std::set<std::string> own;  // the owner's other graph may capture such a name
        for (const NodeSpec& node : graph.nodes) {
            own.insert(node.outputs.begin(), node.outputs.end());
        }
        for (const std::string& name : owner.captured) {
            Value* const value =
                isLeftOut(name) ? nullptr
                                : target.addInput(name, target_.formOf(find(name, labelOf(owner))));
            if (!own.contains(name) && !graph.constants.contains(name) &&
                !inner.names_.contains(name)) {
                inner.define(name, value);
            }
        }
        Body body{.declared = graph.outputs};
        for (Value* const output : inner.run(graph)) {
            body.outputs.push_back(target.formOf(output));
            for (Value* const part : target.partsOf({output})) {
                draft.addOutput({}, part);
            }
        }
        if (!progress_.hasFaults()) {
            body.program = std::make_shared<const Program>(std::move(draft).finish());
        }
        return body;
    }

    std::vector<Value*> compose(const Operator& op, const NodeSpec& spec,
                                const Attributes& attributes) {
        const std::span outputs = withoutEmptyEnd(spec.outputs);
        std::vector<std::string> inputs = spec.inputs;
        std::ranges::replace_if(
            inputs, [&](const std::string& name) { return isLeftOut(name); }, "");
        checkCount("inputs", op.inputs.most == Operator::many ? inputs : withoutEmptyEnd(inputs),
                   op.inputs);
        checkCount("outputs", outputs, op.outputs);
        std::vector<Value*> captured = findAll(spec.captured, spec);
        std::erase(captured, nullptr);
        OnnxNode node{
            target_,
            {op.type, spec.name},
            setting_.opset,
            attributes,
            findAll(inputs, spec),
            outputs.size(),
            {std::move(captured), [&](const GraphSpec& graph, const std::vector<Form>& forms) {
                 return lowerBody(graph, forms, spec);
             }}};
        Value* const first = op.compose(node);
        if (!node.outputs().empty()) {
            node.outputs()[0] = first;
        }
        return node.outputs();
    }

    void lowerNode(const NodeSpec& spec) try {
        const Attributes attributes = attributesOf(spec);
        const auto function = progress_.functions.find(spec.type);
        const Operator* const op = findOperator(spec.type);
        if (function == progress_.functions.end() && !isSupported(op, spec, attributes)) {
            return;
        }
        const std::vector<Value*> values = function != progress_.functions.end()
                                               ? inlineCall(spec, function->second, attributes)
                                               : compose(*op, spec, attributes);
        for (std::size_t i = 0; i < spec.outputs.size(); ++i) {
            if (const std::string& name = spec.outputs[i]; !name.empty()) {
                if (i >= values.size() || values[i] == nullptr) {
                    fail<Unsupported>("output {}", i);
                }
                Value* const value = names_.at(name).value = values[i];
                value->name =
                    value->name.empty() && !value->constant.defined() ? name : value->name;
            }
        }
    } catch (const OutOfMemoryError&) {
        throw;
    } catch (const Unsupported& error) {
        progress_.faults.unsupported.insert(fmt::format("{} with {}", spec.type, error.what()));
    } catch (const Error& error) {
        progress_.noteDamage(labelOf(spec) + ": " + error.what());
    }

    Progress& progress_;
    Target& target_;
    Setting setting_;
    std::unordered_map<std::string, Named> names_;
};

}  // namespace

// It takes the model by value, so that the draft alone holds the constants afterwards.
Faults lower(ModelSpec model, Draft& draft) try {
    Progress progress{model.functions, {std::move(model.unsupported)}};
    Target target{draft};
    Scope scope{progress, target, {model.opset}};
    for (const InputSpec& input : model.graph.inputs) {
        scope.define(input.name, draft.addInput(input));
    }
    const std::vector<Value*> outputs = scope.run(model.graph);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const std::string& name = model.graph.outputs[i].name;
        draft.addOutput(name, outputs[i]);
        if (target.formOf(outputs[i]).kind != Form::Kind::Tensor) {
            progress.faults.unsupported.insert(
                fmt::format("output \"{}\", which is no tensor", name));
        }
    }
    draft.prune();
    draft.freeUnusedInputs();
    return progress.faults;
} catch (const TooLarge&) {
    fail("its functions and graphs nest more than {} deep, or inline more than {} nodes",
         deepestNesting, mostInlinedNodes);
}

}  // namespace nd::detail
