// Trains a network with a layer of its own and a skip connection to fit a curve.

#include <iostream>

#include <nd/nd.hpp>
#include <nd/train.hpp>

namespace {

class Gain final : public nd::Layer {
public:
    explicit Gain(int width) : gain_(addParameter("gain", nd::ones({width}))) {}

private:
    nd::NDArray compute(const nd::LayerCall& call) override { return call.input() * gain_; }
    nd::NDArray gain_;
};

nd::Graph makeNetwork(nd::Generator& random) {
    const auto add = [](const nd::LayerCall& call) { return call.input(0) + call.input(1); };
    nd::Graph graph;
    graph.addInput("x")
        .addLayer("wide", nd::Dense{1, 64, random})  // reads what was added last
        .addLayer("bend", nd::RReLU{random})
        .addLayer("gain", Gain{64})
        .addLayer("skip", add, {"wide", "gain"})  // reads the named layers
        .addLayer("y", nd::Dense{64, 1, random});
    return graph;
}

}  // namespace

int main() {
    nd::Generator random{1};
    const nd::Graph graph = makeNetwork(random);

    nd::train::Optimizer adam{graph.parameters(), {.learningRate = 0.01}};
    for (int step = 0; step < 1000; ++step) {
        nd::WorkspaceScope scope{"step"};
        nd::NDArray x = random.uniform({64, 1}, -3, 3);
        nd::NDArray y = graph.feedForward(x, /*training=*/true);
        nd::mean(nd::square(y - nd::sin(x))).backward();
        adam.step();
    }

    const nd::NDArray x = nd::reshape(nd::linspace(-3, 3, 100), {-1, 1});
    const auto error = nd::mean(nd::abs(graph.feedForward(x) - nd::sin(x))).item<float>();
    std::cout << "mean error " << error << '\n';
    return error < 0.15f ? 0 : 1;
}
