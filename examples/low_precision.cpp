// Training with products in float16, and then inference in int8.

#include <iostream>

#include <nd/nd.hpp>
#include <nd/train.hpp>

int main() try {
    nd::Generator random{1};
    nd::Graph graph;
    graph.addInput("x")
        .addLayer("wide", nd::Dense{32, 64, random})
        .addLayer("bend", nd::Activation{nd::Activation::Relu})
        .addLayer("y", nd::Dense{64, 4, random});
    const nd::NDArray x = random.normal({256, 32});
    const nd::NDArray y = nd::abs(nd::matmul(x, random.normal({32, 4}))) / 4;

    nd::train::Optimizer adam{graph.parameters(), {.learningRate = 0.01}};
    nd::train::LossScaler scaler;  // bfloat16 needs none
    for (int step = 0; step < 300; ++step) {
        nd::WorkspaceScope scope{"step"};
        nd::Autocast cast{nd::DType::Float16};
        nd::NDArray loss = nd::mean(nd::square(graph.feedForward(x, true) - y));
        (loss * scaler.scale()).backward();
        scaler.step(adam);
    }

    nd::Graph served = graph.clone();
    served.setPrecision(nd::Precision::Int8);
    const auto error = nd::mean(nd::square(served.feedForward(x) - y)).item<float>();
    std::cout << "mean square error in int8: " << error << '\n';
    return error < 0.02 ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
