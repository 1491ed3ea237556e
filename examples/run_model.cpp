// Loads an ONNX model of one input, and runs it on an array from a file, or on ones.

#include <iostream>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

int main(int argc, char** argv) try {
    if (argc < 2) {
        std::cerr << "usage: run_model MODEL.onnx [INPUT.npy]\n";
        return 2;
    }
    const nd::NDArray input = argc > 2 ? nd::load(argv[2]) : nd::ones({3, 4, 5});

    const nd::Graph model = nd::onnx::load(argv[1]);
    const nd::NDArray output = model.feedForward(input);
    // A loop that reuses the output's array makes no allocation.
    for (int request = 0; request < 100; ++request) {
        model.feedForwardInto({input}, {output});
    }
    std::cout << output << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
