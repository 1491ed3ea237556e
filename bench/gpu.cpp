// Times the cases of steps_torch.py on the first GPU. Each sample waits for the device.
//
//   nd_bench_gpu MODELS_FOLDER REGEX

#include <filesystem>
#include <iostream>
#include <regex>
#include <string>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>
#include <nd/train.hpp>

#include "cases.hpp"

namespace {

using bench::Histogram;
using nd::NDArray;

constexpr nd::Device gpu = nd::Device::cuda();

Histogram timeOnGpu(const bench::Body& body) {
    const auto finished = [&] {
        body();
        nd::synchronize(gpu);
    };
    bench::warmUp(finished);
    return bench::sample(finished);
}

Histogram timeTraining() {
    nd::Generator random{1};
    nd::Graph graph = nd::train::mlp(784, 10, random);
    const nd::train::Dataset data{
        random.integers({bench::examples, 28, 28}, 0, 256, nd::DType::UInt8, gpu),
        random.integers({bench::examples}, 0, 10, nd::DType::Int64, gpu)};
    nd::train::Trainer trainer{graph.moveTo(gpu), data};
    return timeOnGpu([&] { trainer.step(); });
}

Histogram timeModel(const std::filesystem::path& folder, const nd::Shape& shape) {
    const nd::Graph graph = nd::onnx::load(folder / "model.onnx", {.device = gpu});
    const NDArray x = nd::Generator{1}.normal(shape).to(gpu);
    const NDArray y = graph.feedForward(x);
    return timeOnGpu([&] { graph.feedForwardInto({x}, {y}); });
}

/// For an op that reads and writes each element once.
template <class Op>
void printLarge(const char* name, const Op& op) {
    const NDArray x = nd::Generator{1}.normal({16384, 4096}, 0, 1, nd::DType::Float32, gpu);
    const Histogram times = timeOnGpu([&] {
        const nd::WorkspaceScope scope{"bench"};
        op(x);
    });
    bench::print(name, 1, times, {{"bytes", 2.0 * sizeof(float) * static_cast<double>(x.size())}});
}

void run(const std::filesystem::path& models, const std::regex& filter) {
    const auto wanted = [&](const char* name) { return std::regex_search(name, filter); };
    printLarge("peak/memory", [](const NDArray& x) { return x.dup(); });
    for (const char* const name : {"gpu/training_mlp_eager", "gpu/training_mlp"}) {
        if (wanted(name)) {
            bench::print(name, 1, timeTraining());
        }
    }
    if (wanted("gpu/mlp")) {
        bench::print("gpu/mlp", 1, timeModel(models / "mlp", {1, 64}));
    }
    if (wanted("gpu/resnet18")) {
        nd::setTf32Allowed(true);  // as it is in PyTorch's convolutions
        bench::print("gpu/resnet18", 1, timeModel(models / "resnet18", {1, 3, 224, 224}));
        nd::setTf32Allowed(false);
    }
    if (wanted("gpu/tanh")) {
        printLarge("gpu/tanh", [](const NDArray& x) { return nd::tanh(x); });
    }
    if (wanted("gpu/softmax")) {
        printLarge("gpu/softmax", [](const NDArray& x) { return nd::softmax(x, -1); });
    }
    if (nd::RReLU layer; wanted("gpu/rrelu")) {
        printLarge("gpu/rrelu", [&](const NDArray& x) { return layer.forward(x, true); });
    }
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) {
        std::cerr << "usage: " << argv[0] << " MODELS_FOLDER REGEX\n";
        return 2;
    }
    nd::setNumThreads(1);
    run(argv[1], std::regex{argv[2], std::regex::extended});
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
