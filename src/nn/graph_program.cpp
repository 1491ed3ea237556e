#include "nn/graph_program.hpp"

#include "autograd/tape.hpp"
#include "core/fail.hpp"
#include "nn/graph_state.hpp"
#include "trace/traced_program.hpp"

namespace nd::detail {
namespace {

/// The program of a trainable model, with its parameters as they are now.
Program snapshotOf(const Program& program) {
    return Draft{program,
                 [&](Draft& draft, std::size_t number) {
                     return draft.addConstant(detail::snapshotOf(program.constants[number]),
                                              program.values[program.inputs.size() + number].name);
                 }}
        .finish();
}

GraphProgram traceGraph(const Graph& graph, ArrayList examples, Reach reach, bool trustsLengths) {
    const auto& state = GraphAccess::stateOf(graph);
    const auto infer = [&](ArrayList inputs) {
        std::vector<NDArray> outputs(state.outputs.size());
        graph.feedForward(inputs, outputs);
        return outputs;
    };
    const ProbeRange range{.longer = reach == Reach::AnyLength,
                           .isOurs = state.hasOnlyBuiltInLayers,
                           .isChecked = !state.hasOnlyBuiltInLayers && !trustsLengths};
    auto [program, lengths] = traceProgram(
        infer, {graph.inputNames(), graph.outputNames(), graph.parameters()}, examples, range);
    return {std::make_shared<const Program>(std::move(program)), false, std::move(lengths)};
}

}  // namespace

GraphProgram programOf(const char* op, const Graph& graph, ArrayList examples, Reach reach,
                       bool trustsLengths) try {
    const auto& state = GraphAccess::stateOf(graph);
    if (examples.size() != state.inputs.size()) {
        fail("the graph has {} inputs, but there are {} examples", state.inputs.size(),
             examples.size());
    }
    const LoadedModel* const model = state.model.get();
    if (model == nullptr || state.outputs != model->outputs() ||
        state.inputs.size() != model->program()->inputs.size()) {
        return traceGraph(graph, examples, reach, trustsLengths);
    }
    if (model->isTrainable()) {
        return {std::make_shared<const Program>(snapshotOf(*model->program()))};
    }
    return {model->program(), true};
} catch (Error& error) {
    addContext(error, op);
    throw;
}

std::map<std::string, ConstantRole> rolesOf(const Graph& graph) {
    std::map<std::string, ConstantRole> roles;
    for (const auto& [name, parameter] : graph.parameters()) {
        const LeafNode& leaf = *asNode(nodeOf(parameter))->asLeaf();
        roles.emplace(name, leaf.role() == LeafNode::Role::Statistic ? ConstantRole::Statistic
                            : leaf.isFrozen()                        ? ConstantRole::FrozenParameter
                                                                     : ConstantRole::Parameter);
    }
    return roles;
}

}  // namespace nd::detail
