#include "trace/traced_program.hpp"

#include <nd/autograd.hpp>
#include <nd/workspace_manager.hpp>

#include "core/fail.hpp"
#include "primitive/apply.hpp"
#include "trace/generalize.hpp"
#include "trace/length_check.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "trace";

/// A trace on elements that all differ from the examples', if the function takes those. It shows a
/// use of the inputs that the recorder cannot see, as on another thread.
Trace traceOtherElements(const TracedFunction& function, ArrayList examples, Snapshots& snapshots) {
    std::vector<NDArray> others;
    for (const NDArray& example : examples) {
        const NDArray truth = compactCopy(op, example, DType::Bool);
        const NDArray negated =
            apply(op, prim::Map{MapOp::BitwiseNot, DType::Bool, DType::Bool}, {truth});
        others.push_back(compactCopy(op, negated, example.dtype()));
    }
    try {
        return recordTrace(function, others, snapshots);
    } catch (const std::exception&) {
        return recordTrace(function, examples, snapshots);
    }
}

/// A trace of the examples that equals `earlier`. One run may differ, since it may fill a cache.
Trace traceAgain(const Trace& earlier, const TracedFunction& function, ArrayList examples,
                 Snapshots& snapshots, int attempts) {
    Trace trace = recordTrace(function, examples, snapshots);
    const std::optional<Origin> origin = findDifference(earlier, trace, Compare::StepsAndConstants);
    if (origin && attempts == 1) {
        fail<Untraceable>(
            "{}: it computes something else from call to call, with inputs of the same shapes. "
            "Does it have a counter or other state in C++, or use another thread?",
            origin->name.empty() ? "a layer" : fmt::format("layer \"{}\"", origin->name));
    }
    return origin ? traceAgain(earlier, function, examples, snapshots, attempts - 1) : trace;
}

/// In real time an unchecked axis is left to the guard, whose message has the remedy.
std::vector<Value*> addInputs(Draft& draft, const InputFindings& lengths,
                              const Signature& signature, ArrayList examples, bool longer) {
    std::vector<Value*> inputs;
    for (std::size_t i = 0; i < examples.size(); ++i) {
        std::vector<DimensionSpec> dimensions;
        for (const AxisFinding& found : lengths[i]) {
            const auto [input, axis] = found.tiedTo;
            dimensions.push_back(
                found.isOpen() || (!longer && found.kind == AxisFinding::Kind::Unchecked)
                    ? DimensionSpec{{}, fmt::format("{}_{}", signature.inputs[input], axis)}
                    : DimensionSpec{found.least, {}});
        }
        inputs.push_back(draft.addInput({signature.inputs[i], examples[i].dtype(), dimensions}));
    }
    return inputs;
}

Generalization addSteps(Draft& draft, std::span<const Trace> traces,
                        std::span<Value* const> inputs) {
    std::optional<Generalization> general = generalize(traces, draft, inputs);
    if (!general) {
        fail("no one program fits the traces of the layers");
    }
    return std::move(*general);
}

bool haveSameRanks(const Trace& a, const Trace& b) {
    const auto rankOf = [](const Trace::Value& value) { return value.shape.size(); };
    return std::ranges::equal(a.values, b.values, {}, rankOf, rankOf);
}

/// As `checkLengths`. A saved model also depends on the ranks that the examples gave.
NDArray checkProgram(Findings& findings, const TracedFunction& function, const Signature& signature,
                     ArrayList examples, Snapshots& snapshots, bool longer) {
    const Trace& first = findings.traces.front();
    boundLengths(findings.inputs, findings.traces, longer);
    Draft draft;
    const Generalization general = addSteps(
        draft, findings.traces, addInputs(draft, findings.inputs, signature, examples, longer));
    return checkLengths(findings.inputs, [&](std::span<const Shape> shapes) {
        try {
            const std::optional<Trace> trace = traceAt(function, examples, shapes, snapshots);
            return trace && general.covers(*trace) && (!longer || haveSameRanks(first, *trace));
        } catch (const Untraceable&) {
            return false;
        }
    });
}

}  // namespace

TracedProgram traceProgram(const TracedFunction& function, const Signature& signature,
                           ArrayList examples, ProbeRange range) {
    const Suspension suspended{"it traces a model"};
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const NoGrad noGrad;
    std::vector<NDArray> onHost;
    for (const NDArray& example : examples) {
        onHost.push_back(snapshotOf(example));
    }
    Snapshots snapshots{signature.parameters};
    Trace first = recordTrace(function, onHost, snapshots);
    if (const Trace second = traceOtherElements(function, onHost, snapshots);
        findDifference(first, second, Compare::StepsAndConstants)) {
        first = traceAgain(second, function, onHost, snapshots, 1);
    }
    Findings findings = probeLengths(function, onHost, std::move(first), snapshots, range);
    const NDArray passed = range.isChecked ? checkProgram(findings, function, signature, onHost,
                                                          snapshots, range.longer)
                                           : NDArray{};
    traceAgain(findings.traces.front(), function, onHost, snapshots, 2);

    Draft draft;
    const auto inputs = addInputs(draft, findings.inputs, signature, onHost, range.longer);
    Value* const guard = guardLengths(draft, findings.inputs, passed, range.longer);
    std::size_t number = 0;
    for (Value* output : addSteps(draft, findings.traces, inputs).outputs) {
        const std::string& name = signature.outputs[number++];
        if (guard != nullptr) {  // or pruning would drop the guard
            output =
                draft.addNode({"lengths", name}, prim::Require{}, {output, guard}, {output->dtype})
                    .output();
        }
        draft.addOutput(name, output);
    }
    return {std::move(draft).finish(), std::move(findings.inputs)};
}

}  // namespace nd::detail
