// Branches and loops.

#include <algorithm>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/views.hpp>

#include "array/value_table.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::control_operators {
namespace {

template <class T>
T onlyElement(const NDArray& x, const char* what) {
    if (x.size() != 1) {
        fail("{} must be one number, but has the shape {}", what, x.shape());
    }
    return x.item<T>();
}

Value* deliver(OnnxNode& node, std::vector<Value*> results) {
    if (results.empty() || results.size() < node.outputs().size()) {
        fail("it has {} outputs, but its graph gives {}", node.outputs().size(), results.size());
    }
    node.outputs() = std::move(results);
    return node.outputs()[0];
}

Value* branch(OnnxNode& node) {
    const Body yes = node.body("then_branch", {});
    const Body no = node.body("else_branch", {});
    if (yes.outputs != no.outputs) {
        fail("its branches differ in the number or the types of their outputs");
    }
    const auto run = [](const RoutineCall& call) {
        call.runBody(onlyElement<bool>(call.inputs[0], "the condition") ? 0 : 1, {}, call.results);
    };
    return deliver(node, node.addRoutine({run, {yes.program, no.program}},
                                         {node.in(0, Kinds::Bools)}, yes.outputs));
}

/// An output that has a slice from each turn of a loop.
struct Collected {
    DType dtype;
    Shape declared;  ///< of a slice, with 0 for an open length; it counts if there is no turn
    std::int64_t axis = 0;
    bool isReversed = false;

    NDArray from(std::vector<NDArray>& slices, Device device) const {
        if (slices.empty()) {
            return slice(expandDims(zeros(declared, dtype, device), axis), {0, 0}, axis);
        }
        if (isReversed) {
            std::ranges::reverse(slices);
        }
        return stack(slices, axis);
    }
};

/// The outputs of a body after the carried ones, which start at `carriedAt`.
std::vector<Collected> collectedBy(const Body& body, std::size_t carriedAt,
                                   std::span<const Form> carried) {
    const std::size_t first = carriedAt + carried.size();
    if (body.outputs.size() < first ||
        !std::ranges::equal(std::span{body.outputs}.subspan(carriedAt, carried.size()), carried)) {
        fail("its graph must give back the values that it carries, with their types");
    }
    std::vector<Collected> all;
    for (std::size_t i = first; i < body.outputs.size(); ++i) {
        if (body.outputs[i].kind != Form::Kind::Tensor) {
            fail("it can only collect tensors");
        }
        Collected& each = all.emplace_back(Collected{body.outputs[i].dtype});
        for (const auto& dimension :
             body.declared[i].dimensions.value_or(std::vector<DimensionSpec>{})) {
            each.declared.append(dimension.length.value_or(0));
        }
    }
    return all;
}

/// The turns of a Loop or a Scan. The body's outputs end with the carried parts and then the
/// slices.
class Turns {
public:
    Turns(const RoutineCall& call, const std::vector<Collected>& collected, std::size_t bodyOutputs)
        : call_(call), collected_(collected), outputs_(bodyOutputs), slices_(collected.size()) {}

    std::span<NDArray> carried() const {
        return call_.results.first(call_.results.size() - collected_.size());
    }

    /// Runs the body on `before`, the carried parts and `after`. Returns its first output.
    NDArray take(ArrayList before, ArrayList after) {
        std::vector<NDArray>& inputs = inputs_.values();
        for (const auto part :
             {std::span<const NDArray>{before}, std::span<const NDArray>{carried()},
              std::span<const NDArray>{after}}) {
            inputs.insert(inputs.end(), part.begin(), part.end());
        }
        const std::span outputs{outputs_.values()};
        call_.runBody(0, inputs, outputs);
        inputs.clear();
        NDArray first = outputs[0];
        const std::span own = outputs.last(call_.results.size());
        std::ranges::move(own.first(carried().size()), carried().begin());
        for (std::size_t i = 0; i < slices_.size(); ++i) {
            // A view would keep all of the array that it is a part of.
            slices_[i].push_back(std::exchange(own[carried().size() + i], {}).dup());
        }
        return first;
    }

    void finish() {
        for (std::size_t i = 0; i < slices_.size(); ++i) {
            call_.results[carried().size() + i] = collected_[i].from(slices_[i], call_.device);
        }
    }

private:
    const RoutineCall& call_;
    const std::vector<Collected>& collected_;
    ValueTable inputs_{0};
    ValueTable outputs_;
    std::vector<std::vector<NDArray>> slices_;
};

// Without a condition as its input, ONNX Runtime still heeds the body's, and so does this.
Value* loop(OnnxNode& node) {
    std::vector<Form> forms{{DType::Int64}, {DType::Bool}};
    std::vector<Value*> inputs{node.any(0), node.any(1)};
    while (inputs.size() < node.inputCount()) {
        if (inputs.emplace_back(node.any(inputs.size())) == nullptr) {
            fail("a value that it carries is left out");
        }
        forms.push_back(node.formOf(inputs.back()));
    }
    const Body body = node.body("body", forms);
    node.in(0, Kinds::Integers);
    node.in(1, Kinds::Bools);
    const std::vector<Collected> collected = collectedBy(body, 1, std::span{forms}.subspan(2));
    if (body.outputs[0] != forms[1]) {
        fail("the first output of its graph must be the condition");
    }
    const auto run = [collected](const RoutineCall& call) {
        const NDArray& limit = call.inputs[0];
        const std::int64_t most =
            limit.defined() ? onlyElement<std::int64_t>(limit, "the trip count") : INT64_MAX;
        NDArray goesOn = call.inputs[1].defined() ? call.inputs[1] : full({}, true, call.device);
        Turns turns{call, collected, call.results.size() + 1};
        std::ranges::copy(call.inputs.subspan(2), turns.carried().begin());
        for (std::int64_t turn = 0; turn < most && onlyElement<bool>(goesOn, "the condition");
             ++turn) {
            goesOn = turns.take({full({}, turn, call.device), goesOn}, {});
        }
        turns.finish();
    };
    return deliver(node, node.addRoutine({run, {body.program}}, inputs,
                                         {body.outputs.begin() + 1, body.outputs.end()}));
}

/// One for each input or output that is scanned, and 0 by default.
std::vector<std::int64_t> forEachScanned(const OnnxNode& node, const char* attribute,
                                         std::size_t count) {
    std::vector<std::int64_t> values = node.integers(attribute);
    if (!values.empty() && values.size() != count) {
        fail("{} needs {} values", attribute, count);
    }
    values.resize(count);
    return values;
}

Value* scan(OnnxNode& node) {
    const auto scanned = static_cast<std::size_t>(node.count("num_scan_inputs"));
    if (scanned > node.inputCount()) {
        fail("it has fewer inputs than it is to scan");
    }
    std::vector<Value*> inputs;
    std::vector<Form> forms;
    while (inputs.size() < node.inputCount()) {
        forms.push_back({inputs.emplace_back(node.in(inputs.size()))->dtype});
    }
    const Body body = node.body("body", forms);
    std::vector<Collected> collected =
        collectedBy(body, 0, std::span{forms}.first(forms.size() - scanned));
    const auto outputAxes = forEachScanned(node, "scan_output_axes", collected.size());
    const auto outputDirections = forEachScanned(node, "scan_output_directions", collected.size());
    for (std::size_t i = 0; i < collected.size(); ++i) {
        collected[i].axis = outputAxes[i];
        collected[i].isReversed = outputDirections[i] != 0;
    }
    const auto run = [collected, axes = forEachScanned(node, "scan_input_axes", scanned),
                      directions = forEachScanned(node, "scan_input_directions", scanned)](
                         const RoutineCall& call) {
        Turns turns{call, collected, call.results.size()};
        std::ranges::copy(call.inputs.first(turns.carried().size()), turns.carried().begin());
        std::vector<NDArray> sources;
        for (const NDArray& x : call.inputs.last(axes.size())) {
            const NDArray rows = moveAxis(x, axes[sources.size()], 0);
            sources.push_back(directions[sources.size()] != 0 ? flip(rows, 0) : rows);
            if (rows.shape()[0] != sources[0].shape()[0]) {
                fail("it scans axes of the lengths {} and {}", sources[0].shape()[0],
                     rows.shape()[0]);
            }
        }
        std::vector<NDArray> slices(sources.size());
        for (std::int64_t turn = 0; turn < sources[0].shape()[0]; ++turn) {
            std::ranges::transform(sources, slices.begin(),
                                   [&](const NDArray& x) { return x[turn]; });
            turns.take({}, slices);
        }
        turns.finish();
    };
    return deliver(node, node.addRoutine({run, {body.program}}, inputs, body.outputs));
}

constexpr Operator::Range several{1, Operator::many, true};

constexpr auto operators = std::to_array<Operator>({
    {"If", branch, {}, "else_branch then_branch", several},
    {"Loop", loop, {0, Operator::many, true}, "body", several},
    {"Scan",
     scan,
     {1, Operator::many},
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     several,
     9},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::control_operators
