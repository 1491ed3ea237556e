// A worker for from_python.py: the compiled training step of an MLP, as a C++ program has it.

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "worker.hpp"

int main() try {
    nd::Generator random{1};
    nd::Graph graph;
    graph.addInput("x")
        .addLayer("first", nd::Dense{784, 256, random})
        .addLayer("bend", nd::RReLU{random})
        .addLayer("second", nd::Dense{256, 128, random})
        .addLayer("bendAgain", nd::RReLU{random})
        .addLayer("logits", nd::Dense{128, 10, random});
    nd::train::Optimizer adam{graph.parameters()};
    const nd::Replay step = nd::compile([&](nd::ArrayList given) {
        const nd::NDArray loss = nd::crossEntropy(graph.feedForward(given[0], true), given[1]);
        loss.backward();
        adam.step();
        return std::vector{loss};
    });
    bench::answerWithTimes([&] {
        const nd::WorkspaceScope scope{"batch"};
        step({random.uniform({64, 784}), random.integers({64}, 0, 10)})[0].item<float>();
    });
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
