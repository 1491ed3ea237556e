// A training loop of one's own, which a GPU replays as one CUDA graph. Without a GPU, the same
// program runs on the CPU.

#include <iostream>
#include <vector>

#include <nd/nd.hpp>
#include <nd/train.hpp>

int main() try {
    const bool hasGpu = nd::systemInfo().devices.back().available;
    const nd::Device device = hasGpu ? nd::Device::cuda() : nd::Device::cpu();

    nd::Generator random{1};
    nd::Graph graph;
    graph.addInput("x")
        .addLayer("wide", nd::Dense{1, 64, random})
        .addLayer("bend", nd::RReLU{random})
        .addLayer("y", nd::Dense{64, 1, random});

    graph.moveTo(device);
    nd::train::Optimizer adam{graph.parameters(), {.learningRate = 0.01}};
    const auto learn = [&](nd::ArrayList given) {
        nd::NDArray loss = nd::mean(nd::square(graph.feedForward(given[0], true) - given[1]));
        loss.backward();
        adam.step(/*rateFactor=*/given[2]);
        return std::vector{loss};
    };
    const nd::Replay step{device, learn};

    float loss = 0;
    for (int i = 0; i < 1000; ++i) {
        nd::WorkspaceScope scope{"batch"};
        nd::NDArray x = random.uniform({64, 1}, -3, 3);
        loss = step({x, nd::sin(x), 1 - i / 1000.0})[0].item<float>();
    }

    std::cout << "loss " << loss << ", after " << step.stats().replays << " replays\n";
    return loss < 0.05 && (!hasGpu || step.stats().replays > 990) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
