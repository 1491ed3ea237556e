// Gradients of gradients: a network is fitted to a differential equation, y' = -y with y(0) = 1.

#include <iostream>

#include <nd/nd.hpp>
#include <nd/train.hpp>

int main() {
    nd::Generator random{1};
    nd::Graph curve;
    curve.addInput("t")
        .addLayer("hidden", nd::Dense{1, 16, random})
        .addLayer("bend", nd::Activation{nd::Activation::Tanh})
        .addLayer("y", nd::Dense{16, 1, random});
    nd::train::Optimizer adam{curve.parameters(), {.learningRate = 0.01}};

    const nd::NDArray t = nd::reshape(nd::linspace(0, 1, 32), {-1, 1}).dup().setRequiresGrad();
    for (int step = 0; step < 1000; ++step) {
        nd::WorkspaceScope scope{"step"};
        const nd::NDArray y = curve.feedForward(t, /*training=*/true);
        const nd::NDArray slope = nd::gradientOf(nd::sum(y), t);
        (nd::mean(nd::square(slope + y)) + nd::sum(nd::square(y[0] - 1))).backward();
        adam.step();
    }
    const nd::NoGrad noGrad;
    const auto error = nd::max(nd::abs(curve.feedForward(t) - nd::exp(-t))).item<double>();
    std::cout << "the curve is within " << error << " of exp(-t)\n";
    return error < 0.01 ? 0 : 1;
}
