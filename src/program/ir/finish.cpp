// The step from a draft to a program.

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/format.hpp"
#include "program/ir/draft.hpp"

namespace nd::detail {
namespace {

std::vector<Program::Tie> tiesOf(const std::vector<InputSpec>& inputs) {
    std::vector<Program::Tie> ties;
    std::map<std::string, std::pair<std::size_t, std::size_t>> firsts;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        std::size_t axis = 0;
        for (const auto& dimension :
             inputs[input].dimensions.value_or(std::vector<DimensionSpec>{})) {
            const auto [first, isNew] = firsts.try_emplace(dimension.name, input, axis);
            if (!isNew && !dimension.name.empty()) {
                ties.push_back({input, axis, first->second.first, first->second.second});
            }
            ++axis;
        }
    }
    return ties;
}

/// Finds the steps whose results follow from shapes, and any shape that follows from elements.
class ShapeTracker {
public:
    bool followsShapes(const Node& node, std::string& unbounded) {
        const auto isKnown = [&](const Value* value) {
            return value == nullptr || value->constant.defined() || known_.contains(value);
        };
        const unsigned sizeInputs = node.primitive.sizeInputs();
        for (std::size_t i = 0; i < node.inputs.size() && sizeInputs >> i != 0; ++i) {
            if (contains(sizeInputs, i) && !isKnown(node.inputs[i]) && unbounded.empty()) {
                unbounded =
                    fmt::format("the shape of the result of {} depends on the elements of \"{}\"",
                                node.origin.label(), node.inputs[i]->name);
            }
        }
        if (node.routine != nullptr && unbounded.empty()) {
            unbounded = fmt::format("only a run tells what {} does", node.origin.label());
        }
        // A recurrent node may carry its state from run to run.
        const bool staysOnDevice =
            node.as<prim::Recurrence>() != nullptr || node.hasPackedWeights();
        const bool follows =
            unbounded.empty() && !staysOnDevice &&
            (node.as<prim::ShapeOf>() != nullptr || std::ranges::all_of(node.inputs, isKnown));
        if (follows) {
            known_.insert(node.outputs.begin(), node.outputs.end());
        }
        return follows;
    }

private:
    std::unordered_set<const Value*> known_;
};

bool extendsCache(const Node& node) {
    const auto* const concat = node.as<prim::Concat>();
    if (concat == nullptr || concat->stacks || node.inputs.size() != 2) {
        return false;
    }
    const Value& past = *node.inputs[0];
    return node.output()->isOutput && past.producer == nullptr && !past.constant.defined() &&
           past.dtype == concat->result;
}

void markLastUses(Program& program, ValueId firstResult) {
    std::vector<bool> neededLater(program.values.size());
    for (const ValueId output : program.outputs) {
        neededLater[output] = true;
    }
    for (std::size_t number = program.steps.size(); number-- > 0;) {
        Step& step = program.steps[number];
        for (const ValueId input : step.inputs) {
            if (input != absent && input >= firstResult && !neededLater[input]) {
                neededLater[input] = true;
                step.lastUses.push_back(input);
            }
        }
    }
}

}  // namespace

Program Draft::finish() && {
    prune();
    Program program{.inputs = specs_, .ties = tiesOf(specs_), .outputNames = outputNames_};
    std::unordered_map<const Value*, ValueId> ids;
    const auto define = [&](const Value* value) {
        program.values.push_back({value->name, value->dtype});
        return ids[value] = static_cast<ValueId>(program.values.size() - 1);
    };
    std::ranges::for_each(inputs_, define);
    for (Value& value : values_) {
        if (value.isUsed()) {
            value.read();
        }
        if (value.constant.defined() && value.isUsed()) {
            define(&value);
            program.constants.push_back(value.constant);
        }
    }
    const auto firstResult = static_cast<ValueId>(program.values.size());
    ShapeTracker tracker;
    forEachNode([&](const Node& node) {
        Step step{node.origin, node.origin.label(), node.primitive};
        for (const Value* const input : node.inputs) {
            step.inputs.push_back(input == nullptr ? absent : ids.at(input));
        }
        for (const Value* const output : node.outputs) {
            step.outputs.push_back(output != nullptr && output->isUsed() ? define(output) : absent);
        }
        step.followsShapes = tracker.followsShapes(node, program.unbounded);
        step.extendsCache = extendsCache(node);
        step.routine = node.routine;
        program.hasCaches = program.hasCaches || step.extendsCache;
        program.steps.push_back(std::move(step));
    });
    for (const Value* const output : outputs_) {
        program.outputs.push_back(ids.at(output));
    }
    markLastUses(program, firstResult);
    return program;
}

}  // namespace nd::detail
