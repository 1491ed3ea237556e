// Running a graph.

#include <algorithm>

#include <nd/autograd.hpp>
#include <nd/graph.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "array/relocation.hpp"
#include "array/tracer.hpp"
#include "array/value_table.hpp"
#include "compile/compiled_call.hpp"
#include "compile/compiler.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"
#include "nn/callers_place.hpp"
#include "nn/graph_state.hpp"
#include "nn/network_run.hpp"
#include "program/runners/cache_growth.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr const char* op = "feedForward";

/// Calls a layer, and sees to it that the same scopes are open afterwards, however it ends.
template <class Compute>
NDArray runLayer(const std::string& name, ScopeStack& scopes, const Compute& compute) {
    const ScopeStack::Serial mark = scopes.mark();
    const std::size_t depth = scopes.depth();
    try {
        NDArray output = compute();
        if (scopes.hasScopesAfter(mark)) {
            fail<WorkspaceError>("it left a scope open - Open/active workspaces: {}",
                                 scopes.listOpen(mark));
        }
        if (scopes.depth() != depth) {
            fail<WorkspaceError>("it closed a scope that it had not opened");
        }
        checkUsable("its output", output);
        return output;
    } catch (Error& error) {
        scopes.removeAfter(mark);
        nameLayer(error, name);
        throw;
    } catch (...) {
        scopes.removeAfter(mark);
        throw;
    }
}

/// Placeholders take room for a moment, which only a plan uses again, and a limit may not allow.
/// Within a watch, as that of `recompute` or of another graph, each use of an array has to be seen.
bool allowsPrograms(const std::optional<WorkspaceConfiguration>& configuration) {
    return configuration && configuration->policyLearning == LearningPolicy::Planned &&
           configuration->memoryLimit == 0 && configuration->policySpill != SpillPolicy::Fail &&
           watchNumber == 0;
}

/// Adds what the layers and their parameters say to a job.
void surveyLayers(std::span<Layer* const> layers, ProgramCache::Job& job) {
    const auto mix = [&](std::uint64_t number) {
        constexpr std::uint64_t spread = 0x9e37'79b9'7f4a'7c15;  // so that no two changes cancel
        job.stamp = job.stamp * spread + number;
    };
    for (const Layer* const layer : layers) {
        mix(LayerAccess::serial(*layer));
        for (const auto& [name, parameter] : layer->parameters()) {
            const Buffer& buffer = bufferOf(op, parameter);
            mix(buffer.version());
            mix(reinterpret_cast<std::uintptr_t>(buffer.address()));
            job.isBeingTrained =
                job.isBeingTrained || asNode(nodeOf(parameter))->asLeaf()->isBeingTrained();
        }
    }
}

std::string listOf(const std::vector<std::string>& names) {
    std::string list;
    for (const std::string& name : names) {
        list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", name);
    }
    return '[' + list + ']';
}

void checkInScope(const Graph& graph, ArrayList inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].isInScope()) {
            assertValidArray(inputs[i], fmt::format("{}: input \"{}\"", op, graph.inputNames()[i]));
        }
    }
}

bool isAllOnHost(Device device, ArrayList inputs) {
    return device == Device::cpu() && std::ranges::all_of(inputs, [](const NDArray& x) {
               return x.device() == Device::cpu();
           });
}

/// Takes the outputs of one call to the caller's workspace, or to the heap.
class Delivery {
public:
    /// `copies` is as for `CacheGrowth`.
    Delivery(const Graph& graph, ArrayList inputs, std::span<NDArray> outputs, bool training,
             std::uint32_t copies)
        : outputs_(outputs), training_(training) {
        const auto& state = GraphAccess::stateOf(graph);
        if (state.model != nullptr && state.model->program()->hasCaches && state.layers.empty() &&
            callers_ == nullptr && !training && Backlog::active() == nullptr &&
            inputs.size() == state.inputs.size()) {
            growth_.emplace(*state.model->program(), inputs, outputs, copies);
        }
    }

    void operator()(std::span<const NDArray> values) const {
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
            const bool isReady = training_ || (growth_ && growth_->handsOver(values[i]));
            outputs_[i] = isReady ? values[i] : copyTo(op, values[i], callers_);
        }
    }

private:
    std::span<NDArray> outputs_;
    bool training_;
    WorkspaceCore* callers_ = currentWorkspace();
    mutable std::optional<CacheGrowth> growth_;
};

}  // namespace

void Graph::runLayers(ArrayList inputs, std::span<NDArray> outputs, bool training) const {
    const State& graph = state();
    ValueTable table{graph.values.size()};
    const std::span<NDArray> values = table.values();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        values[graph.inputs[i]] =
            graph.device == Device::cpu() ? inputs[i] : inputs[i].to(graph.device);
    }

    const LayerWorkspaceManager& manager =
        training || activeTracer != nullptr ? callersPlace() : graph.workspaces.manager();
    ScopeStack& scopes = ThreadState::get().scopes();
    if (graph.model != nullptr) {
        graph.model->run(values);
    }
    NetworkRun network{graph.layers, inputs};
    for (std::size_t number = 0; number < graph.values.size(); ++number) {
        const State::Value& value = graph.values[number];
        if (value.layer == nullptr) {
            continue;
        }
        values[number] = runLayer(value.name, scopes, [&] {
            return network.compute(*value.layer, value.name,
                                   {values, value.inputs, training, manager});
        });
        const auto dropIfDone = [&](std::size_t used) {
            if (graph.values[used].lastUse == number && !graph.values[used].isOutput) {
                values[used] = {};
            }
        };
        std::ranges::for_each(value.inputs, dropIfDone);
        dropIfDone(number);
    }
    std::ranges::transform(graph.outputs, outputs.begin(),
                           [&](std::size_t output) { return values[output]; });
}

void Graph::inferOnHost(ArrayList inputs, std::span<NDArray> outputs) const {
    State& graph = state();
    if (graph.layers.empty() || !isAllOnHost(graph.device, inputs) ||
        !allowsPrograms(graph.workspaces.configuration())) {
        runLayers(inputs, outputs, false);
        return;
    }
    const Suspension suspended{"a graph runs its own program"};
    const auto body = [&](std::span<NDArray> results) { runLayers(inputs, results, false); };
    ProgramCache::Job job{.workspace = *graph.workspaces.forThisThread(),
                          .body = std::cref(body),
                          .stamp = graph.revision << 8 | static_cast<std::uint8_t>(activePrecision),
                          .isPure = graph.hasOnlyBuiltInLayers && graph.model == nullptr};
    surveyLayers(graph.layers, job);
    graph.programs.run(job, inputs, outputs);
}

/// Calls `deliver(outputs)` while those are still valid.
template <class Deliver>
void Graph::run(ArrayList inputs, std::size_t outputCount, bool training,
                const Deliver& deliver) const try {
    State& graph = state();
    if (inputs.size() != graph.inputs.size() || outputCount != graph.outputs.size()) {
        fail("{}: the graph has the inputs {} and the outputs {}, but the call has {} and {}", op,
             listOf(inputNames()), listOf(outputNames()), inputs.size(), outputCount);
    }
    checkInScope(*this, inputs);
    const Assigned rounding{activePrecision, training || graph.precision == Precision::Float32
                                                 ? activePrecision
                                                 : graph.precision};
    const bool noneOpen = !getWorkspaceManager().anyWorkspaceActiveForCurrentThread();
    if (training || activeTracer != nullptr) {  // a trace must not teach the workspace its needs
        ValueTable outputs{outputCount};
        runLayers(inputs, outputs.values(), training);
        deliver(outputs.values());
    } else if (WorkspaceCore* const own = graph.workspaces.forThisThread();
               own != nullptr && graph.device != Device::cpu()) {
        const NoGrad noGrad;
        const auto body = [&](ArrayList copies, std::vector<NDArray>& outputs) {
            outputs.resize(outputCount);
            runLayers(copies, outputs, false);
        };
        CompiledCall{*own, graph.device, std::cref(body), std::cref(deliver)}(inputs);
    } else {
        const NoGrad noGrad;
        const WorkspaceScope scope =
            graph.workspaces.manager().notifyScopeEntered(ArrayType::Activations);
        ValueTable outputs{outputCount};
        inferOnHost(inputs, outputs.values());
        deliver(outputs.values());
    }
    if (noneOpen) {
        assertNoWorkspacesOpen("after feedForward");
    }
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: out of memory", op);
}

void Graph::feedForward(ArrayList inputs, std::span<NDArray> outputs, bool training) const {
    run(inputs, outputs.size(), training, Delivery{*this, inputs, outputs, training, 1});
}

void Graph::feedForwardInto(ArrayList inputs, ArrayList outputs) const {
    run(inputs, outputs.size(), false, [&](std::span<NDArray> values) {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            NDArray& value = values[i];
            checkUsable(op, outputs[i]);
            if (value.shape() != outputs[i].shape() || value.dtype() != outputs[i].dtype()) {
                fail("{}: output \"{}\" is {} of shape {}, but its array is {} of shape {}", op,
                     outputNames()[i], value.dtype(), value.shape(), outputs[i].dtype(),
                     outputs[i].shape());
            }
            // An output may be a view of an input, which the caller may also have given as an
            // output.
            if (std::ranges::any_of(outputs.first(i), [&](const NDArray& earlier) {
                    return mayOverlap(op, earlier, value);
                })) {
                value = value.dup();
            }
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            copyInto(op, values[i], outputs[i]);
        }
    });
}

NDArray Graph::feedForward(const NDArray& input, bool training) const {
    NDArray output;
    feedForward({&input, 1}, {&output, 1}, training);
    return output;
}

std::map<std::string, NDArray> Graph::feedForward(const std::map<std::string, NDArray>& inputs,
                                                  bool training) const {
    std::vector<NDArray> ordered;
    for (const std::string& name : inputNames()) {
        if (const auto found = inputs.find(name); found != inputs.end()) {
            ordered.push_back(found->second);
        }
    }
    if (ordered.size() != state().inputs.size() || ordered.size() != inputs.size()) {
        std::vector<std::string> given;
        given.reserve(inputs.size());
        for (const auto& [name, value] : inputs) {
            given.push_back(name);
        }
        fail("{}: the graph has the inputs {}, but got {}", op, listOf(inputNames()),
             listOf(given));
    }
    const std::vector<std::string> names = outputNames();
    std::vector<NDArray> results(names.size());
    run(ordered, results.size(), training, Delivery{*this, ordered, results, training, 2});
    std::map<std::string, NDArray> outputs;
    for (std::size_t i = 0; i < names.size(); ++i) {
        outputs.emplace(names[i], std::move(results[i]));
    }
    return outputs;
}

Workspace& Graph::workspace() const {
    WorkspaceCore* const workspace = state().workspaces.forThisThread();
    if (workspace == nullptr) {
        fail<WorkspaceError>("workspace: the graph was made without a workspace configuration");
    }
    return *workspace;
}

ReplayStats Graph::replayStats() const {
    WorkspaceCore* const own = state().workspaces.forThisThread();
    return own != nullptr ? Compiler::of(*own)->stats()
                          : ReplayStats{.obstacle = "the graph has no workspace"};
}

}  // namespace nd
