#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include <nd/train/settings.hpp>
#include <nd/train/state.hpp>

namespace nd::train {

/// Figures by name.
using Metrics = std::map<std::string, double>;

/// What a `Trainer` learns, if that is more than a network and a loss of its outputs. All that the
/// functions change must be in `model`, `auxiliary` or `state`, so that a run can resume.
///
/// The trainer gives each of their generators a new stream for each step and rank, and one that all
/// ranks share for the end of each epoch. All ranks call each function equally often, so it may use
/// `sumOverRanks`.
struct Task {
    /// The result of the run, as model.safetensors has it. Its arrays that collect a gradient are
    /// trained. A step that fails puts the others, such as running statistics, back as they were.
    State model;

    /// The mean loss of a batch, as one number. The batch is on the model's device, and never
    /// empty. The trainer opens the workspace, and calls `backward`.
    std::function<NDArray(ArrayList batch)> loss;

    /// After each epoch, and for `Trainer::validate`. The figures are logged as "validation_*".
    std::function<Metrics()> validate{};

    /// After that validation, and before `onEpoch` and the checkpoint. Its figures are logged too.
    std::function<Metrics()> endEpoch{};

    /// As `model`, but only in checkpoints: a critic, or a running mean. It needs other names.
    State auxiliary{};

    /// What is only stored in checkpoints: a frozen copy, or a count. Change the arrays in place,
    /// and alike on all ranks.
    State state{};

    /// Whatever else fixes the result. It joins args.json, and must be the same on all ranks and in
    /// a resumed run.
    Settings settings{};
};

}  // namespace nd::train
