#include <charconv>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <nd/system_info.hpp>

#include "commands.hpp"

namespace {

using nd::tool::CommonArguments;
using nd::tool::RunArguments;
using nd::tool::TrainArguments;

constexpr int failure = 1;
constexpr int wrongCall = 2;
constexpr std::int64_t many = 1'000'000'000;

/// Adds a flag for a decimal number. CLI11's own conversion would read "010" as 8, "-1" as a huge
/// unsigned number, and "nan" as within any range.
template <class Number, class Target>
CLI::Option* addNumber(CLI::App& command, const std::string& flag, Target& target, Number lowest,
                       Number highest, const std::string& help) {
    const auto store = [&target, flag, lowest, highest](const std::string& text) {
        Number value{};
        const char* const end = text.data() + text.size();
        const auto [stop, error] = std::from_chars(text.data(), end, value);
        if (error != std::errc{} || stop != end || !(value >= lowest && value <= highest)) {
            throw CLI::ValidationError{
                flag, fmt::format("\"{}\" is not a {} from {} to {}", text,
                                  std::is_integral_v<Number> ? "whole number" : "number", lowest,
                                  highest)};
        }
        target = value;
    };
    return command.add_option_function<std::string>(flag, store, help)
        ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

template <class Target>
CLI::Option* addPath(CLI::App& command, const std::string& flag, Target& target,
                     const std::string& help) {
    const auto store = [&target, flag](const std::string& text) {
        if (text.empty()) {
            throw CLI::ValidationError{flag, "the path is empty"};
        }
        target = text;
    };
    return command.add_option_function<std::string>(flag, store, help);
}

void addCommonFlags(CLI::App& command, CommonArguments& a) {
    addNumber(command, "--threads", a.threads, 1, 1024, "Compute threads (one for each CPU)");
    const auto storeDevice = [&a](const std::string& name) {
        a.device = name == "cuda" ? nd::Device::cuda() : nd::Device::cpu();
    };
    command.add_option_function<std::string>("--device", storeDevice, "Where to compute")
        ->check(CLI::IsMember({"cpu", "cuda"}))
        ->default_str("cpu");
    addPath(command, "--memory-report", a.memoryReport, "Draw one cycle's arrays as a web page")
        ->type_name("FILE.html");
    command.add_flag("--json", a.json, "Print one JSON object, and no progress");
}

void addTrainFlags(CLI::App& command, TrainArguments& a) {
    addPath(command, "--data", a.data, "A folder of IDX files, gzipped or not")
        ->type_name("DIR")
        ->default_str(a.data);
    command.add_option("--model", a.model, "The network")
        ->check(CLI::IsMember({"mlp", "cnn"}))
        ->default_str("mlp");
    addNumber<std::int64_t>(
        command, "--epochs", a.epochs, 0, many,
        fmt::format("Passes over the data ({}, unless --steps is given)", nd::tool::defaultEpochs));
    addNumber<std::int64_t>(command, "--steps", a.steps, 0, many * many,
                            "Stop after this many steps");
    addNumber<std::int64_t>(command, "--batch-size", a.trainer.batchSize, 1, many,
                            "Examples a step")
        ->default_str(fmt::format("{}", a.trainer.batchSize));
    addNumber(command, "--lr", a.trainer.learningRate, 0.0, 1e30, "Adam's learning rate")
        ->default_str(fmt::format("{}", a.trainer.learningRate));
    addNumber(command, "--lr-decay", a.trainer.learningRateDecay, 1e-6, 1.0,
              "Its factor from one epoch to the next")
        ->default_str(fmt::format("{}", a.trainer.learningRateDecay));
    addNumber<std::uint64_t>(command, "--seed", a.trainer.seed, 0, UINT64_MAX,
                             "Of the weights, the slopes and the order of the examples")
        ->default_str("0");
    addPath(command, "--out", a.out, "Write DIR/model.safetensors")->type_name("DIR");
    addCommonFlags(command, a.common);
}

void addRunFlags(CLI::App& command, RunArguments& a) {
    addPath(command, "model", a.model, "An ONNX file")->type_name("MODEL.onnx")->required();
    const auto storeInputs = [&a](const std::vector<std::string>& texts) {
        for (const std::string& text : texts) {
            const std::size_t sign = text.find('=');
            if (sign == std::string::npos || sign + 1 == text.size() ||
                !a.inputs.emplace(text.substr(0, sign), text.substr(sign + 1)).second) {
                throw CLI::ValidationError{
                    "--input", fmt::format("\"{}\" is not NAME=FILE.npy with a new name", text)};
            }
        }
    };
    command
        .add_option_function<std::vector<std::string>>("--input", storeInputs,
                                                       "Once for each input")
        ->type_name("NAME=FILE.npy")
        ->allow_extra_args(false);
    addPath(command, "--output", a.output, "Write the outputs, by name")->type_name("FILE.npz");
    addNumber<std::int64_t>(command, "--repeat", a.repeat, 1, many, "Runs to time")
        ->default_str("1");
    command.add_flag("--realtime", a.realtime, "Run on one thread, with no heap call or lock");
    addCommonFlags(command, a.common);
}

int run(int argc, char** argv) {
    CLI::App app{"A tensor engine whose arrays live in memory workspaces", "nd"};
    app.set_version_flag("--version", [] { return "nd " + nd::systemInfo().version; });
    app.require_subcommand(0, 1);

    TrainArguments trainArguments;
    CLI::App& train = *app.add_subcommand("train", "Train a classifier, and test it");
    addTrainFlags(train, trainArguments);

    RunArguments runArguments;
    CLI::App& runner = *app.add_subcommand("run", "Run an ONNX model");
    addRunFlags(runner, runArguments);

    bool infoAsJson = false;
    CLI::App& info = *app.add_subcommand("info", "Show the version, the kernels and the devices");
    info.add_flag("--json", infoAsJson, "Print one JSON object");

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : wrongCall;
    }
    if (train) {
        nd::tool::runTrain(trainArguments);
    } else if (runner) {
        nd::tool::runModel(runArguments);
    } else if (info) {
        nd::tool::runInfo(infoAsJson);
    } else {
        std::fputs(app.help().c_str(), stderr);
        return wrongCall;
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        throw std::runtime_error{"cannot write to standard output"};
    }
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return run(argc, argv);
    } catch (const std::bad_alloc&) {
        std::fputs("nd: out of memory\n", stderr);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "nd: %s\n", error.what());
    }
    return failure;
}
