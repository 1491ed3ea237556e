#include "trace/traced_program.hpp"

#include <nd/autograd.hpp>
#include <nd/workspace_manager.hpp>

#include "core/fail.hpp"
#include "primitive/apply.hpp"
#include "trace/generalize.hpp"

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

Value* requireLength(Draft& draft, Value* x, const std::string& name, std::int64_t axis,
                     std::int64_t least) {
    const auto add = [&](const Primitive& primitive, std::vector<Value*> inputs, DType dtype) {
        return draft.addNode({"input", name}, primitive, std::move(inputs), {dtype}).output();
    };
    const NDArray bound = allocateOnHeap(op, {1}, DType::Int64, Device::cpu());
    fill(op, bound, least);
    Value* const length = add(prim::ShapeOf{axis, axis + 1}, {x}, DType::Int64);
    Value* const suffices = add(prim::Map{MapOp::LessEqual, DType::Int64, DType::Bool},
                                {draft.addConstant(bound), length}, DType::Bool);
    return add(prim::Require{least == 1 ? "the layers were not prepared for an empty axis"
                                        : "the layers need a length of 2 or more on an axis"},
               {x, suffices}, x->dtype);
}

Program programFrom(const Findings& findings, const Signature& signature, ArrayList examples) {
    Draft draft;
    std::vector<Value*> inputs;
    for (std::size_t i = 0; i < examples.size(); ++i) {
        std::vector<DimensionSpec> dimensions;
        for (const auto& [isOpen, least, tiedTo] : findings.inputs[i]) {
            dimensions.push_back(
                isOpen ? DimensionSpec{{},
                                       fmt::format("{}_{}", signature.inputs[tiedTo.first],
                                                   tiedTo.second)}
                       : DimensionSpec{examples[i].shape()[dimensions.size()], {}});
        }
        inputs.push_back(draft.addInput({signature.inputs[i], examples[i].dtype(), dimensions}));
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        std::int64_t axis = 0;
        for (const auto& [isOpen, least, tiedTo] : findings.inputs[i]) {
            if (isOpen && least > 0) {
                inputs[i] = requireLength(draft, inputs[i], signature.inputs[i], axis, least);
            }
            ++axis;
        }
    }
    const auto outputs = generalize(findings.traces, draft, inputs);
    if (!outputs) {
        fail("no one program fits the traces of the layers");
    }
    for (std::size_t i = 0; i < outputs->size(); ++i) {
        draft.addOutput(signature.outputs[i], (*outputs)[i]);
    }
    return std::move(draft).finish();
}

}  // namespace

Program traceProgram(const TracedFunction& function, const Signature& signature, ArrayList examples,
                     ProbeRange range) {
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
    const Findings findings = probeLengths(function, onHost, std::move(first), snapshots, range);
    traceAgain(findings.traces.front(), function, onHost, snapshots, 2);
    return programFrom(findings, signature, onHost);
}

}  // namespace nd::detail
