#include "model_info.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <nd/onnx.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace nd::tool {
namespace {

/// A length is a number, a name, or null, and so is a shape whose rank is open.
nlohmann::ordered_json portsAsJson(const std::vector<onnx::Port>& ports) {
    using Json = nlohmann::ordered_json;
    Json list = Json::array();
    for (const onnx::Port& port : ports) {
        Json shape = port.dimensions ? Json::array() : Json{};
        for (const auto& [length, name] :
             port.dimensions.value_or(std::vector<onnx::Port::Dimension>{})) {
            shape.push_back(length ? Json(*length) : name.empty() ? Json{} : Json(name));
        }
        list.push_back({{"name", port.name}, {"dtype", toString(port.dtype)}, {"shape", shape}});
    }
    return list;
}

std::string portAsText(const onnx::Port& port) {
    std::vector<std::string> lengths;
    for (const auto& [length, name] :
         port.dimensions.value_or(std::vector<onnx::Port::Dimension>{})) {
        lengths.push_back(length ? std::to_string(*length) : name.empty() ? "?" : name);
    }
    return fmt::format(
        "{}: {} {}", port.name, toString(port.dtype),
        port.dimensions ? fmt::format("({})", fmt::join(lengths, ", ")) : "of any shape");
}

}  // namespace

void printModelInfo(const std::filesystem::path& model, bool json) {
    const onnx::ModelInfo info = onnx::describe(model);
    if (json) {
        printJson({{"opset", info.opset},
                   {"inputs", portsAsJson(info.inputs)},
                   {"outputs", portsAsJson(info.outputs)},
                   {"operators", info.operators},
                   {"unsupported", info.unsupported}});
        return;
    }
    const auto printLine = [](const char* label, const std::string& text) {
        fmt::print("{:<12} {}\n", label, asPlainText(text));
    };
    printLine("opset", std::to_string(info.opset));
    for (const onnx::Port& input : info.inputs) {
        printLine("input", portAsText(input));
    }
    for (const onnx::Port& output : info.outputs) {
        printLine("output", portAsText(output));
    }
    std::vector<std::string> counts;
    counts.reserve(info.operators.size());
    for (const auto& [type, count] : info.operators) {
        counts.push_back(fmt::format("{} {}", count, type));
    }
    printLine("operators", fmt::to_string(fmt::join(counts, ", ")));
    for (const std::string& what :
         info.unsupported.empty() ? std::vector<std::string>{"nothing"} : info.unsupported) {
        printLine("unsupported", what);
    }
}

}  // namespace nd::tool
