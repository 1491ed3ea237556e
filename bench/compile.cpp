// Times functions eagerly and compiled. compile_peers.py has the same ones for PyTorch and JAX, and
// compile_table.py runs both.
//
//   nd_bench_compile               lists the cases
//   nd_bench_compile CASE THREADS

#include <chrono>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "../examples/gpt.hpp"
#include "one_case.hpp"
#include "timing.hpp"

namespace {

using nd::ArrayList;
using nd::NDArray;
using Arrays = std::vector<NDArray>;
using Clock = std::chrono::steady_clock;

struct Work {
    nd::Replay::Function function;
    Arrays arguments;
    int ops = 1;                ///< that one call counts as
    bool halvesMemory = false;  ///< whether the compiled function gets half of what it would take
};

Arrays normals(const std::vector<nd::Shape>& shapes) {
    nd::Generator random{1};
    Arrays arrays;
    for (const nd::Shape& shape : shapes) {
        arrays.push_back(random.normal(shape));
    }
    return arrays;
}

Arrays gelu(ArrayList in) {
    const NDArray& x = in[0];
    return {0.5 * x * (1 + nd::tanh(0.7978845608 * (x + 0.044715 * x * x * x)))};
}

Arrays layerNorm(ArrayList in) {
    const NDArray centred = in[0] - nd::mean(in[0], -1, nd::KeepDims::Yes);
    const NDArray variance = nd::mean(centred * centred, -1, nd::KeepDims::Yes);
    return {centred / nd::sqrt(variance + 1e-5) * in[1] + in[2]};
}

Work adam() {
    Arrays arguments = normals({{1 << 20}, {1 << 20}, {1 << 20}});
    arguments.push_back(nd::ones({1 << 20}));
    return {[step = 0](ArrayList in) mutable {
                const NDArray& gradient = in[1];
                const NDArray& mean = in[2];
                const NDArray& variance = in[3];
                ++step;
                mean *= 0.9;
                mean += gradient * 0.1;
                variance *= 0.999;
                variance += gradient * gradient * 0.001;
                in[0] -= mean * (1e-3 / (1 - std::pow(0.9, step))) /
                         (nd::sqrt(variance * (1 / (1 - std::pow(0.999, step)))) + 1e-8);
                return Arrays{};
            },
            arguments};
}

Arrays attention(ArrayList in) {
    const NDArray scores = nd::matmul(in[0], nd::swapAxes(in[1], -1, -2)) * 0.125 + in[3];
    return {nd::matmul(nd::softmax(scores, -1), in[2])};
}

/// A training step of a GPT with 6 layers, on 8 sequences of 256 tokens.
Work transformer(bool halvesMemory) {
    nd::Generator random{1};
    const gpt::Sizes sizes{.context = 256, .layers = 6, .dropout = 0};
    const auto model = std::make_shared<gpt::Model>(sizes, random);
    const auto optimizer = std::make_shared<nd::train::Optimizer>(model->parameters());
    return {[=](ArrayList in) {
                const NDArray loss = nd::crossEntropy(model->forward(in[0], true), in[1]);
                loss.backward();
                optimizer->step();
                return Arrays{loss};
            },
            {random.integers({8, 256}, 0, 96), random.integers({8, 256}, 0, 96)},
            1,
            halvesMemory};
}

constexpr int smallOps = 200;

Arrays smallSums(ArrayList in) {
    NDArray x = in[0];
    for (int i = 0; i < smallOps; ++i) {
        x = x + in[1];
    }
    return {x};
}

/// Its lengths come round again only after all programs for them have left the cache.
Work neverRepeats() {
    return {[call = 0](ArrayList in) mutable {
                ++call;
                const nd::Slice rows{0, 1 + call % 31};
                const nd::Slice columns{0, 1 + call % 37};
                return smallSums(std::array{in[0](rows, columns), in[1](rows, columns).dup()});
            },
            normals({{31, 37}, {31, 37}}), smallOps};
}

std::vector<std::pair<std::string, std::function<Work()>>> allCases() {
    const auto on = [](Arrays (*function)(ArrayList), const std::vector<nd::Shape>& shapes,
                       int ops = 1) {
        return [=] { return Work{function, normals(shapes), ops}; };
    };
    const nd::Shape heads{16, 512, 64};
    return {{"relu_multiply_add_16M",
             on([](ArrayList in) { return Arrays{nd::relu(in[0] * in[1] + in[0])}; },
                {{1 << 24}, {1 << 24}})},
            {"squared_distance_16M",
             on([](ArrayList in) { return Arrays{nd::sum(nd::square(in[0] - in[1]))}; },
                {{1 << 24}, {1 << 24}})},
            {"gelu_1M", on(gelu, {{1 << 20}})},
            {"layer_norm_1M", on(layerNorm, {{1024, 1024}, {1024}, {1024}})},
            {"adam_1M", adam},
            {"attention_16x512", on(attention, {heads, heads, heads, {512, 512}})},
            {"transformer_step", [] { return transformer(false); }},
            {"transformer_step_half_memory", [] { return transformer(true); }},
            {"add_16", on(smallSums, {{16}, {16}}, smallOps)},
            {"never_repeats", neverRepeats}};
}

double nanosecondsSince(Clock::time_point start) {
    return std::chrono::duration<double, std::nano>{Clock::now() - start}.count();
}

/// The mean over many calls, of which only some make a program.
bench::Histogram meanOf(const bench::Body& body, int ops) {
    constexpr int calls = 10'000;
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < calls; ++call) {
        body();
    }
    return {{nanosecondsSince(start) / calls / ops, 1}};
}

void measureCase(const std::string& name, const Work& work, int threads) {
    const auto time = [&](const bench::Body& body) {
        return name == "never_repeats" ? meanOf(body, work.ops) : bench::measure(body, work.ops);
    };
    const auto peakOf = [](const nd::Workspace& workspace) {
        return static_cast<double>(workspace.stats().peakLiveBytes);
    };
    nd::Workspace& own = nd::getWorkspaceManager().getWorkspaceForCurrentThread("eager");
    const bench::Histogram eager = time([&] {
        const nd::WorkspaceScope scope = own.notifyScopeEntered();
        work.function(work.arguments);
    });
    bench::print("eager", threads, eager, {{"peak_live_bytes", peakOf(own)}});

    nd::WorkspaceConfiguration configuration = nd::WorkspaceConfiguration::planned();
    if (work.halvesMemory) {
        const nd::Replay free = nd::compile(work.function);
        free(work.arguments);
        configuration.memoryLimit = free.workspace().stats().peakLiveBytes / 2;
    }
    double recording = 1e300;
    const nd::Replay compiled = nd::compile(
        [&](ArrayList in) {
            const Clock::time_point start = Clock::now();
            Arrays results = work.function(in);
            recording = std::min(recording, nanosecondsSince(start) / work.ops);
            return results;
        },
        configuration);
    const auto call = [&] {
        const nd::WorkspaceScope scope{"results"};
        compiled(work.arguments);
    };
    const Clock::time_point start = Clock::now();
    call();
    const double first = nanosecondsSince(start);
    const bench::Histogram times = time(call);
    bench::print("compiled", threads, times,
                 {{"first_call", first},
                  {"recording", recording},
                  {"peak_live_bytes", peakOf(compiled.workspace())}});
}

}  // namespace

int main(int argc, char** argv) {
    return bench::runOneCase({argv, argv + argc}, allCases(),
                             [](const std::string& name, const std::function<Work()>& make) {
                                 measureCase(name, make(), nd::numThreads());
                             });
}
