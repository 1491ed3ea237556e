#include <memory>
#include <optional>
#include <vector>

#include <nd/onnx.hpp>
#include <nd/threads.hpp>

#include "models.hpp"

void bench::startEngine() {}

bench::Body bench::loadModel(const std::filesystem::path& model, const Inputs& inputs, int threads,
                             bool workspaces) {
    nd::setNumThreads(threads);
    const auto graph = std::make_shared<const nd::Graph>(
        workspaces ? nd::onnx::load(model) : nd::onnx::load(model, {.workspace = std::nullopt}));
    std::vector<nd::NDArray> ordered;
    for (const std::string& name : graph->inputNames()) {
        ordered.push_back(inputs.at(name));
    }
    std::vector<nd::NDArray> outputs(graph->outputNames().size());
    graph->feedForward(ordered, outputs);
    return [graph, ordered, outputs] { graph->feedForwardInto(ordered, outputs); };
}
