#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <nd/nd.hpp>

#include "commands.hpp"
#include "progress.hpp"

namespace nd::tool {
namespace {

namespace fs = std::filesystem;

/// The median of the latest steps' times, in memory that does not grow with the run.
class StepTimes {
public:
    void add(std::chrono::duration<double, std::micro> time) {
        samples_[count_++ % samples_.size()] = time.count();
    }

    double median() {
        const auto used = static_cast<std::ptrdiff_t>(std::min(count_, samples_.size()));
        const auto middle = samples_.begin() + used / 2;
        std::nth_element(samples_.begin(), middle, samples_.begin() + used);
        return *middle;
    }

private:
    std::vector<double> samples_ = std::vector<double>(16384);
    std::size_t count_ = 0;
};

/// Finds out before the run, and not after it, that a result could not be written.
void checkWritable(const char* flag, const fs::path& file) {
    const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
    if (access((folder / ".").c_str(), W_OK) != 0) {
        throw Error{fmt::format("{}: cannot write to the folder {}: {}", flag, folder.string(),
                                std::generic_category().message(errno))};
    }
    if (fs::is_directory(file)) {
        throw Error{fmt::format("{}: {} is a folder", flag, file.string())};
    }
}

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
    StepTimes times;
    while (trainer.steps() < steps) {
        const auto start = std::chrono::steady_clock::now();
        const double loss = trainer.step();
        times.add(std::chrono::steady_clock::now() - start);
        if (!arguments.json) {
            progress.noteStep(loss);
        }
    }
    return times.median();
}

}  // namespace

void runTrain(const TrainArguments& arguments) {
    static_cast<void>(empty({0}, arguments.device));  // says why, if the device is absent
    if (arguments.threads) {
        setNumThreads(*arguments.threads);
    }
    const train::DataSplits data = train::loadDataSplits(arguments.data);
    const fs::path modelFile = arguments.out ? prepareModelFile(*arguments.out) : fs::path{};

    std::optional<MemoryReport> report;
    if (arguments.memoryReport) {
        checkWritable("--memory-report", *arguments.memoryReport);
        report.emplace(train::Trainer::workspace());
    }

    Generator generator{arguments.trainer.seed};
    const Graph graph = train::mlp(data.train.features[0].size(), data.classes, generator);
    train::Trainer trainer{graph, data.train, arguments.trainer};
    const double stepMicroseconds = runSteps(trainer, arguments);

    if (arguments.out) {
        saveAll(modelFile, graph.parameters());
    }
    if (report) {
        report->save(arguments.memoryReport.value_or(""));
    }
    const double accuracy = train::accuracy(graph, data.test);
    const WorkspaceStats memory = train::Trainer::workspace().stats();
    if (arguments.json) {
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
