#include <algorithm>
#include <system_error>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <nd/nd.hpp>

#include "commands.hpp"
#include "median_time.hpp"
#include "progress.hpp"

namespace nd::tool {
namespace {

namespace fs = std::filesystem;

fs::path prepareModelFile(const fs::path& folder) {
    if (std::error_code error; !fs::create_directories(folder, error) && error) {
        throw Error{fmt::format("--out: cannot create the folder {}: {}", folder.string(),
                                error.message())};
    }
    fs::path file = folder / "model.safetensors";
    checkWritable("--out", file);
    if (fs::exists(file)) {
        throw Error{fmt::format("--out: {} exists already. Name another folder, or remove it",
                                file.string())};
    }
    return file;
}

std::int64_t totalSteps(const TrainArguments& arguments, std::int64_t stepsPerEpoch) {
    if (arguments.steps && !arguments.epochs) {
        return *arguments.steps;
    }
    return std::min(arguments.epochs.value_or(defaultEpochs) * stepsPerEpoch,
                    arguments.steps.value_or(INT64_MAX));
}

/// Returns the median time of a step, in microseconds.
double runSteps(train::Trainer& trainer, const TrainArguments& arguments) {
    const std::int64_t steps = totalSteps(arguments, trainer.stepsPerEpoch());
    Progress progress{steps, trainer.stepsPerEpoch()};
    MedianTime times;
    while (trainer.steps() < steps) {
        double loss = 0;
        times.measure([&] { loss = trainer.step(); });
        if (!arguments.common.json) {
            progress.noteStep(loss);
        }
    }
    return times.microseconds();
}

}  // namespace

void runTrain(const TrainArguments& arguments) {
    arguments.common.apply();
    const train::DataSplits data = train::loadDataSplits(arguments.data);
    const fs::path modelFile = arguments.out ? prepareModelFile(*arguments.out) : fs::path{};

    std::optional<MemoryReport> report;
    if (arguments.common.memoryReport) {
        checkWritable("--memory-report", *arguments.common.memoryReport);
        report.emplace(train::Trainer::workspace());
    }

    Generator generator{arguments.trainer.seed};
    const NDArray example = data.train.features[0];
    const Graph graph = arguments.model == "cnn"
                            ? train::cnn(example.shape(), data.classes, generator)
                            : train::mlp(example.size(), data.classes, generator);
    train::Trainer trainer{graph, data.train, arguments.trainer};
    const double stepMicroseconds = runSteps(trainer, arguments);

    if (arguments.out) {
        saveAll(modelFile, graph.parameters());
    }
    if (report) {
        report->save(arguments.common.memoryReport.value_or(""));
    }
    const double accuracy = train::accuracy(graph, data.test);
    const WorkspaceStats memory = train::Trainer::workspace().stats();
    if (arguments.common.json) {
        const nlohmann::ordered_json object{{"test_accuracy", accuracy},
                                            {"steps", trainer.steps()},
                                            {"step_us", stepMicroseconds},
                                            {"workspace_bytes", memory.capacity},
                                            {"peak_live_bytes", memory.peakLiveBytes}};
        fmt::print("{}\n", object.dump());
        return;
    }
    fmt::print("test accuracy {:.4f} after {} steps, with a median step of {:.0f} us\n\n", accuracy,
               trainer.steps(), stepMicroseconds);
    getWorkspaceManager().printAllocationStatisticsForCurrentThread();
}

}  // namespace nd::tool
