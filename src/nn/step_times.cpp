#include "nn/step_times.hpp"

#include <chrono>

#include <nd/autograd.hpp>

#include "core/fail.hpp"
#include "nn/graph_state.hpp"

namespace nd::detail {

std::vector<StepTimes> timeSteps(const Graph& graph, ArrayList inputs, std::int64_t runs) {
    using Clock = std::chrono::steady_clock;
    auto& state = GraphAccess::stateOf(graph);
    if (state.model == nullptr || !state.layers.empty()) {
        fail("the graph must be a loaded model that is not trainable, and has no further layers");
    }
    const Program& program = *state.model->program();
    if (inputs.size() != program.inputs.size() || runs < 1) {
        fail("it needs {} inputs and a run, but has {} and {}", program.inputs.size(),
             inputs.size(), runs);
    }
    std::vector<NDArray> moved;
    for (const NDArray& input : inputs) {
        moved.push_back(input.to(program.device));
    }
    const NoGrad noGrad;
    const std::unique_ptr<WorkspaceRunner> runner = WorkspaceRunner::of(program);
    const auto runOnce = [&] {
        const WorkspaceScope scope =
            state.workspaces.manager().notifyScopeEntered(ArrayType::Activations);
        runner->run(moved, [](std::size_t /*output*/, const NDArray& /*result*/) {});
    };
    runOnce();  // from which the workspace learns

    std::vector<StepTimes> all(program.steps.size());
    Clock::time_point last;
    runner->afterStep = [&](std::size_t number) {
        synchronize(program.device);
        StepTimes& times = all[number];
        times.seconds.push_back(std::chrono::duration<double>{Clock::now() - last}.count());
        const Step& step = program.steps[number];
        times.origin = step.origin;
        times.result = step.outputs[0] != absent ? runner->frame()[step.outputs[0]].shape : Shape{};
        last = Clock::now();
    };
    for (std::int64_t run = 0; run < runs; ++run) {
        last = Clock::now();
        runOnce();
    }
    std::erase_if(all, [](const StepTimes& times) { return times.seconds.empty(); });
    return all;
}

}  // namespace nd::detail
