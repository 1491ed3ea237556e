// Times a training step or a solve of a large model, and measures its memory, which is why each
// case gets a process of its own. learning_torch.py has the same cases for PyTorch.
//
//   nd_bench_learning                          lists the cases
//   nd_bench_learning CASE THREADS

#include <string>
#include <vector>

#include <nd/nd.hpp>
#include <nd/routing.hpp>
#include <nd/train.hpp>

#include "one_case.hpp"
#include "resident.hpp"
#include "timing.hpp"
#include "trainers.hpp"

namespace {

namespace routing = nd::routing;

/// Makes a model, and calls `measure` with one step of it.
using Measure = std::function<void(const bench::Body&)>;
using Case = std::function<void(const Measure&)>;

Case routingStep(bool recomputeEncoder, nd::Precision precision = nd::Precision::Float32) {
    return [=](const Measure& measure) {
        nd::Generator random{1};
        const routing::Model model{{.recomputeEncoder = recomputeEncoder}, random};
        nd::train::Trainer trainer = bench::routingTrainer(model, precision);
        measure([&] { trainer.step(); });
    };
}

Case greedySolve(std::int64_t count, std::int64_t nodes) {
    return [=](const Measure& measure) {
        nd::Generator random{1};
        const routing::Model model{{}, random};
        const routing::Instances instances =
            routing::randomInstances(routing::Problem::Tsp, count, nodes, random);
        measure([&] { model.solve(instances); });
    };
}

/// On one sequence, and without dropout.
Case gptStep(std::int64_t context, nd::Precision precision = nd::Precision::Float32) {
    return [=](const Measure& measure) {
        const gpt::Sizes sizes{.context = context, .dropout = 0};
        nd::Generator random{1};
        gpt::Model model{sizes, random};
        nd::train::Trainer trainer = bench::gptTrainer(model, sizes, 1, random, precision);
        measure([&] { trainer.step(); });
    };
}

std::vector<std::pair<std::string, Case>> allCases() {
    std::vector<std::pair<std::string, Case>> cases{
        {"routing/tsp20_step", routingStep(false)},
        {"routing/tsp20_step_bf16", routingStep(false, nd::Precision::BFloat16)},
        {"routing/tsp20_step_recomputed", routingStep(true)},
        {"routing/tsp20_greedy", greedySolve(1024, 20)}};
    for (const int nodes : {250, 500, 1000, 2000}) {
        cases.emplace_back("routing/nodes_" + std::to_string(nodes), greedySolve(1, nodes));
    }
    for (const int context : {1024, 2048, 4096}) {
        cases.emplace_back("gpt/context_" + std::to_string(context), gptStep(context));
    }
    cases.emplace_back("gpt/context_4096_bf16", gptStep(4096, nd::Precision::BFloat16));
    return cases;
}

/// Summed over this thread's workspaces.
nd::WorkspaceStats workspaceTotals() {
    nd::WorkspaceStats total;
    for (const nd::Workspace* workspace :
         nd::getWorkspaceManager().getAllWorkspacesForCurrentThread()) {
        total.peakLiveBytes += workspace->stats().peakLiveBytes;
        total.systemAllocations += workspace->stats().systemAllocations;
    }
    return total;
}

void measureCase(const std::string& name, const Case& which) {
    const bench::ResidentGrowth growth;
    which([&](const bench::Body& body) {
        bench::warmUp(body);
        const nd::WorkspaceStats warm = workspaceTotals();
        const bench::Histogram times = bench::sample(body);
        const nd::WorkspaceStats last = workspaceTotals();
        bench::print(name, nd::numThreads(), times,
                     {{"memory", growth.bytes()},
                      {"peak_live_bytes", last.peakLiveBytes},
                      {"steady_allocations", last.systemAllocations - warm.systemAllocations}});
    });
}

}  // namespace

int main(int argc, char** argv) {
    return bench::runOneCase({argv, argv + argc}, allCases(), measureCase);
}
