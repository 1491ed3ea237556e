#include "train/learner.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include <nd/creation.hpp>
#include <nd/replay.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "autograd/tape.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"
#include "core/precision.hpp"
#include "train/data_access.hpp"
#include "train/evaluation.hpp"
#include "train/run/checkpoint.hpp"
#include "train/shuffle.hpp"

namespace nd::detail {
namespace {

/// Those that collect a gradient, each under its first name alone.
NamedArrays collectingOf(const NamedArrays& parameters) {
    NamedArrays collecting;
    std::unordered_set<const Record*> seen;
    for (const auto& [name, parameter] : parameters) {
        if (parameter.requiresGrad() && seen.insert(nodeOf(parameter).get()).second) {
            collecting.emplace(name, parameter);
        }
    }
    return collecting;
}

/// Those that the optimizer gets. Throws `Error` for a task that cannot be trained.
NamedArrays parametersOf(const train::Task& task) {
    if (!task.loss) {
        fail("Trainer: the task has no function for its loss");
    }
    for (const train::State* const part : {&task.model, &task.auxiliary, &task.state}) {
        for (const auto& [name, values] : part->arrays()) {
            if (name.empty()) {
                fail(R"(Trainer: an array of the task has no name. Give it as {{{{"name", x}}}})");
            }
            if (!values.defined() || values.isAttached()) {
                fail(
                    "Trainer: the task's array \"{}\" is undefined, or in a workspace that the run "
                    "could outlast. Make it outside all workspaces",
                    name);
            }
        }
    }
    NamedArrays parameters = task.model.arrays();
    for (const auto& entry : task.auxiliary.arrays()) {
        if (!parameters.insert(entry).second) {
            fail("Trainer: the model and the auxiliary parameters both have a \"{}\"", entry.first);
        }
    }
    return parameters;
}

/// That of the first parameter which can be trained. The optimizer has made sure of one.
Device deviceOf(const NamedArrays& parameters) {
    return std::ranges::find_if(
               parameters,
               [](const auto& entry) { return nodeOf(entry.second) && !isStatistic(entry.second); })
        ->second.device();
}

}  // namespace

Learner::Learner(const train::Task& task, train::DataSource data,
                 const train::TrainerOptions& options)
    : task_(task),
      options_(options),
      parameters_(parametersOf(task)),
      optimizer_(parameters_, options.optimizer),
      device_(deviceOf(parameters_)),
      feed_(std::move(data), options, device_),
      exchange_(collectingOf(parameters_), options.gradientBucketBytes) {
    if (!std::isfinite(options.learningRateDecay) || options.learningRateDecay <= 0) {
        fail("Trainer: the decay of the learning rate must be above 0, but is {}",
             options.learningRateDecay);
    }
    if (options.precision == Precision::Int8) {
        fail("Trainer: int8 is for inference. The precision must be f32, bf16 or f16");
    }
    if (options.precision == Precision::Float16) {
        scaler_.emplace();
    }
    for (const auto& [name, parameter] : parameters_) {
        wasCollecting_.push_back(parameter.requiresGrad());
        if (isStatistic(parameter) || !nodeOf(parameter)) {
            statistics_.emplace_back(parameter, parameter.dup());
        }
    }
    addNoise("", task.model);
    addNoise("auxiliary/", task.auxiliary);
    addNoise(statePrefix, task.state);
}

void Learner::addNoise(const std::string& prefix, const train::State& part) {
    for (const auto& [name, generator] : part.generators()) {
        const auto position = static_cast<std::int64_t>(generator->position());
        const std::uint64_t key = streamKey(generator->seed(), {Purpose::layer, position});
        noise_[prefix + name] = {generator, full({}, std::bit_cast<std::int64_t>(key))};
    }
}

void Learner::reseed(std::initializer_list<std::int64_t> path) const {
    for (const auto& [name, noise] : noise_) {
        const auto key = std::bit_cast<std::uint64_t>(*noise.key.data<const std::int64_t>());
        *noise.generator = Generator{streamKey(key, path)};
    }
}

double Learner::decayFactor(std::int64_t step) const {
    const std::int64_t epoch = step / stepsPerEpoch();
    return std::pow(options_.learningRateDecay, static_cast<double>(epoch));
}

double Learner::rateFactor(std::int64_t step) const {
    const double scheduled = options_.schedule ? options_.schedule(step) : 1;
    if (!std::isfinite(scheduled) || scheduled < 0) {
        fail("Trainer: the schedule must give a factor of 0 or more, but gives {} for step {}",
             scheduled, step);
    }
    return scheduled * decayFactor(step);
}

std::map<std::string, NamedArrays> Learner::state() const {
    NamedArrays keys;
    for (const auto& [name, noise] : noise_) {
        keys[name] = noise.key;
    }
    return {{parametersPrefix, task_.model.arrays()},
            {"auxiliary/", task_.auxiliary.arrays()},
            {statePrefix, task_.state.arrays()},
            {"optimizer/", optimizer_.state()},
            {"loss_scale/", scaler_ ? scaler_->state() : NamedArrays{}},
            {"random/", keys}};
}

/// The last array of the batch has the numbers of its examples.
NDArray Learner::lossOfBatch() {
    for (const NDArray& array : std::span{batch_}.first(batch_.size() - 1)) {
        onDevice_.push_back(device_ == Device::cpu() ? array : array.to(device_));
    }
    batch_.clear();
    const Autocast cast{operandType(options_.precision)};
    NDArray loss = oneNumber("loss", task_.loss(onDevice_));
    onDevice_.clear();
    return loss;
}

/// Returns the batch's weighted loss, so that the sum over all batches and ranks is the mean.
double Learner::addGradients(std::int64_t step, std::int64_t part) {
    const bool isOnGpu = device_ != Device::cpu();
    // Picking a dataset's examples on a GPU is then part of its graph. A user's loader may take
    // slices, whose addresses differ from step to step.
    const bool fetchesWithin =
        isOnGpu && options_.workers == 0 && DataAccess::arraysOf(data()).features.defined();
    if (!fetchesWithin) {
        feed_.fetch(step, part, batch_);
    }
    const double scale = scaler_ ? scaler_->scale() : 1;
    double weight = 0;
    NDArray loss;
    const auto forward = [&] {
        if (fetchesWithin) {
            feed_.fetch(step, part, batch_);
        }
        weight = feed_.weightOf(step, batch_.back().size());
        loss = lossOfBatch();
    };
    const auto backward = [&] {
        loss.backward(full(loss.shape(), weight * scale, computeType(loss.dtype()), loss.device()));
        loss = stopGradient(loss);
    };
    // The host gets the loss while a GPU finds the gradients, and can so go on to the next step. As
    // one program the two passes need less memory, and can recompute to fit a limit.
    if (const WorkspaceConfiguration& room = train::Trainer::workspace().configuration();
        isOnGpu && room.memoryLimit == 0 && room.policySpill != SpillPolicy::Fail) {
        run(std::cref(forward));
        startDownload("Trainer", loss);
        // Shared statistics would have ranks wait for each other while their GPUs already do.
        const bool startsSums = part + 1 == feed_.batchesIn(step) && !options_.sharedStatistics;
        const Assigned watched{activeLeafWatcher, startsSums ? exchange_.watch() : nullptr};
        run(std::cref(backward));
    } else {
        const auto both = [&] {
            forward();
            backward();
        };
        run(std::cref(both));
    }
    return loss.item<double>() * weight;
}

/// The ranks sum the gradients of what is not frozen, so they must all freeze and thaw alike.
void Learner::followFreezing() {
    const auto collects = [](const auto& entry) { return entry.second.requiresGrad(); };
    if (!std::ranges::equal(parameters_, wasCollecting_, {}, collects)) {
        const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
        exchange_.finishEarlySums();
        exchange_ = GradientExchange{collectingOf(parameters_), options_.gradientBucketBytes};
        std::transform(parameters_.begin(), parameters_.end(), wasCollecting_.begin(), collects);
    }
}

// On the host, fusion gains nothing while all of a step's arrays stay in the second-level cache.
// Such a step so spares the heap calls that a program for each new shape would take. And a block
// whose size the user has fixed was measured for eager steps.
void Learner::decideOnCompiling() {
    constexpr std::size_t cachedBytes = 1 << 20;
    Workspace& workspace = train::Trainer::workspace();
    const WorkspaceConfiguration& configuration = workspace.configuration();
    if (device_ != Device::cpu() || configuration.memoryLimit != 0) {
        isCompiled_ = true;
    } else if (!isCompiled_ && configuration.policyLearning == LearningPolicy::Planned &&
               configuration.policySpill != SpillPolicy::Fail &&
               workspace.stats().peakLiveBytes > cachedBytes && !workspace.isScopeActive()) {
        workspace.trim();  // or the block for eager steps would stay while the next plan is learned
        isCompiled_ = true;
    }
}

void Learner::run(const std::function<void()>& body) const {
    isCompiled_ ? runCompiled(train::Trainer::workspace(), device_, body) : body();
}

StepNews Learner::learn(std::int64_t step, StepNews news) try {
    for (const auto& [statistic, before] : statistics_) {
        copyInto("Trainer", statistic, before);
    }
    decideOnCompiling();
    const double factor = rateFactor(step);
    reseed({Purpose::layer, step, feed_.isRepeated(step) ? 0 : train::rank()});
    std::optional<train::SharedStatistics> shared;
    if (options_.sharedStatistics && !feed_.isRepeated(step)) {
        shared.emplace();
    }
    const std::int64_t last = feed_.batchesIn(step) - 1;
    for (std::int64_t part = 0; part < last; ++part) {
        const WorkspaceScope scope = train::Trainer::workspace().notifyScopeEntered();
        news.loss += addGradients(step, part);
    }
    const WorkspaceScope scope = train::Trainer::workspace().notifyScopeEntered();
    news.loss += addGradients(step, last);
    followFreezing();
    news = exchange_.exchange(news);
    if (!std::isfinite(news.loss)) {
        fail(
            "training: the loss at step {} is {}. Check the data, or lower the learning rate for a "
            "new run, in a new folder",
            step + 1, news.loss);
    }
    // The ranks have the same gradients by now, so all skip a step or none does.
    run([&] {
        scaler_ ? static_cast<void>(scaler_->step(optimizer_, factor)) : optimizer_.step(factor);
    });
    return news;
} catch (...) {
    // The same step can then be tried again.
    onDevice_.clear();
    batch_.clear();
    rest();
    for (const auto& [statistic, before] : statistics_) {
        copyInto("Trainer", before, statistic);
    }
    optimizer_.zeroGrad();
    throw;
}

}  // namespace nd::detail
