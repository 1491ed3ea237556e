#include "nn/loaded_model.hpp"

#include <nd/workspace_manager.hpp>

#include "array/grad_mode.hpp"
#include "array/tracer.hpp"
#include "array/value_table.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"
#include "nn/graph_program.hpp"
#include "nn/graph_state.hpp"
#include "program/optimize.hpp"
#include "program/runners/interpreter.hpp"
#include "workspace/memory/pages.hpp"

namespace nd::detail {
namespace {

const std::string& constantName(const Program& program, std::size_t number) {
    return program.values[program.inputs.size() + number].name;
}

class ModelWeights final : public Layer {
public:
    ModelWeights(const Program& program, const std::map<std::string, ConstantRole>& roles)
        : Layer(0) {
        for (std::size_t i = 0; i < program.constants.size(); ++i) {
            const auto found = roles.find(constantName(program, i));
            if (found == roles.end()) {
                continue;
            }
            const auto& [name, role] = *found;
            if (role == ConstantRole::Statistic) {
                addStatistic(name, program.constants[i]);
            } else {
                addParameter(name, program.constants[i])
                    .setRequiresGrad(role == ConstantRole::Parameter);
            }
        }
    }

private:
    NDArray compute(const LayerCall& /*call*/) override { return {}; }

    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override { return cloner.copy(*this); }
};

Graph graphAround(Program program, std::shared_ptr<Layer> weights,
                  std::optional<WorkspaceConfiguration> configuration) {
    Graph graph{std::move(configuration)};
    auto& state = GraphAccess::stateOf(graph);
    for (const InputSpec& input : program.inputs) {
        graph.addInput(input.name);
    }
    std::vector<std::size_t> outputs;
    for (const std::string& name : program.outputNames) {
        if (!state.numbers.contains(name)) {
            state.append("load", {name});
        }
        outputs.push_back(state.numbers.at(name));
    }
    state.markOutputs(outputs);
    state.device = program.device;
    state.setModel(std::make_shared<const Program>(std::move(program)), std::move(outputs),
                   std::move(weights));
    return graph;
}

}  // namespace

LoadedModel::LoadedModel(std::shared_ptr<const Program> program, std::vector<std::size_t> outputs,
                         std::shared_ptr<Layer> weights)
    : program_(std::move(program)), outputs_(std::move(outputs)), weights_(std::move(weights)) {
    if (!isTrainable()) {
        return;
    }
    Program own = *program_;
    for (std::size_t i = 0; i < own.constants.size(); ++i) {
        if (const auto found = weights_->parameters().find(constantName(own, i));
            found != weights_->parameters().end()) {
            own.constants[i] = found->second;
        }
    }
    program_ = std::make_shared<const Program>(std::move(own));
}

void LoadedModel::moveTo(Device device) {
    weights_->moveTo(device);
    if (device == program_->device) {
        return;
    }
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    Program moved = *program_;
    moved.device = device;
    moved.deviceConstants.clear();
    if (device != Device::cpu()) {
        for (const NDArray& constant : moved.constants) {
            moved.deviceConstants.push_back(nodeOf(constant) ? NDArray{} : constant.to(device));
        }
    }
    program_ = std::make_shared<const Program>(std::move(moved));
}

// A layer that has the graph within it moves only the parameters.
Device LoadedModel::device() const {
    return isTrainable() && !weights_->parameters().empty()
               ? weights_->parameters().begin()->second.device()
               : program_->device;
}

std::unique_ptr<WorkspaceRunner> LoadedModel::takeRunner() {
    if (const std::scoped_lock lock{mutex_}; !idle_.empty()) {
        std::unique_ptr<WorkspaceRunner> runner = std::move(idle_.back());
        idle_.pop_back();
        return runner;
    }
    return WorkspaceRunner::of(*program_);
}

void LoadedModel::run(std::span<NDArray> values) {
    const ArrayList inputs{values.data(), program_->inputs.size()};
    for (std::size_t i = 0; i < inputs.size() && !isTrainable(); ++i) {
        if (tracks(inputs[i])) {
            fail(
                "feedForward: a loaded model has no gradient, but input \"{}\" requires one. Load "
                "it with {{.trainable = true}}",
                program_->inputs[i].name);
        }
    }
    const auto deliver = [&](std::size_t output, NDArray result) {
        if (outputs_[output] >= inputs.size()) {
            values[outputs_[output]] = std::move(result);
        }
    };
    if (isTrainable() || activeTracer != nullptr) {
        const Assigned asLoaded{activePrecision,
                                isTrainable() ? activePrecision : Precision::Float32};
        ValueTable results{outputs_.size()};
        interpret(*program_, device(), inputs, results.values());
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
            deliver(i, std::move(results.values()[i]));
        }
        return;
    }
    // The host's runner keeps addresses from one run to the next.
    std::optional<Suspension> suspended;
    if (Backlog::active() != nullptr && Backlog::active()->device == Device::cpu()) {
        Backlog::active()->otherDevice = device();
        suspended.emplace();
    }
    std::unique_ptr<WorkspaceRunner> runner = takeRunner();
    runner->run(inputs, deliver);
    const std::scoped_lock lock{mutex_};
    idle_.push_back(std::move(runner));
}

Graph graphOf(Draft&& draft, Device device, Precision precision,
              std::optional<WorkspaceConfiguration> configuration) {
    checkPrecision("precision", precision, device);
    Graph graph = graphAround(optimize(std::move(draft), device, precision), nullptr,
                              std::move(configuration));
    GraphAccess::stateOf(graph).precision = precision;
    if (precision != Precision::Float32) {
        discardFreeHeapPages();  // which held the wide weights
    }
    return graph;
}

Graph trainableGraphOf(Draft&& draft, const std::map<std::string, ConstantRole>& roles,
                       Device device, std::optional<WorkspaceConfiguration> configuration) {
    Program program = std::move(draft).finish();
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    for (std::size_t i = 0; i < program.constants.size(); ++i) {
        if (!roles.contains(constantName(program, i))) {
            program.constants[i] = program.constants[i].dup();  // to which no one has had a pointer
        }
    }
    auto weights = std::make_shared<ModelWeights>(program, roles);
    Graph graph = graphAround(std::move(program), std::move(weights), std::move(configuration));
    graph.moveTo(device);
    return graph;
}

}  // namespace nd::detail
