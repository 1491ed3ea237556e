// Times one model and measures its memory, which is why each gets a process of its own.
//
//   nd_bench_models INPUTS.npz THREADS SAMPLES [heap|realtime]
//
// The model is the model.onnx beside the inputs. At least SAMPLES calls are timed, each by itself.
// With "heap", nd uses no workspace, and with "realtime", a RealtimeGraph.

#include "models.hpp"

#include <iostream>
#include <vector>

#include <nd/io.hpp>

#include "resident.hpp"

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments{argv + 1, argv + argc};
    const std::string last = arguments.size() == 4 ? arguments[3] : "";
    const auto mode = last == "heap"       ? bench::Mode::Heap
                      : last == "realtime" ? bench::Mode::Realtime
                                           : bench::Mode::Workspaces;
    if (arguments.size() != 3 && mode == bench::Mode::Workspaces) {
        std::cerr << "usage: " << argv[0] << " INPUTS.npz THREADS SAMPLES [heap|realtime]\n";
        return 2;
    }
    const std::filesystem::path file = arguments[0];
    const int threads = std::stoi(arguments[1]);
    const bench::Inputs inputs = nd::loadAll(file);
    bench::startEngine();

    const bench::ResidentGrowth growth;
    const bench::Body run =
        bench::loadModel(file.parent_path() / "model.onnx", inputs, threads, mode);
    bench::warmUp(run);
    const double memory = growth.bytes();  // before the samples take any

    bench::print("model/" + file.stem().string(), threads,
                 bench::sample(run, {.samples = std::stoll(arguments[2])}), {{"memory", memory}});
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
