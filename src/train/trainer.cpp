#include <algorithm>
#include <cmath>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/normalization.hpp>
#include <nd/reduction.hpp>
#include <nd/train.hpp>
#include <nd/workspace_manager.hpp>

#include "array/access.hpp"
#include "core/dtypes.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "train/shuffle.hpp"

namespace nd::train {

using namespace detail;

namespace {

void checkData(const char* op, const Dataset& data, std::int64_t batchSize) {
    checkUsable(op, data.features);
    checkUsable(op, data.labels);
    if (data.labels.ndim() != 1 || data.features.ndim() == 0 || data.labels.size() == 0 ||
        data.features.shape()[0] != data.labels.size()) {
        fail(
            "{}: there must be at least one example, and one label for each, but the features have "
            "the shape {} and the labels {}",
            op, data.features.shape(), data.labels.shape());
    }
    if (kindOf(data.labels.dtype()) != Kind::Integer) {
        fail("{}: the labels must be integers, but they are {}", op, data.labels.dtype());
    }
    if (batchSize < 1) {
        fail("{}: the batch size must be at least 1, but is {}", op, batchSize);
    }
}

NDArray networkInput(NDArray features) {
    return features.dtype() == DType::UInt8 ? std::move(features) / 255 : std::move(features);
}

/// The numbers of the examples in one batch of an epoch.
NDArray drawBatch(const Shuffle& order, std::int64_t first, std::int64_t count) {
    NDArray examples = empty({count}, DType::Int64);
    std::generate_n(examples.data<std::int64_t>(), count, [&] { return order(first++); });
    return examples;
}

}  // namespace

Trainer::Trainer(const Graph& graph, Dataset data, TrainerOptions options)
    : graph_(&graph),
      data_(std::move(data)),
      options_(options),
      optimizer_(graph.parameters(), {.learningRate = options.learningRate}) {
    checkData("Trainer", data_, options.batchSize);
    if (!std::isfinite(options.learningRateDecay) || options.learningRateDecay <= 0) {
        fail("Trainer: the decay of the learning rate must be above 0, but is {}",
             options.learningRateDecay);
    }
}

std::int64_t Trainer::stepsPerEpoch() const noexcept {
    return (data_.labels.size() - 1) / options_.batchSize + 1;
}

Workspace& Trainer::workspace() {
    return getWorkspaceManager().getWorkspaceForCurrentThread("train");
}

double Trainer::step() {
    const std::int64_t epoch = steps_ / stepsPerEpoch();
    const std::int64_t first = steps_ % stepsPerEpoch() * options_.batchSize;
    const std::int64_t count = std::min(options_.batchSize, data_.labels.size() - first);
    // The complement keeps these streams apart from those of a model that was made with the seed.
    Generator epochs{~options_.seed, static_cast<std::uint64_t>(epoch)};
    const Shuffle order{data_.labels.size(), epochs.split().seed()};
    optimizer_.setLearningRate(options_.learningRate *
                               std::pow(options_.learningRateDecay, static_cast<double>(epoch)));

    const WorkspaceScope scope = workspace().notifyScopeEntered();
    const NDArray examples = drawBatch(order, first, count);
    const NDArray loss = [&] {
        const NDArray logits =
            graph_->feedForward(networkInput(take(data_.features, examples, 0)), true);
        return crossEntropy(logits, take(data_.labels, examples));
    }();
    const auto value = loss.item<double>();
    if (!std::isfinite(value)) {
        fail("training: the loss at step {} is {}. Check the data, or lower the learning rate",
             steps_ + 1, value);
    }
    loss.backward();
    optimizer_.step();
    ++steps_;
    return value;
}

double accuracy(const Graph& graph, const Dataset& data, Index batchSize) {
    checkData("accuracy", data, batchSize);
    const std::int64_t total = data.labels.size();
    const std::int64_t each = std::min<std::int64_t>(batchSize, total);
    std::int64_t right = 0;
    for (std::int64_t first = 0; first < total; first += each) {
        const WorkspaceScope scope{"evaluate"};
        const Slice batch{first, first + each};
        const NDArray labels = data.labels[batch];
        const NDArray logits = graph.feedForward(networkInput(data.features[batch]));
        if (logits.ndim() != 2 || logits.shape()[0] != labels.size()) {
            fail(
                "accuracy: for {} examples the graph gave the shape {}, and not (examples, "
                "classes)",
                labels.size(), logits.shape());
        }
        if (const auto outside = findOutside("accuracy", labels, 0, logits.shape()[1])) {
            fail("accuracy: label {} is out of range for {} classes", *outside, logits.shape()[1]);
        }
        right += sum(argmax(logits, 1) == labels).item<std::int64_t>();
    }
    return static_cast<double>(right) / static_cast<double>(total);
}

}  // namespace nd::train
