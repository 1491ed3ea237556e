#include "nn/loaded_model.hpp"

#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "infer/device_runner.hpp"
#include "nn/graph_state.hpp"

namespace nd::detail {

LoadedModel::Runner LoadedModel::takeRunner() {
    if (const std::scoped_lock lock{mutex_}; !idle_.empty()) {
        Runner runner = std::move(idle_.back());
        idle_.pop_back();
        return runner;
    }
    if (program_->device != Device::cpu()) {
        return std::make_unique<infer::DeviceRunner>(*program_);
    }
    return std::make_unique<infer::WorkspaceRunner>(*program_);
}

void LoadedModel::run(std::span<NDArray> values) {
    const std::span<const NDArray> inputs = values.first(program_->inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (tracks(inputs[i])) {
            fail("feedForward: a loaded model has no gradient, but input \"{}\" requires one",
                 program_->inputs[i].name);
        }
    }
    Runner runner = takeRunner();
    runner->run(ArrayList{inputs.data(), inputs.size()}, [&](std::size_t output, NDArray result) {
        if (outputs_[output] >= inputs.size()) {
            values[outputs_[output]] = std::move(result);
        }
    });
    const std::scoped_lock lock{mutex_};
    idle_.push_back(std::move(runner));
}

Graph GraphAccess::around(std::shared_ptr<const infer::Program> program,
                          std::optional<WorkspaceConfiguration> configuration) {
    Graph graph{std::move(configuration)};
    Graph::State& state = graph.state();
    for (const InputSpec& input : program->inputs) {
        graph.addInput(input.name);
    }
    std::vector<std::size_t> outputs;
    for (const std::string& name : program->outputNames) {
        if (!state.numbers.contains(name)) {
            state.append("load", {name});
        }
        outputs.push_back(state.numbers.at(name));
    }
    state.markOutputs(outputs);
    state.device = program->device;
    state.model = std::make_unique<LoadedModel>(std::move(program), std::move(outputs));
    return graph;
}

Graph compileModel(ModelSpec model, Device device,
                   std::optional<WorkspaceConfiguration> configuration) {
    return GraphAccess::around(infer::compile(std::move(model), device), std::move(configuration));
}

}  // namespace nd::detail
