#include <vector>

#include <nd/onnx.hpp>
#include <nd/threads.hpp>

#include "cases.hpp"
#include "models.hpp"

void bench::runModel(benchmark::State& state, const std::filesystem::path& model,
                     const Inputs& inputs, int threads) {
    nd::setNumThreads(threads);
    const nd::Graph graph = nd::onnx::load(model);
    std::vector<nd::NDArray> ordered;
    for (const std::string& name : graph.inputNames()) {
        ordered.push_back(inputs.at(name));
    }
    std::vector<nd::NDArray> outputs(graph.outputNames().size());
    graph.feedForward(ordered, outputs);
    repeat(state, [&] {
        graph.feedForwardInto(ordered, outputs);
        return outputs.size();
    });
    const nd::WorkspaceStats memory = graph.workspace().stats();
    state.counters["bytes"] = static_cast<double>(memory.capacity);
    state.counters["over_peak"] =
        static_cast<double>(memory.capacity) / static_cast<double>(memory.peakLiveBytes);
}
