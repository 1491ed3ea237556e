// A run: its position, its files, its validation and its callbacks.

#include <nd/train/trainer.hpp>

#include <atomic>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/threads.hpp>
#include <nd/workspace_manager.hpp>

#include "core/fail.hpp"
#include "core/fixed_threads.hpp"
#include "train/learner.hpp"
#include "train/run/agreement.hpp"
#include "train/run/run_folder.hpp"
#include "train/run/settings.hpp"
#include "train/shuffle.hpp"
#include "train/supervised.hpp"

namespace nd::train {

using namespace detail;

namespace {

using Clock = std::chrono::steady_clock;

/// The mean loss is logged after so many steps.
constexpr std::int64_t logEvery = 100;

int threadsFor(const TrainerOptions& options) {
    // Ranks may see different numbers of CPUs, and the run has one count. Each takes part in this,
    // whatever its options, since the others would wait for it.
    const NDArray usual =
        full({}, static_cast<double>(std::max(numThreads() - options.workers, 1)));
    copyFromFirstRank({{"threads", usual}});
    if (options.threads) {
        return checkedThreads("Trainer: threads", *options.threads);
    }
    if (options.run && options.run->resume) {
        const std::uint64_t stored = wholeNumber(readSettings(options.run->folder), "threads");
        return checkedThreads("the run's threads",
                              static_cast<long long>(std::min<std::uint64_t>(stored, INT64_MAX)));
    }
    return usual.item<int>();
}

}  // namespace

class [[gnu::visibility("hidden")]] Trainer::Loop {
public:
    Loop(Task task, DataSource data, TrainerOptions options)
        : task_(std::move(task)),
          options_(std::move(options)),
          learner_(task_, std::move(data), options_),
          threads_(threadsFor(options_)) {
        if (options_.run || worldSize() > 1) {  // the settings take a pass over the data
            const Settings settings = settingsOf(task_, options_, learner_.data(), threads_);
            checkRanksTrainAlike(task_, learner_.device(), options_, settings);
            if (options_.run) {
                openRun(*options_.run, settings);
            }
            checkSameOnAllRanks({{"the step of the last checkpoint", steps}});
        }
        copyFromFirstRank(learner_.parameters());
        copyFromFirstRank(task_.state.arrays());
        if (steps == 0) {
            checkpoint();
        }
    }

    double step(Trainer& trainer) {
        const FixedThreads fixed{threads_};
        closeEpoch(trainer, {});
        const Clock::time_point start = Clock::now();
        const bool isDue = folder_ && options_.run && options_.run->checkpointEvery &&
                           start - lastCheckpoint_ >= *options_.run->checkpointEvery;
        isSaved_ = false;
        const StepNews news =
            learner_.learn(steps, {0, stopRequested, checkpointRequested.exchange(false) || isDue});
        stopAgreed_ = news.stop;
        const std::int64_t inEpoch = steps++ % learner_.stepsPerEpoch() + 1;
        auto* const sums = lossSums_.data<double>();
        sums[OfEpoch] = (inEpoch == 1 ? 0 : sums[OfEpoch]) + news.loss;
        sums[OfLine] += news.loss;
        Progress progress{steps, news.loss, sums[OfEpoch] / static_cast<double>(inEpoch),
                          Clock::now() - start};

        if (steps % logEvery == 0) {
            log({{"loss", std::exchange(sums[OfLine], 0) / logEvery}});
        }
        if (options_.onStep) {
            options_.onStep(trainer, progress);
        }
        const bool endsEpoch = inEpoch == learner_.stepsPerEpoch();
        // Validation may be long, or fail, and must not put the epoch at risk.
        if (endsEpoch ? task_.validate || task_.endEpoch : news.checkpoint) {
            checkpoint();
        }
        closeEpoch(trainer, progress);
        return news.loss;
    }

    bool run(Trainer& trainer, std::int64_t totalSteps) {
        if (worldSize() > 1) {
            const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
            checkSameOnAllRanks({{"the number of steps to run", totalSteps}});
        }
        stopAgreed_ = false;
        isSaved_ = false;  // the caller may have changed the parameters
        closeEpoch(trainer, {});
        // One of several ranks may stop only when the others know.
        while (steps < totalSteps && !stopAgreed_ && (!stopRequested || worldSize() > 1)) {
            step(trainer);
        }
        stopRequested = false;
        learner_.rest();
        if (!isSaved_) {
            checkpoint();
        }
        if (folder_) {
            const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
            folder_->saveModel(task_.model.arrays());
        }
        return steps >= totalSteps;
    }

    Metrics validate() const {
        if (!task_.validate) {
            fail("validate: the trainer has no validation data or function");
        }
        return callWithFirstRanksModel(task_.validate);
    }

    std::int64_t stepsPerEpoch() const noexcept { return learner_.stepsPerEpoch(); }

    std::int64_t steps = 0;
    std::atomic<bool> stopRequested = false;
    std::atomic<bool> checkpointRequested = false;

private:
    enum LossSum : std::uint8_t { OfEpoch, OfLine };

    /// The factor of the decay follows from the steps, and is there for other readers.
    std::map<std::string, NamedArrays> stored(const NDArray& count) const {
        std::map<std::string, NamedArrays> parts = learner_.state();
        parts["position/"] = {{"steps", count},
                              {"closed_epochs", closedEpochs_},
                              {"loss_sums", lossSums_},
                              {"rate_factor", full({}, learner_.decayFactor(steps))}};
        return parts;
    }

    void openRun(const RunOptions& run, const Settings& settings) {
        if (run.checkpointEvery && !(run.checkpointEvery->count() >= 0)) {
            fail("Trainer: the time between checkpoints is {} s", run.checkpointEvery->count());
        }
        const bool writes = rank() == 0;
        if (writes) {
            folder_.emplace(run);
        }
        std::optional<Checkpoint> resumed;
        if (run.resume) {
            checkSameSettings(run.folder, settings);
            resumed =
                readLatestCheckpoint(run.folder, writes ? run.warn : [](const std::string&) {});
        }
        if (resumed) {
            checkWrittenWith(*resumed, settings);
            const NDArray count = zeros({}, DType::Int64);
            for (const auto& [prefix, arrays] : stored(count)) {
                resumed->restore(prefix, arrays);
            }
            steps = count.item<std::int64_t>();
        }
        if (folder_) {
            folder_->begin(settings, resumed);
        }
    }

    void log(const Metrics& figures) {
        if (folder_) {
            folder_->log(steps, figures);
        }
    }

    /// Each rank has seen its own batches, but the function should see the model that is saved.
    Metrics callWithFirstRanksModel(const std::function<Metrics()>& function) const {
        const FixedThreads fixed{threads_};
        const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
        NamedArrays statistics = learner_.parameters();
        std::erase_if(statistics, [](const auto& entry) { return entry.second.requiresGrad(); });
        copyFromFirstRank(statistics);
        return function();
    }

    /// Validates, calls back and saves, if an epoch has ended without that. It may have done so in
    /// a part of the run that failed.
    void closeEpoch(Trainer& trainer, std::optional<Progress> last) {
        const std::int64_t epoch = steps / stepsPerEpoch();
        if (*closedEpochs_.data<const std::int64_t>() >= epoch) {
            return;
        }
        const FixedThreads fixed{threads_};
        const double mean =
            lossSums_.data<const double>()[OfEpoch] / static_cast<double>(stepsPerEpoch());
        Progress progress = last ? *std::move(last) : Progress{steps, mean, mean};
        learner_.reseed({Purpose::epoch, epoch});
        if (task_.validate) {
            progress.validation = validate();
        }
        Metrics figures = task_.endEpoch ? callWithFirstRanksModel(task_.endEpoch) : Metrics{};
        if (options_.onEpoch) {
            options_.onEpoch(trainer, progress);
        }
        if (folder_) {
            logEpoch(epoch, progress, std::move(figures));
        }
        closedEpochs_.assign(epoch);
        checkpoint();
    }

    void logEpoch(std::int64_t epoch, const Progress& progress, Metrics figures) {
        figures.erase("step");
        figures["epoch"] = static_cast<double>(epoch);
        figures["epoch_loss"] = progress.epochLoss;
        figures["lr"] = options_.optimizer.learningRate * learner_.rateFactor(steps - 1);
        for (const auto& [name, value] : progress.validation) {
            figures["validation_" + name] = value;
        }
        log(figures);
    }

    void checkpoint() {
        learner_.checkLastStep();
        if (!folder_) {
            return;
        }
        const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
        NamedArrays all;
        for (const auto& [prefix, arrays] : stored(full({}, steps))) {
            for (const auto& [name, array] : arrays) {
                if (prefix != statePrefix && !nd::all(isFinite(array)).item<bool>()) {
                    fail(
                        "training: after step {}, {}{} is not finite. Check the data, or lower the "
                        "learning rate",
                        steps, prefix, name);
                }
                all[prefix + name] = array;
            }
        }
        folder_->save(steps, std::move(all));
        isSaved_ = true;
        lastCheckpoint_ = Clock::now();
    }

    Task task_;
    TrainerOptions options_;
    Learner learner_;
    int threads_;
    NDArray lossSums_ = zeros({2}, DType::Float64);
    NDArray closedEpochs_ = zeros({}, DType::Int64);
    bool stopAgreed_ = false;
    bool isSaved_ = false;
    std::optional<RunFolder> folder_;  // on rank 0

    Clock::time_point lastCheckpoint_ = Clock::now();
};

Trainer::Trainer(const Graph& graph, DataSource data, TrainerOptions options) {
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    Task task = supervisedTask(graph, options);
    loop_ = std::make_unique<Loop>(std::move(task), std::move(data), std::move(options));
}

Trainer::Trainer(Layer& layer, DataSource data, TrainerOptions options) {
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    Task task = supervisedTask(layer, options);
    loop_ = std::make_unique<Loop>(std::move(task), std::move(data), std::move(options));
}

Trainer::Trainer(Task task, DataSource data, TrainerOptions options) {
    if (options.loss || options.validation || !options.metrics.empty()) {
        fail(
            "Trainer: the options' loss, metrics and validation are for a graph or a layer. Set "
            "the task's loss and validate");
    }
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    loop_ = std::make_unique<Loop>(std::move(task), std::move(data), std::move(options));
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

Trainer::Loop& Trainer::loop() const {
    if (loop_ == nullptr) {
        fail("Trainer: it was moved from");
    }
    return *loop_;
}

double Trainer::step() {
    return loop().step(*this);
}

bool Trainer::run(Index totalSteps) {
    return loop().run(*this, totalSteps);
}

Metrics Trainer::validate() {
    return loop().validate();
}

void Trainer::requestStop() noexcept {
    if (loop_ != nullptr) {
        loop_->stopRequested = true;
    }
}

void Trainer::requestCheckpoint() noexcept {
    if (loop_ != nullptr) {
        loop_->checkpointRequested = true;
    }
}

std::int64_t Trainer::steps() const {
    return loop().steps;
}

std::int64_t Trainer::stepsPerEpoch() const {
    return loop().stepsPerEpoch();
}

Workspace& Trainer::workspace() {
    return getWorkspaceManager().getWorkspaceForCurrentThread("nd.train");
}

}  // namespace nd::train
