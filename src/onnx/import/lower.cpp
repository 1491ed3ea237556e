// Matching a model's nodes with the operators that nd has, and its names with values.

#include <algorithm>
#include <iterator>
#include <set>
#include <unordered_map>

#include <fmt/ranges.h>

#include "onnx/import/model_spec.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail {
namespace {

/// The newest version of ONNX's operators that nd knows.
constexpr std::int64_t newestOpset = 26;

const Operator* findOperator(std::string_view type) {
    for (const auto family :
         {elementwiseOperators, valueOperators, movementOperators, reductionOperators,
          networkOperators, quantizedOperators, recurrentOperators}) {
        const auto found = std::ranges::find(family(), type, &Operator::type);
        if (found != family().end()) {
            return &*found;
        }
    }
    return nullptr;
}

bool knows(const Operator& op, std::string_view attribute) {
    for (std::string_view rest = op.attributes; !rest.empty();) {
        const std::size_t end = std::min(rest.find(' '), rest.size());
        if (rest.substr(0, end) == attribute) {
            return true;
        }
        rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return false;
}

void checkCount(const char* what, const std::vector<std::string>& names, Operator::Range range) {
    const std::size_t needed = range.most == Operator::many ? names.size() : range.least;
    if (names.size() < range.least || names.size() > range.most ||
        std::ranges::any_of(std::span{names}.first(needed), &std::string::empty)) {
        fail("it has {} {}, but needs {} that have names, and takes {}", names.size(), what,
             std::max(needed, range.least), range.most == range.least ? "no more" : "some more");
    }
}

/// nd has no sequences, but a split whose parts are only taken one by one needs none. One that has
/// any other use stays, and is refused.
void dissolveSplits(ModelSpec& model) {
    std::unordered_map<std::string, const NodeSpec*> splits;
    for (const NodeSpec& node : model.nodes) {
        if (node.type == "SplitToSequence" && !node.inputs.empty() && node.outputs.size() == 1) {
            splits.emplace(node.outputs[0], &node);
        }
    }
    std::set<std::string> read{model.outputs.begin(), model.outputs.end()};
    for (NodeSpec& node : model.nodes) {
        if (node.type == "SequenceAt" && node.inputs.size() == 2 &&
            splits.contains(node.inputs[0])) {
            const NodeSpec& split = *splits.at(node.inputs[0]);
            node.type = partOfSplit;
            node.inputs[0] = split.inputs[0];
            node.inputs.insert(node.inputs.end(), split.inputs.begin() + 1, split.inputs.end());
            node.attributes.insert(split.attributes.begin(), split.attributes.end());
        }
        std::ranges::copy_if(node.inputs, std::inserter(read, read.end()),
                             [&](const std::string& name) { return splits.contains(name); });
    }
    std::erase_if(model.nodes, [&](const NodeSpec& node) {
        return node.type == "SplitToSequence" && node.outputs.size() == 1 &&
               !read.contains(node.outputs[0]);
    });
}

/// It goes on after any fault, with stand-ins for the values, to find all that is unsupported.
class Lowering {
public:
    Lowering(ModelSpec& model, Draft& draft)
        : model_(model),
          draft_(draft),
          unsupported_(model.unsupported.begin(), model.unsupported.end()) {}

    void run() {
        if (model_.opset < 1 || model_.opset > newestOpset) {
            unsupported_.insert(
                fmt::format("opset {} (the newest is {})", model_.opset, newestOpset));
        }
        for (const InputSpec& input : model_.inputs) {
            define(input.name, {draft_.addInput(input)});
        }
        for (auto& [name, constant] : model_.constants) {
            define(name, {draft_.addConstant(std::move(constant), name)});
        }
        for (NodeSpec& node : model_.nodes) {
            node.name =
                node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
            while (!node.outputs.empty() && node.outputs.back().empty()) {
                node.outputs.pop_back();
            }
            for (const std::string& name : node.outputs) {
                if (!name.empty()) {
                    define(name, {nullptr, &node});
                }
            }
        }
        lowerInOrder();
        for (const std::string& name : model_.outputs) {
            draft_.addOutput(name, find(name, "the model's list of outputs"));
        }
        if (!unsupported_.empty()) {
            fail("the model needs what nd does not support: {}",
                 fmt::to_string(fmt::join(unsupported_, "; ")));
        }
        if (!damage_.empty()) {
            fail("{}", damage_);
        }
    }

private:
    struct Named {
        Value* value = nullptr;
        const NodeSpec* producer = nullptr;
    };

    static std::string labelOf(const NodeSpec& node) {
        return Origin{node.type.c_str(), node.name}.label();
    }

    void noteDamage(std::string text) { damage_ = damage_.empty() ? std::move(text) : damage_; }

    void define(const std::string& name, Named named) {
        if (name.empty() || !names_.emplace(name, named).second) {
            noteDamage(
                fmt::format("the model defines the name \"{}\" twice, or it is empty", name));
        }
    }

    Value* find(const std::string& name, const std::string& reader) {
        const auto found = names_.find(name);
        if (found == names_.end()) {
            noteDamage(
                fmt::format("{} needs \"{}\", which is no input, initializer or output of a node",
                            reader, name));
        }
        return found != names_.end() && found->second.value != nullptr ? found->second.value
                                                                       : draft_.addConstant({});
    }

    // A walk in depth that keeps the model's own order wherever that is valid.
    void lowerInOrder() {
        enum class Mark : std::uint8_t { New, Open, Done };
        std::unordered_map<const NodeSpec*, Mark> marks;
        std::vector<std::pair<const NodeSpec*, std::size_t>> path;
        const auto visit = [&](const NodeSpec* node) {
            if (marks[node] == Mark::Open) {
                noteDamage("the graph has a cycle through " + labelOf(*node));
            } else if (marks[node] == Mark::New) {
                marks[node] = Mark::Open;
                path.emplace_back(node, 0);
            }
        };
        for (const NodeSpec& start : model_.nodes) {
            visit(&start);
            while (!path.empty()) {
                const NodeSpec* const node = path.back().first;
                if (const std::size_t next = path.back().second++; next == node->inputs.size()) {
                    marks[node] = Mark::Done;
                    lowerNode(*node);
                    path.pop_back();
                } else if (const auto found = names_.find(node->inputs[next]);
                           found != names_.end() && found->second.producer != nullptr) {
                    visit(found->second.producer);
                }
            }
        }
    }

    const Operator* supportedOperator(const NodeSpec& node) {
        const Operator* const op = findOperator(node.type);
        if (op == nullptr || model_.opset < op->oldestOpset) {
            unsupported_.insert(op == nullptr ? "operator " + node.type
                                              : fmt::format("{} in its form before opset {}",
                                                            op->type, op->oldestOpset));
            return nullptr;
        }
        bool knowsAll = true;
        for (const auto& [name, value] : node.attributes) {
            if (!knows(*op, name)) {
                unsupported_.insert(fmt::format("{} with the attribute {}", op->type, name));
                knowsAll = false;
            }
        }
        return knowsAll ? op : nullptr;
    }

    void lowerNode(const NodeSpec& spec) try {
        const Operator* const op = supportedOperator(spec);
        if (op == nullptr) {
            return;
        }
        checkCount("inputs", spec.inputs, op->inputs);
        checkCount("outputs", spec.outputs, op->outputs);
        std::vector<Value*> inputs;
        inputs.reserve(spec.inputs.size());
        for (const std::string& name : spec.inputs) {
            inputs.push_back(name.empty() ? nullptr : find(name, labelOf(spec)));
        }
        OnnxNode node{draft_,          {op->type, spec.name}, model_.opset,
                      spec.attributes, std::move(inputs),     spec.outputs.size()};
        Value* const first = op->compose(node);
        for (std::size_t i = 0; i < spec.outputs.size(); ++i) {
            if (const std::string& name = spec.outputs[i]; !name.empty()) {
                Value* const value = names_.at(name).value = i == 0 ? first : node.outputs()[i];
                value->name =
                    value->name.empty() && !value->constant.defined() ? name : value->name;
            }
        }
    } catch (const OutOfMemoryError&) {
        throw;
    } catch (const Unsupported& error) {
        unsupported_.insert(fmt::format("{} with {}", spec.type, error.what()));
    } catch (const Error& error) {
        noteDamage(labelOf(spec) + ": " + error.what());
    }

    ModelSpec& model_;
    Draft& draft_;
    std::unordered_map<std::string, Named> names_;
    std::set<std::string> unsupported_;
    std::string damage_;
};

}  // namespace

void lower(ModelSpec model, Draft& draft) {
    dissolveSplits(model);
    Lowering{model, draft}.run();
    draft.prune();
    draft.freeUnusedInputs();
}

}  // namespace nd::detail
