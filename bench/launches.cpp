// Counts the launches, waits and memory accesses of a steady call, on the tests' simulated GPU.
//
//   nd_bench_launches [MODEL_FOLDER]...
//
// It counts some ops and the MLP's training step, and then each model from `gpu_torch.py export`.

#include <dlfcn.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>
#include <nd/train.hpp>

#include "device/simulator/control.hpp"

namespace {

namespace simulator = nd::test::simulator;

constexpr nd::Device gpu = nd::Device::cuda();

/// Prints a row of a Markdown table. The first call learns, and the second records.
template <class Call>
void count(const std::string& name, const Call& call) {
    call();
    call();
    const auto& control = *static_cast<const simulator::Control*>(
        dlsym(dlopen(ND_SIMULATOR, RTLD_NOW), simulator::controlSymbol));
    nd::synchronize(gpu);
    const simulator::Counts before = control.counts();
    call();
    const simulator::Counts after = control.counts();
    nd::synchronize(gpu);
    const simulator::Counts done = control.counts();
    const auto bytes = static_cast<double>(done.accessedBytes - before.accessedBytes);
    std::printf("| `%s` | %" PRIu64 " | %" PRIu64 " | %" PRIu64 " | %.2f | %.1f |\n", name.c_str(),
                after.launchesInGraphs - before.launchesInGraphs, after.launches - before.launches,
                after.waits - before.waits, bytes / (1 << 20),
                bytes / static_cast<double>(done.accesses - before.accesses));
}

/// Each array has 1 MiB.
void countOps() {
    const nd::NDArray x = nd::Generator{1}.normal({64, 4096}).to(gpu);
    const nd::NDArray scale = nd::ones({4096}, gpu);
    nd::RReLU rrelu;
    count("copy", [&] { return x.dup(); });
    count("add", [&] { nd::add(x, x); });
    count("tanh", [&] { nd::tanh(x); });
    count("softmax", [&] { nd::softmax(x, -1); });
    count("layer_norm", [&] { nd::layerNorm(x, scale, scale); });
    count("sum", [&] { nd::sum(x); });
    count("rrelu", [&] { rrelu.forward(x, true); });
}

void countTraining(const std::string& name, std::optional<double> maxGradientNorm) {
    nd::Generator random{1};
    nd::Graph graph = nd::train::mlp(784, 10, random);
    const nd::train::Dataset data{random.integers({640, 28, 28}, 0, 256, nd::DType::UInt8, gpu),
                                  random.integers({640}, 0, 10, nd::DType::Int64, gpu)};
    nd::train::Trainer trainer{
        graph.moveTo(gpu), data, {.optimizer = {.maxGradientNorm = maxGradientNorm}}};
    count(name, [&] { trainer.step(); });
}

void countModel(const std::filesystem::path& folder) {
    const nd::Graph graph = nd::onnx::load(folder / "model.onnx", {.device = gpu});
    const auto arrays = nd::loadAll(folder / "case.npz");
    const nd::NDArray x = arrays.at("x").to(gpu);
    const nd::NDArray y = arrays.at("y").to(gpu);
    count(folder.filename(), [&] { graph.feedForwardInto({x}, {y}); });
}

}  // namespace

int main(int argc, char** argv) try {
    setenv("ND_CUDA_PLUGIN", ND_SIMULATOR, 1);  // NOLINT(concurrency-mt-unsafe)
    countOps();
    countTraining("training/mlp", {});
    countTraining("training/mlp, clipped", 1);
    std::for_each(argv + 1, argv + argc, countModel);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
