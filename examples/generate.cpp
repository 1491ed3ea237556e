// Continues a text, given as the numbers of its tokens, with the likeliest token each time.
//
// The model's first input is (1, new tokens), and its first output has their logits. Its last
// inputs are the cache of keys and values, which its other outputs give back longer. Any inputs in
// between, such as what an encoder has made of a source, come from a file.

#include <iostream>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

namespace {

/// If the length of axis 0 is open, that is the batch. Any other open one is the steps.
nd::NDArray emptyCache(const nd::onnx::Port& port) {
    nd::Shape shape;
    for (const auto& dimension :
         port.dimensions.value_or(std::vector<nd::onnx::Port::Dimension>{})) {
        shape.append(dimension.length.value_or(shape.empty() ? 1 : 0));
    }
    return nd::zeros(shape, port.dtype);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments{argv + 1, argv + argc};
    if (arguments.size() < 3) {
        std::cerr << "usage: generate MODEL.onnx COUNT [OTHER_INPUTS.npz] TOKEN...\n";
        return 2;
    }
    const bool hasOthers = arguments[2].ends_with(".npz");
    std::vector<std::int64_t> prompt;
    for (std::size_t i = hasOthers ? 3 : 2; i < arguments.size(); ++i) {
        prompt.push_back(std::stoll(arguments[i]));
    }

    const nd::Graph model = nd::onnx::load(arguments[0]);
    const std::vector<nd::onnx::Port> ports = nd::onnx::describe(arguments[0]).inputs;
    std::vector<nd::NDArray> outputs(model.outputNames().size());
    const std::ptrdiff_t firstCache = std::ssize(ports) + 1 - std::ssize(outputs);
    const auto others =
        firstCache > 1 ? nd::loadAll(arguments[2]) : std::map<std::string, nd::NDArray>{};
    std::vector<nd::NDArray> inputs{nd::array(prompt, {1, prompt.size()})};
    for (const nd::onnx::Port& port : std::span{ports}.subspan(1)) {
        inputs.push_back(std::ssize(inputs) < firstCache ? others.at(port.name) : emptyCache(port));
    }

    for (int left = std::stoi(arguments[1]); left > 0; --left) {
        model.feedForward(inputs, outputs);
        inputs[0] = nd::reshape(nd::argmax(outputs[0][0][-1]), {1, 1});
        std::move(outputs.begin() + 1, outputs.end(), inputs.begin() + firstCache);
        std::cout << inputs[0].item<std::int64_t>() << ' ' << std::flush;
    }
    std::cout << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
