#pragma once

#include <functional>
#include <optional>

#include <nd/train/loss_scaler.hpp>
#include <nd/train/trainer.hpp>

#include "io/stored_array.hpp"
#include "train/batch_feed.hpp"
#include "train/gradient_exchange.hpp"
#include "train/ranks.hpp"

namespace nd::detail {

/// The arithmetic of training. What step n does depends on n, the options and `state()` alone,
/// which is why a run can be resumed exactly.
class Learner {
public:
    /// The task and the options must outlive it.
    Learner(const train::Task& task, train::DataSource data, const train::TrainerOptions& options);

    /// Makes the step of this number, from 0, and passes the news between the ranks.
    StepNews learn(std::int64_t step, StepNews news);

    /// Ends the prefetching threads, until the next step.
    void rest() noexcept { feed_.rest(); }

    void checkLastStep() { optimizer_.checkLastStep(); }

    /// Gives each of the task's generators the stream that belongs to this path.
    void reseed(std::initializer_list<std::int64_t> path) const;

    const train::DataSource& data() const noexcept { return feed_.data(); }
    std::int64_t stepsPerEpoch() const noexcept { return feed_.stepsPerEpoch(); }
    Device device() const noexcept { return device_; }

    /// The model's and the auxiliary ones.
    const NamedArrays& parameters() const noexcept { return parameters_; }

    double decayFactor(std::int64_t step) const;

    /// That and the schedule's. Throws `Error` if it is negative or not finite.
    double rateFactor(std::int64_t step) const;

    /// The arrays themselves, under the prefixes that they have in a checkpoint.
    std::map<std::string, NamedArrays> state() const;

private:
    void addNoise(const std::string& prefix, const train::State& part);
    void decideOnCompiling();
    void run(const std::function<void()>& body) const;
    NDArray lossOfBatch();
    double addGradients(std::int64_t step, std::int64_t part);
    void followFreezing();

    const train::Task& task_;
    const train::TrainerOptions& options_;
    NamedArrays parameters_;
    train::Optimizer optimizer_;
    std::optional<train::LossScaler> scaler_;  // for float16
    Device device_;
    BatchFeed feed_;
    GradientExchange exchange_;
    std::vector<bool> wasCollecting_;  // of each parameter, when the exchange was made
    train::Batch batch_;               // as fetched
    train::Batch onDevice_;            // as the task gets it

    bool isCompiled_ = false;

    /// Each parameter that the forward pass may change, and its value before this step.
    std::vector<std::pair<NDArray, NDArray>> statistics_;

    struct Noise {
        Generator* generator;
        NDArray key;  ///< from which those of each step and rank follow
    };
    std::map<std::string, Noise> noise_;
};

}  // namespace nd::detail
