// Compiled functions: a chain of ops as one pass over memory, and a training step, which a GPU
// launches as one CUDA graph. Without a GPU, the same program runs on the CPU.

#include <iostream>
#include <vector>

#include <nd/nd.hpp>
#include <nd/train.hpp>

namespace {

bool fusesAChain() {
    const nd::NDArray x = nd::Generator{1}.normal({1000});
    const nd::NDArray y = nd::Generator{2}.normal({1000});

    const nd::Replay fused = nd::compile([](nd::ArrayList in) {
        return std::vector{nd::relu(in[0] * in[1] + in[0])};  // one pass over memory
    });
    const nd::NDArray z = fused({x, y})[0];

    return nd::arrayEqual(z, nd::relu(x * y + x)) && fused.stats().kernelsRun == 1;
}

bool fitsALimit() {
    const nd::NDArray weight = nd::ones({1 << 15}).setRequiresGrad();
    const auto learn = [&](nd::ArrayList /*none*/) {
        nd::NDArray h = weight;
        for (int layer = 0; layer < 12; ++layer) {
            h = nd::sin(nd::cumsum(h, 0));
        }
        nd::sum(h).backward();
        return std::vector<nd::NDArray>{};
    };

    nd::WorkspaceConfiguration configuration = nd::WorkspaceConfiguration::planned();
    configuration.memoryLimit = 1 << 20;
    const nd::Replay frugal = nd::compile(learn, configuration);

    frugal();
    return frugal.stats().kernelsRepeated > 0;
}

bool learnsASine(nd::Device device) {
    nd::Generator random{1};
    nd::Graph graph;
    graph.addInput("x")
        .addLayer("wide", nd::Dense{1, 64, random})
        .addLayer("bend", nd::RReLU{random})
        .addLayer("y", nd::Dense{64, 1, random})
        .moveTo(device);

    nd::train::Optimizer adam{graph.parameters(), {.learningRate = 0.01}};
    double rate = 1;
    const nd::Replay step = nd::compile([&](nd::ArrayList given) {
        nd::NDArray loss = nd::mean(nd::square(graph.feedForward(given[0], true) - given[1]));
        loss.backward();
        adam.step(rate);  // `rate` may change between calls
        return std::vector{loss};
    });

    float loss = 0;
    for (int i = 0; i < 1000; ++i) {
        nd::WorkspaceScope scope{"batch"};
        nd::NDArray x = random.uniform({64, 1}, -3, 3, nd::DType::Float32, device);
        rate = 1 - i / 1000.0;
        loss = step({x, nd::sin(x)})[0].item<float>();
    }

    const nd::ReplayStats stats = step.stats();
    std::cout << "loss " << loss << "; programs " << stats.programs << ", hits " << stats.hits
              << ", CUDA graph launches " << stats.replays << '\n';
    return loss < 0.05 && stats.programs == 1 &&
           (device == nd::Device::cpu() || stats.replays > 990);
}

}  // namespace

int main() try {
    const bool hasGpu = nd::systemInfo().devices.back().available;
    return fusesAChain() && fitsALimit() &&
                   learnsASine(hasGpu ? nd::Device::cuda() : nd::Device::cpu())
               ? 0
               : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
