// Times the cases of gpu_torch.py on the first GPU. Each sample waits for the device.
//
//   nd_bench_gpu MODELS_FOLDER REGEX
//
// gpu_torch.py exports the models. One whose output is not PyTorch's is an error.

#include <filesystem>
#include <functional>
#include <iostream>
#include <regex>
#include <set>
#include <string>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>
#include <nd/train.hpp>

#include "cases.hpp"
#include "trainers.hpp"

namespace {

using bench::Histogram;
using nd::NDArray;
using nd::Shape;
using Arrays = const std::vector<NDArray>&;

constexpr nd::Device gpu = nd::Device::cuda();

/// Each step waits for its loss, but may leave its update to overlap with the next, as in a real
/// run.
constexpr int stepsInASample = 10;

Histogram timeOnGpu(const bench::Body& body, int calls = 1) {
    const auto finished = [&] {
        for (int call = 0; call < calls; ++call) {
            body();
        }
        nd::synchronize(gpu);
    };
    for (int call = 0; call < 4; ++call) {
        finished();  // which plans the memory, and records a graph
    }
    bench::warmUp(finished);
    return bench::sample(finished, {.callsInASample = calls});
}

Histogram timeTraining(bool convolves) {
    nd::Generator random{1};
    nd::Graph graph =
        convolves ? nd::train::cnn({28, 28}, 10, random) : nd::train::mlp(784, 10, random);
    const nd::train::Dataset data{
        random.integers({bench::examples, 28, 28}, 0, 256, nd::DType::UInt8, gpu),
        random.integers({bench::examples}, 0, 10, nd::DType::Int64, gpu)};
    nd::train::Trainer trainer{graph.moveTo(gpu), data};
    return timeOnGpu([&] { trainer.step(); }, stepsInASample);
}

Histogram timeRouting() {
    nd::Generator random{1};
    nd::routing::Model model{{}, random};
    model.moveTo(gpu);
    nd::train::Trainer trainer = bench::routingTrainer(model);
    return timeOnGpu([&] { trainer.step(); }, stepsInASample);
}

Histogram timeGpt() {
    const gpt::Sizes sizes{.context = 256, .dropout = 0};
    nd::Generator random{1};
    gpt::Model model{sizes, random};
    model.moveTo(gpu);
    nd::train::Trainer trainer = bench::gptTrainer(model, sizes, 32, random);
    return timeOnGpu([&] { trainer.step(); }, stepsInASample);
}

Histogram timeModel(const std::filesystem::path& folder) {
    const nd::Graph graph = nd::onnx::load(folder / "model.onnx", {.device = gpu});
    const auto arrays = nd::loadAll(folder / "case.npz");
    const NDArray x = arrays.at("x").to(gpu);
    const NDArray expected = arrays.at("y").to(gpu);
    const NDArray y = nd::zerosLike(expected);
    Histogram times = timeOnGpu([&] { graph.feedForwardInto({x}, {y}); });
    const auto error = (nd::norm(y - expected) / nd::norm(expected)).item<double>();
    // TF32 keeps 11 bits, and an untrained network amplifies what is lost.
    if (!(error < (nd::isTf32Allowed() ? 5e-2 : 1e-4))) {
        throw nd::Error{"the output has a relative error of " + std::to_string(error)};
    }
    return times;
}

struct OpCase {
    const char* name;
    std::function<NDArray(Arrays)> op;
    std::vector<Shape> shapes;
    nd::DType dtype = nd::DType::Float32;
};

std::vector<OpCase> opCases() {
    const Shape large{16384, 4096};
    const std::vector<Shape> ofNorm{{65'536, 768}, {768}, {768}};
    const auto add = [](Arrays x) { return x[0] + x[1]; };
    const auto softmax = [](Arrays x) { return nd::softmax(x[0], -1); };
    const auto layerNorm = [](Arrays x) { return nd::layerNorm(x[0], x[1], x[2]); };
    const auto argsort = [](Arrays x) { return nd::argsort(x[0]); };
    const auto rrelu = std::make_shared<nd::RReLU>();
    const NDArray ids = nd::Generator{2}.integers({16'384}, 0, 30'000, nd::DType::Int64, gpu);
    return {
        {"add_16", add, {{16}, {16}}},
        {"add", add, {large, large}},
        {"add_float16", add, {large, large}, nd::DType::Float16},
        {"add_row", add, {large, {large[1]}}},
        {"greater", [](Arrays x) { return x[0] > x[1]; }, {large, large}},
        {"tanh", [](Arrays x) { return nd::tanh(x[0]); }, {large}},
        {"gelu", [](Arrays x) { return nd::gelu(x[0]); }, {large}},
        {"rrelu", [rrelu](Arrays x) { return rrelu->forward(x[0], true); }, {large}},
        {"softmax", softmax, {large}},
        {"softmax_100", softmax, {{600'000, 100}}},
        {"softmax_50257", softmax, {{1024, 50'257}}},
        {"softmax_axis0", [](Arrays x) { return nd::softmax(x[0], 0); }, {large}},
        {"softmax_backward", softmax, {large}},
        {"layer_norm", layerNorm, ofNorm},
        {"layer_norm_backward", layerNorm, ofNorm},
        {"sum", [](Arrays x) { return nd::sum(x[0]); }, {large}},
        {"sum_axis0", [](Arrays x) { return nd::sum(x[0], 0); }, {large}},
        {"sum_axis1", [](Arrays x) { return nd::sum(x[0], 1); }, {large}},
        {"argmax", [](Arrays x) { return nd::argmax(x[0], 1); }, {large}},
        {"cumsum", [](Arrays x) { return nd::cumsum(x[0], 1); }, {large}},
        {"argsort", argsort, {{4'000'000}}},
        {"argsort_rows", argsort, {{4096, 1000}}},
        {"transposed_copy", [](Arrays x) { return nd::transpose(x[0]).dup(); }, {large}},
        {"embedding_backward", [ids](Arrays x) { return nd::take(x[0], ids, 0); }, {{30'000, 512}}},
        {"linear",
         [](Arrays x) { return nd::linear(x[0], x[1], x[2]); },
         {{4096, 1024}, {1024, 4096}, {4096}}}};
}

/// A case whose name ends in "backward" also finds the gradients of all inputs. For the others
/// whose time goes into moving them, the bytes are those of the inputs and the result.
void timeOp(const std::string& name, const OpCase& which) {
    const bool backward = name.ends_with("backward");
    nd::Generator random{1};
    std::vector<NDArray> inputs;
    double bytes = 0;
    const auto count = [&](const NDArray& x) {
        bytes += static_cast<double>(x.size()) * static_cast<double>(nd::itemSize(x.dtype()));
    };
    for (const Shape& shape : which.shapes) {
        inputs.push_back(random.normal(shape, 0, 1, which.dtype, gpu).setRequiresGrad(backward));
        count(inputs.back());
    }
    const NDArray slope = nd::stopGradient(which.op(inputs));
    count(slope);
    const Histogram times = timeOnGpu([&] {
        const nd::WorkspaceScope scope{"bench"};
        const NDArray result = which.op(inputs);
        if (backward) {
            result.backward(slope);
            for (const NDArray& input : inputs) {
                input.zeroGrad();
            }
        }
    });
    const bool movesBytes = !std::regex_search(name, std::regex{"_16|backward|argsort|linear"});
    bench::print(name, 1, times, {{"bytes", movesBytes ? bytes : 0}});
}

/// Goes on past a case that fails, and returns whether none did.
bool run(const std::filesystem::path& models, const std::regex& filter) {
    bool allWork = true;
    const auto attempt = [&](const std::string& name, const auto& action) {
        try {
            if (name == "peak/memory" || std::regex_search(name, filter)) {
                nd::setTf32Allowed(name.ends_with("_tf32"));
                action(name);
            }
        } catch (const nd::Error& error) {
            std::cerr << name << ": " << error.what() << '\n';
            allWork = false;
        }
        nd::getWorkspaceManager().destroyAllWorkspacesForCurrentThread();
    };
    attempt("peak/memory", [](const std::string& name) {
        timeOp(name, {"", [](Arrays x) { return x[0].dup(); }, {{16384, 4096}}});
    });
    for (const char* const kind : {"mlp", "cnn"}) {
        attempt(std::string{"training/"} + kind, [](const std::string& name) {
            bench::print(name, 1, timeTraining(name.starts_with("training/cnn")));
        });
    }
    attempt("training/routing",
            [](const std::string& name) { bench::print(name, 1, timeRouting()); });
    attempt("training/gpt", [](const std::string& name) { bench::print(name, 1, timeGpt()); });
    for (const auto& folder :
         std::set<std::filesystem::path>{std::filesystem::directory_iterator{models}, {}}) {
        attempt("model/" + folder.filename().string(),
                [&](const std::string& name) { bench::print(name, 1, timeModel(folder)); });
    }
    for (const OpCase& which : opCases()) {
        attempt(std::string{"op/"} + which.name,
                [&](const std::string& name) { timeOp(name, which); });
    }
    return allWork;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) {
        std::cerr << "usage: " << argv[0] << " MODELS_FOLDER REGEX\n";
        return 2;
    }
    nd::setNumThreads(1);
    return run(argv[1], std::regex{argv[2], std::regex::extended}) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
