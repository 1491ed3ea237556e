#include <algorithm>
#include <map>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

#include "commands.hpp"
#include "median_time.hpp"
#include "run_inputs.hpp"
#include "run_profile.hpp"
#include "terminal.hpp"

namespace nd::tool {
namespace {

struct RunArguments {
    CommonArguments common;
    std::filesystem::path model;
    InputFlags inputs;
    std::optional<std::filesystem::path> output;
    std::int64_t repeat = 1;
    bool realtime = false;
    bool profile = false;
    std::string precision = "f32";
};

struct Outcome {
    std::vector<NDArray> outputs;
    double microseconds = 0;
    std::size_t workspaceBytes = 0;
    std::size_t peakLiveBytes = 0;
    std::optional<std::vector<onnx::StepTime>> steps{};
};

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
        nlohmann::ordered_json object{{"run_us", outcome.microseconds},
                                      {"workspace_bytes", outcome.workspaceBytes},
                                      {"peak_live_bytes", outcome.peakLiveBytes}};
        if (outcome.steps) {
            object["steps"] = profileAsJson(*outcome.steps);
        }
        printJson(object);
        return;
    }
    if (outcome.steps) {
        printProfile(*outcome.steps);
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
    if (arguments.realtime && arguments.profile) {
        throw WrongCall{"--profile times ordinary runs, so it cannot go with --realtime"};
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
    const std::vector<NDArray> inputs = arguments.inputs.read(graph, arguments.model);

    std::optional<MemoryReport> report;
    if (arguments.common.memoryReport) {
        checkWritable("--memory-report", *arguments.common.memoryReport);
        report.emplace(graph.workspace());
    }
    Outcome outcome =
        (arguments.realtime ? runInRealTime : runInWorkspace)(graph, inputs, arguments.repeat);
    if (arguments.profile) {
        outcome.steps = onnx::profile(graph, inputs, arguments.repeat);
    }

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
    a.inputs.addTo(command);
    command.text("--output", a.output, "Write the outputs, by name").shownAs("FILE.npz");
    command.number<std::int64_t>("--repeat", a.repeat, 1, many, "Runs to time").defaultsTo("1");
    command.text("--precision", a.precision, "Of products and convolutions")
        .among({"f32", "bf16", "f16", "int8"})
        .defaultsTo("f32");
    command.toggle("--realtime", a.realtime, "Run on one thread, with no heap call or lock");
    command.toggle("--profile", a.profile, "Print the time of each step");
    a.common.addFlags(command);
}

}  // namespace nd::tool
