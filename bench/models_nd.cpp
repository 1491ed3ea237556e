#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include <nd/onnx.hpp>
#include <nd/realtime.hpp>
#include <nd/threads.hpp>

#include "models.hpp"

void bench::startEngine() {}

bench::Body bench::loadModel(const std::filesystem::path& model, const Inputs& inputs, int threads,
                             Mode mode) {
    nd::setNumThreads(threads);
    const auto graph = std::make_shared<const nd::Graph>(
        mode != Mode::Heap ? nd::onnx::load(model)
                           : nd::onnx::load(model, {.workspace = std::nullopt}));
    std::vector<nd::NDArray> ordered;
    for (const std::string& name : graph->inputNames()) {
        ordered.push_back(inputs.at(name));
    }
    std::vector<nd::NDArray> outputs(graph->outputNames().size());
    graph->feedForward(ordered, outputs);
    if (mode == Mode::Realtime) {
        return [realtime = std::make_shared<nd::RealtimeGraph>(*graph, ordered), outputs,
                in = std::vector<nd::RealtimeInput>(ordered.begin(), ordered.end()),
                out = std::vector<nd::RealtimeOutput>(outputs.begin(), outputs.end())] {
            if (realtime->run(in, out) != nd::RunStatus::Ok) {
                throw std::runtime_error{realtime->message()};
            }
        };
    }
    return [graph, ordered, outputs] { graph->feedForwardInto(ordered, outputs); };
}
