#include <algorithm>
#include <map>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

#include "commands.hpp"
#include "median_time.hpp"
#include "terminal.hpp"

namespace nd::tool {
namespace {

struct RunArguments {
    CommonArguments common;
    std::filesystem::path model;
    std::vector<std::string> inputs;  ///< each NAME=FILE
    std::optional<std::filesystem::path> output;
    std::int64_t repeat = 1;
    bool realtime = false;
    std::string precision = "f32";
};

struct Outcome {
    std::vector<NDArray> outputs;
    double microseconds = 0;
    std::size_t workspaceBytes = 0;
    std::size_t peakLiveBytes = 0;
};

std::string quoted(const std::vector<std::string>& names) {
    return names.empty() ? "none" : fmt::format("\"{}\"", fmt::join(names, "\", \""));
}

/// A name may hold the sign too, as may a path, so the longest name that fits is taken.
std::map<std::string, std::string> filesByName(const std::vector<std::string>& names,
                                               const std::vector<std::string>& texts) {
    std::map<std::string, std::string> files;
    for (const std::string& text : texts) {
        std::size_t sign = text.rfind('=');
        while (std::ranges::count(names, text.substr(0, sign)) == 0) {
            if (sign == text.find('=')) {
                throw Error{fmt::format("--input: the model has no input \"{}\". It has {}",
                                        text.substr(0, sign), quoted(names))};
            }
            sign = text.rfind('=', sign - 1);
        }
        if (!files.emplace(text.substr(0, sign), text.substr(sign + 1)).second) {
            throw WrongCall{fmt::format("--input: \"{}\" is given twice", text.substr(0, sign))};
        }
    }
    return files;
}

std::vector<NDArray> readInputs(const Graph& graph, const RunArguments& arguments) {
    const std::vector<std::string> names = graph.inputNames();
    const std::map<std::string, std::string> files = filesByName(names, arguments.inputs);
    std::vector<NDArray> inputs;
    for (const std::string& name : names) {
        if (!files.contains(name)) {
            throw Error{fmt::format("--input {}=FILE.npy is missing. The model's inputs are {}",
                                    name, quoted(names))};
        }
        inputs.push_back(asContiguous(load(files.at(name))).to(graph.device()));
    }
    return inputs;
}

Outcome runInWorkspace(const Graph& graph, const std::vector<NDArray>& inputs,
                       std::int64_t repeat) {
    Outcome outcome{std::vector<NDArray>(graph.outputNames().size())};
    MedianTime times;
    for (std::int64_t i = 0; i < repeat; ++i) {
        times.measure([&] {
            graph.feedForward(inputs, outcome.outputs);
            synchronize(graph.device());
        });
    }
    const WorkspaceStats memory = graph.workspace().stats();
    return {outcome.outputs, times.microseconds(), memory.capacity, memory.peakLiveBytes};
}

Outcome runInRealTime(const Graph& graph, const std::vector<NDArray>& inputs, std::int64_t repeat) {
    RealtimeGraph model{graph, inputs};
    std::vector<NDArray> outputs;
    outputs.reserve(model.outputNames().size());
    for (std::size_t i = 0; i < model.outputNames().size(); ++i) {
        outputs.push_back(empty(model.outputShape(i), model.outputDType(i)));
    }
    const std::vector<RealtimeInput> in(inputs.begin(), inputs.end());
    const std::vector<RealtimeOutput> out(outputs.begin(), outputs.end());
    MedianTime times;
    for (std::int64_t i = 0; i < repeat; ++i) {
        times.measure([&] {
            if (model.run(in, out) != RunStatus::Ok) {
                throw Error{model.message()};
            }
        });
    }
    return {outputs, times.microseconds(), model.activationBytes(), model.peakLiveBytes()};
}

void print(const Outcome& outcome, const std::vector<std::string>& names, bool json) {
    if (json) {
        const nlohmann::ordered_json object{{"run_us", outcome.microseconds},
                                            {"workspace_bytes", outcome.workspaceBytes},
                                            {"peak_live_bytes", outcome.peakLiveBytes}};
        fmt::print("{}\n", object.dump());
        return;
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
        const NDArray& output = outcome.outputs[i];
        fmt::print("{}: {} {}\n", asPlainText(names[i]), toString(output.dtype()),
                   toString(output.shape()));
    }
    fmt::print("median run {:.1f} us, in {} bytes for a live peak of {}\n", outcome.microseconds,
               outcome.workspaceBytes, outcome.peakLiveBytes);
}

void runModel(const RunArguments& arguments) {
    if (arguments.realtime && arguments.common.device != Device::cpu()) {
        throw WrongCall{"--realtime runs on the host only, so it cannot go with --device cuda"};
    }
    const Precision precision = precisionNamed(arguments.precision);
    if (precision == Precision::Int8 && arguments.common.device != Device::cpu()) {
        throw WrongCall{
            "--precision int8 runs on the host only, so it cannot go with --device cuda"};
    }
    arguments.common.apply();
    if (arguments.output) {
        checkArraysExtension("--output", *arguments.output);
        checkWritable("--output", *arguments.output);
    }
    const Graph graph =
        onnx::load(arguments.model, {.device = arguments.common.device, .precision = precision});
    const std::vector<NDArray> inputs = readInputs(graph, arguments);

    std::optional<MemoryReport> report;
    if (arguments.common.memoryReport) {
        checkWritable("--memory-report", *arguments.common.memoryReport);
        report.emplace(graph.workspace());
    }
    const Outcome outcome =
        (arguments.realtime ? runInRealTime : runInWorkspace)(graph, inputs, arguments.repeat);

    const std::vector<std::string> names = graph.outputNames();
    if (arguments.output) {
        std::map<std::string, NDArray> named;
        for (std::size_t i = 0; i < names.size(); ++i) {
            named.emplace(names[i], outcome.outputs[i]);
        }
        saveAll(*arguments.output, named);
    }
    if (report) {
        // The picture is of a steady cycle, in a workspace even if the timed runs were not.
        runInWorkspace(graph, inputs, 3);
        report->save(arguments.common.memoryReport.value_or(""));
    }
    print(outcome, names, arguments.common.json);
}

}  // namespace

void addRunCommand(Command parent) {
    Command command = parent.subcommand("run", "Run an ONNX model");
    RunArguments& a = command.runs(runModel);
    command.text("model", a.model, "An ONNX file").shownAs("MODEL.onnx").required();
    const auto addInput = [&a](const std::string& text) {
        if (text.find('=') == std::string::npos || text.back() == '=') {
            throw WrongCall{fmt::format("\"{}\" is not NAME=FILE.npy", text)};
        }
        a.inputs.push_back(text);
    };
    command.repeated("--input", addInput, "Once for each input").shownAs("NAME=FILE.npy");
    command.text("--output", a.output, "Write the outputs, by name").shownAs("FILE.npz");
    command.number<std::int64_t>("--repeat", a.repeat, 1, many, "Runs to time").defaultsTo("1");
    command.text("--precision", a.precision, "Of products and convolutions")
        .among({"f32", "bf16", "f16", "int8"})
        .defaultsTo("f32");
    command.toggle("--realtime", a.realtime, "Run on one thread, with no heap call or lock");
    a.common.addFlags(command);
}

}  // namespace nd::tool
