#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <nd/graph.hpp>
#include <nd/train/data.hpp>
#include <nd/train/optimizer.hpp>
#include <nd/train/sampler.hpp>
#include <nd/train/schedule.hpp>
#include <nd/train/settings.hpp>
#include <nd/train/task.hpp>

namespace nd::train {

class Trainer;

/// The mean of some figure over a batch, as one number.
using BatchMean = std::function<NDArray(ArrayList outputs, ArrayList targets)>;

struct Progress {
    std::int64_t steps = 0;  ///< made so far, in the whole run
    double loss = 0;         ///< of the last step, over all ranks
    double epochLoss = 0;    ///< the mean of that in this epoch so far
    std::chrono::duration<double> stepTime{};
    Metrics validation{};  ///< for `onEpoch`, if the trainer validates
};

/// Receives what went wrong without ending the run. If it is empty, that goes to standard error.
using Warn = std::function<void(const std::string& message)>;

struct RunOptions {
    std::filesystem::path folder;

    /// Whether to go on with the run in the folder. Otherwise the folder must hold none.
    bool resume = false;

    /// For checkpoints beyond those at the end of each epoch and of each `Trainer::run`.
    std::optional<std::chrono::duration<double>> checkpointEvery{};

    /// Stored with the trainer's own settings, for `readSettings`. A resumed run replaces them.
    Settings notes{};

    Warn warn{};
};

struct TrainerOptions {
    std::int64_t batchSize = 64;  ///< for each rank
    std::uint64_t seed = 0;       ///< of the order of the examples, and of each batch's generator
    Sampling sampling = Sampling::Shuffle;
    std::int64_t examplesPerClass = 1;
    bool dropLast = false;  ///< as in `SamplerOptions`

    OptimizerOptions optimizer{};
    double learningRateDecay = 1;  ///< the factor from one epoch to the next

    // These four are for a graph or a layer. A `Task` has its own.

    /// If it is empty, cross-entropy, with "accuracy" among the metrics.
    BatchMean loss{};

    /// Validation gives the means of the metrics over this data, and that of "loss".
    std::optional<DataSource> validation{};
    std::map<std::string, BatchMean> metrics{};

    int workers = 0;  ///< threads that prefetch batches; they change no result

    /// Compute threads, for the whole run. The default is `numThreads()` less the workers, or what
    /// a resumed run had.
    std::optional<int> threads{};

    std::optional<RunOptions> run{};  ///< without it, nothing is written

    /// Called on each rank, when the step is complete. They may run the model, and what they do to
    /// its parameters is in the next checkpoint.
    std::function<void(Trainer&, const Progress&)> onStep{};
    std::function<void(Trainer&, const Progress&)> onEpoch{};

    Schedule schedule{};  ///< multiplies the rates, as `learningRateDecay` does

    /// A step adds up the gradients of so many batches, and weighs each by its examples. It needs
    /// the memory of one, and the ranks exchange gradients once.
    std::int64_t accumulation = 1;

    /// Whether batch normalization takes its statistics over the batches of all ranks.
    bool sharedStatistics = false;

    /// The loss is computed under an `Autocast` for this, and with float16 it is scaled as by a
    /// `LossScaler`. Int8 is an error. Validation keeps the model's own precision.
    Precision precision = Precision::Float32;

    /// Ranks with a GPU each sum their gradients in buckets of at least this size, and start on a
    /// bucket as soon as `backward` has filled it. The value of rank 0 counts.
    std::size_t gradientBucketBytes = std::size_t{16} << 20;
};

/// Trains a graph, a layer or any `Task`. Under an MPI launcher, all ranks must make the same
/// calls: they start from the parameters of rank 0, and average their gradients, and only rank 0
/// writes. If their options, data, networks or numbers of steps differ, each throws an `Error` that
/// names the difference.
class ND_API Trainer {
public:
    /// The graph must outlive the trainer. Resuming loads its parameters, and throws `Error` if the
    /// options or the data are not those of the run.
    Trainer(const Graph& graph, DataSource data, TrainerOptions options = {});
    Trainer(const Graph&& graph, DataSource data, TrainerOptions options = {}) = delete;

    /// The same for a layer, whose inputs come first in a batch.
    Trainer(Layer& layer, DataSource data, TrainerOptions options = {});

    /// Throws `Error` if the options have a loss, metrics or validation data.
    Trainer(Task task, DataSource data, TrainerOptions options = {});

    Trainer(Trainer&& other) noexcept;
    Trainer& operator=(Trainer&& other) noexcept;
    ~Trainer();

    /// Makes one update, with one cycle of the workspace "nd.train" for each batch, and returns its
    /// loss. If that is not finite, it throws `Error` and updates no weight. On a GPU, a
    /// clipped norm that is not finite updates none either, but throws in the next `step` or `run`.
    double step();

    /// Steps until the whole run has made this many, and returns true, or until a stop is
    /// requested. Then it writes a checkpoint and model.safetensors.
    bool run(Index totalSteps);

    /// Throws `Error` if there is no validation data or function.
    Metrics validate();

    /// Any thread, rank or signal handler may call these. They take effect after a step.
    void requestStop() noexcept;
    void requestCheckpoint() noexcept;

    std::int64_t steps() const;
    std::int64_t stepsPerEpoch() const;

    /// The calling thread's workspace for steps, which its trainers share.
    static Workspace& workspace();

private:
    class Loop;

    Loop& loop() const;

    std::unique_ptr<Loop> loop_;
};

struct SavedModel {
    std::map<std::string, NDArray> parameters;  ///< on the heap
    std::int64_t steps = 0;
};

/// The model in a checkpoint, or in the last whole one of a run's folder. It writes nothing, so the
/// run may still be going.
ND_API SavedModel readCheckpoint(const std::filesystem::path& path, const Warn& warn = {});

/// Loads those parameters into a graph, a layer or any model, and returns the number of steps.
/// Throws `Error`, and changes none, unless all names, shapes and dtypes match.
ND_API std::int64_t loadCheckpoint(const std::filesystem::path& path, const State& model,
                                   const Warn& warn = {});

}  // namespace nd::train
