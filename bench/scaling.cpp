// Times jobs at a usual size, and at ten and a hundred times that, to show any cost that grows
// faster than the job.
//
//   nd_bench_scaling REGEX

#include <filesystem>
#include <iomanip>
#include <iostream>
#include <random>
#include <regex>
#include <string>
#include <thread>
#include <vector>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "nn/graph_program.hpp"
#include "timing.hpp"

namespace {

using nd::NDArray;
using Size = std::int64_t;

/// Enough for a workspace to learn, and then to use what it has learned.
constexpr int cycles = 3;

std::string nameOf(Size number) {
    return std::to_string(number);
}

void infer(const nd::Graph& graph, const NDArray& x, int times = cycles) {
    for (int i = 0; i < times; ++i) {
        (void)graph.feedForward(x);
    }
}

nd::Graph denseLayers(Size layers, Size width = 4) {
    nd::Generator random{1};
    nd::Graph graph;
    graph.addInput("x");
    for (Size i = 0; i < layers; ++i) {
        graph.addLayer(nameOf(i), nd::Dense{width, width, random});
    }
    return graph;
}

void layersInferred(Size layers) {
    infer(denseLayers(layers), nd::ones({1, 4}));
}

void layersPrepared(Size layers) {
    const nd::RealtimeGraph prepared{denseLayers(layers), {nd::ones({1, 4})}};
}

void layersTrained(Size layers) {
    const nd::Graph graph = denseLayers(layers);
    const nd::train::Dataset data{nd::ones({8, 4}), nd::zeros({8}, nd::DType::Int64)};
    nd::train::Trainer{graph, data, {.batchSize = 8}}.run(cycles);
}

/// Blocks that share their constants, each on the last one's result or all on the input.
void runModel(Size nodes, bool isChain) {
    using namespace nd::detail;
    Draft draft;
    const auto add = [&](const Primitive& primitive, std::vector<Value*> inputs) {
        return draft.addNode({"node"}, primitive, std::move(inputs), {nd::DType::Float32}).output();
    };
    Value* const x = draft.addInput({"x"});
    Value* const w = draft.addConstant(nd::ones({4, 4}) / 8);
    Value* const b = draft.addConstant(nd::ones({4}));
    std::vector<Value*> ends;
    for (Size i = 0; i < nodes; i += 4) {
        Value* const product = add(prim::Matmul{}, {isChain && i > 0 ? ends.back() : x, w});
        ends.push_back(add(prim::Cast{}, {add(prim::Map{MapOp::Tanh},
                                              {add(prim::Map{MapOp::Add}, {product, b})})}));
    }
    draft.addOutput("y", add(prim::Concat{}, ends));
    infer(graphOf(std::move(draft), {}, {}, nd::WorkspaceConfiguration::planned()),
          nd::ones({1, 4}));
}

template <class Body>
void inCycles(const nd::WorkspaceConfiguration& configuration, Size count, const Body& body) {
    for (Size cycle = 0; cycle < count; ++cycle) {
        const nd::WorkspaceScope scope{configuration, "scaling"};
        body(cycle);
    }
    nd::getWorkspaceManager().destroyWorkspace("scaling");
}

void opsOnATape(Size ops) {
    const NDArray w = nd::ones({4}).setRequiresGrad();
    inCycles(nd::WorkspaceConfiguration::planned(), cycles, [&](Size /*cycle*/) {
        NDArray x = w;
        for (Size i = 0; i < ops; i += 2) {
            x = nd::tanh(x * w);
        }
        nd::sum(x).backward();
    });
}

void slicesOnATape(Size slices) {
    const NDArray w = nd::ones({slices, 64}).setRequiresGrad();
    inCycles(nd::WorkspaceConfiguration::planned(), cycles, [&](Size /*cycle*/) {
        NDArray state = nd::zeros({64});
        for (const NDArray& row : nd::split(nd::tanh(w), slices)) {
            state = state + row;
        }
        nd::sum(state).backward();
    });
}

/// Each new array replaces a random one of an eighth as many. Unless the cycles repeat, none of
/// them is like another.
void arraysInACycle(Size arrays, const nd::WorkspaceConfiguration& configuration, bool repeats) {
    inCycles(configuration, cycles, [&](Size cycle) {
        std::minstd_rand random{repeats ? 1 : static_cast<unsigned>(cycle) + 1};
        std::vector<NDArray> live(static_cast<std::size_t>(arrays / 8));
        for (Size i = 0; i < arrays; ++i) {
            live[random() % live.size()] = nd::empty({1 + random() % 64});
        }
    });
}

void distinctShapes(Size shapes) {
    inCycles(nd::WorkspaceConfiguration::planned(), cycles * shapes, [&](Size cycle) {
        const Size shape = cycle % shapes;
        const NDArray x = nd::empty({16 * (1 + shape % 100)});
        const NDArray y = nd::empty({16 * (1 + shape / 100)});
        for (int i = 0; i < 8; ++i) {
            (void)nd::empty({x.size() + y.size()});
        }
    });
}

void namedWorkspaces(Size workspaces) {
    for (Size i = 0; i < cycles * workspaces; ++i) {
        const nd::WorkspaceScope scope{nameOf(i % workspaces)};
        (void)nd::empty({16});
    }
    nd::getWorkspaceManager().destroyAllWorkspacesForCurrentThread();
}

void examplesInABatch(Size batch) {
    nd::Generator random{1};
    const nd::Graph graph = nd::train::mlp(784, 10, random);
    const nd::train::Dataset data{nd::ones({batch, 784}), nd::arange(batch) % 10};
    nd::train::Trainer{graph, data, {.batchSize = batch}}.run(10);
}

void threadsOnAGraph(Size threads) {
    const nd::Graph graph = denseLayers(3, 128);
    std::vector<std::jthread> all;
    all.reserve(static_cast<std::size_t>(threads));
    for (Size i = 0; i < threads; ++i) {
        all.emplace_back([&] { infer(graph, nd::ones({1, 128}), 1000); });
    }
}

void arraysInAFile(Size arrays, const char* extension) {
    std::map<std::string, NDArray> all;
    for (Size i = 0; i < arrays; ++i) {
        all.emplace(nameOf(i), nd::ones({4}));
    }
    const auto file =
        std::filesystem::temp_directory_path() / (nameOf(std::random_device{}()) + extension);
    nd::saveAll(file, all);
    (void)nd::loadAll(file);
    std::filesystem::remove(file);
}

struct Job {
    const char* name;
    Size usual;
    void (*run)(Size size);
};

std::vector<Job> allJobs() {
    using Configuration = nd::WorkspaceConfiguration;
    static const Configuration ring{.initialSize = 64 << 20,
                                    .overallocationLimit = 1,
                                    .policyLearning = nd::LearningPolicy::None,
                                    .policyReset = nd::ResetPolicy::EndOfBufferReached};
    return {
        {"layers, built and run", 100, layersInferred},
        {"layers, prepared for real time", 100, layersPrepared},
        {"layers, trained", 100, layersTrained},
        {"steps of a program in a chain", 1000, [](Size n) { runModel(n, true); }},
        {"steps of a program side by side", 1000, [](Size n) { runModel(n, false); }},
        {"ops on a tape", 1000, opsOnATape},
        {"slices on a tape", 100, slicesOnATape},
        {"arrays, planned", 1000,
         [](Size n) { arraysInACycle(n, Configuration::planned(), true); }},
        {"arrays, never repeating", 1000,
         [](Size n) { arraysInACycle(n, Configuration::planned(), false); }},
        {"arrays, first loop", 1000, [](Size n) { arraysInACycle(n, {}, true); }},
        {"arrays, in a ring", 1000, [](Size n) { arraysInACycle(n, ring, true); }},
        {"distinct shapes", 100, distinctShapes},
        {"named workspaces", 10, namedWorkspaces},
        {"examples in a batch", 64, examplesInABatch},
        {"threads on one graph", 2, threadsOnAGraph},
        {"arrays in an npz", 100, [](Size n) { arraysInAFile(n, ".npz"); }},
        {"arrays in safetensors", 100, [](Size n) { arraysInAFile(n, ".safetensors"); }},
    };
}

}  // namespace

int main(int argc, char** argv) try {
    const std::regex filter{argc > 1 ? argv[1] : ".", std::regex::extended};
    nd::setNumThreads(1);
    std::cout << std::setprecision(3)
              << "| Job | Size | us for each | At 10 times | At 100 times |\n"
              << "|---|---|---|---|---|\n";
    for (const Job& job : allJobs()) {
        if (std::regex_search(job.name, filter)) {
            std::cout << "| " << job.name << " | " << job.usual << " |";
            for (const Size size : {job.usual, 10 * job.usual, 100 * job.usual}) {
                const double nanoseconds = bench::median(bench::sample([&] { job.run(size); }));
                std::cout << ' ' << nanoseconds / 1e3 / static_cast<double>(size) << " |"
                          << std::flush;
            }
            std::cout << '\n';
        }
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
