// Runs a model when it is told to, as a worker of bench/runtimes.py.
//
//   nd_bench_runtime MODEL.onnx INPUTS.npz THREADS
//
// Each line of input is a number of runs. The answer is a line with the milliseconds of each.
// The first run loads the model.

#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

#include "worker.hpp"

int main(int argc, char** argv) try {
    if (argc != 4) {
        std::cerr << "usage: " << argv[0] << " MODEL.onnx INPUTS.npz THREADS\n";
        return 2;
    }
    nd::setNumThreads(std::stoi(argv[3]));
    const auto arrays = nd::loadAll(argv[2]);
    std::optional<nd::Graph> model;
    std::vector<nd::NDArray> inputs;
    std::vector<nd::NDArray> outputs;
    bench::answerWithTimes([&] {
        if (!model) {
            for (const std::string& name : model.emplace(nd::onnx::load(argv[1])).inputNames()) {
                inputs.push_back(arrays.at(name));
            }
            outputs.resize(model->outputNames().size());
        }
        model->feedForward(inputs, outputs);
    });
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
