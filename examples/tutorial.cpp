// The program of docs/tutorial.md: arrays, a loop in a workspace, training, and serving a model.

#include <iostream>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>
#include <nd/train.hpp>

namespace {

bool computeWithArrays() {
    const nd::NDArray a = nd::array({{1.0f, 2.0f, 3.0f}, {4.0f, 5.0f, 6.0f}});
    const nd::NDArray centred = a - nd::mean(a, 0);     // subtracts each column's mean
    const nd::NDArray last = centred(nd::Slice{}, -1);  // centred[:, -1]
    std::cout << last << '\n';

    return nd::arrayEqual(last, nd::array({-1.5f, 1.5f}));
}

bool loopInAWorkspace() {
    nd::Generator random{1};
    const nd::NDArray weights = random.normal({64, 64});
    nd::NDArray total = nd::zeros({64});
    for (int i = 0; i < 1000; ++i) {
        nd::WorkspaceScope scope{"loop"};
        const nd::NDArray x = random.normal({32, 64});
        total += nd::mean(nd::tanh(nd::matmul(x, weights)), 0);
    }
    nd::getWorkspaceManager().printAllocationStatisticsForCurrentThread();

    const nd::Workspace& loop = nd::getWorkspaceManager().getWorkspaceForCurrentThread("loop");
    return loop.stats().systemAllocations < 10;
}

bool keepAResult() {
    nd::NDArray lost;
    nd::NDArray kept;
    {
        nd::WorkspaceScope scope{"once"};
        lost = nd::ones({3});
        kept = nd::ones({3}).detach();
    }
    std::cout << kept << '\n';
    try {
        std::cout << nd::sum(lost) << '\n';
    } catch (const nd::StaleArrayError& error) {
        std::cout << error.what() << '\n';
    }

    return kept.isInScope() && !lost.isInScope();
}

nd::Graph trainANetwork() {
    nd::Generator random{1};
    nd::Graph network;
    network.addInput("angle")
        .addLayer("hidden", nd::Dense{1, 32, random})
        .addLayer("bend", nd::Activation{nd::Activation::Tanh})
        .addLayer("sine", nd::Dense{32, 1, random});
    nd::train::Optimizer adam{network.parameters(), {.learningRate = 0.02}};

    const int steps = 2000;
    for (int step = 0; step < steps; ++step) {
        nd::WorkspaceScope scope{"step"};
        const nd::NDArray angles = random.uniform({64, 1}, -3, 3);
        const nd::NDArray guesses = network.feedForward(angles, /*training=*/true);
        nd::mean(nd::square(guesses - nd::sin(angles))).backward();
        adam.step(1 - static_cast<double>(step) / steps);
    }
    nd::assertNoWorkspacesOpen("after training");

    return network;
}

bool saveAndServe(const nd::Graph& network) {
    nd::onnx::save("sine.onnx", network, {nd::zeros({2, 1})});

    const nd::Graph model = nd::onnx::load("sine.onnx");
    const nd::NDArray angles = nd::array({{-1.5f}, {0.0f}, {0.5f}});
    const nd::NDArray sines = model.feedForward(angles);
    std::cout << sines << '\n';

    return nd::max(nd::abs(sines - nd::sin(angles))).item<float>() < 0.05f;
}

}  // namespace

int main() try {
    return computeWithArrays() && loopInAWorkspace() && keepAResult() &&
                   saveAndServe(trainANetwork())
               ? 0
               : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
