#include "train/evaluation.hpp"

#include <algorithm>

#include <nd/elementwise.hpp>
#include <nd/losses.hpp>
#include <nd/reduction.hpp>
#include <nd/train/classification.hpp>
#include <nd/views.hpp>

#include "core/dtypes.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "train/data_access.hpp"
#include "train/shuffle.hpp"

namespace nd {
namespace detail {
namespace {

void checkClassifier(const char* op, ArrayList outputs, ArrayList targets) {
    if (outputs.size() != 1 || targets.size() != 1) {
        fail(
            "{}: it needs one output and one target, but there are {} and {}. Give a loss of your "
            "own",
            op, outputs.size(), targets.size());
    }
}

}  // namespace

NDArray oneNumber(const std::string& name, NDArray figure) {
    if (figure.size() != 1) {
        fail("the {} must be one number for the batch, but has {}. Take its mean", name,
             figure.size());
    }
    return figure;
}

NDArray batchCrossEntropy(ArrayList outputs, ArrayList targets) {
    checkClassifier("crossEntropy", outputs, targets);
    return crossEntropy(outputs[0], targets[0]);
}

NDArray batchAccuracy(ArrayList outputs, ArrayList targets) {
    constexpr const char* op = "accuracy";
    checkClassifier(op, outputs, targets);
    const NDArray& labels = targets[0];
    const NDArray guesses = argmax(outputs[0], -1);
    if (guesses.shape() != labels.shape() || kindOf(labels.dtype()) != Kind::Integer) {
        fail(
            "{}: the labels must be integers, in the shape of the logits without their last axis, "
            "but "
            "are {} of shape {} for logits of {}",
            op, labels.dtype(), labels.shape(), outputs[0].shape());
    }
    checkLabels(op, labels, outputs[0].shape()[-1]);
    return mean(astype(logicalAnd(guesses == labels, logicalNot(any(isNan(outputs[0]), -1))),
                       DType::Float64));
}

void BatchRunner::forward(bool training) {
    if (batch_.size() < inputs_) {
        fail("the graph has {} inputs, but the batch has {} arrays", inputs_, batch_.size());
    }
    // The graph copies its inputs over by itself, straight to where a CUDA graph reads them.
    for (std::size_t i = inputs_; i < batch_.size() && graph_.device() != Device::cpu(); ++i) {
        batch_[i] = batch_[i].to(graph_.device());
    }
    graph_.feedForward({batch_.data(), inputs_}, outputs_, training);
}

NDArray BatchRunner::measure(const std::string& name, const train::BatchMean& figure) const {
    return oneNumber(name, figure(outputs_, {batch_.data() + inputs_, batch_.size() - inputs_}));
}

void BatchRunner::clear() noexcept {
    batch_.clear();
    std::ranges::fill(outputs_, NDArray{});
}

std::vector<double> sumOverShard(const Graph& graph, const train::DataSource& data,
                                 const std::map<std::string, train::BatchMean>& figures,
                                 train::SamplerOptions shard) {
    shard.sampling = train::Sampling::InOrder;
    shard.dropLast = false;
    const train::Sampler sampler{data.size(), shard};
    BatchRunner runner{graph};
    std::vector<double> sums(figures.size());
    for (std::int64_t i = 0; i < sampler.stepsPerEpoch(); ++i) {
        const WorkspaceScope scope{"evaluate"};
        const NDArray examples = sampler.batch(i);
        if (examples.size() == 0) {
            continue;
        }
        Generator random{DataAccess::isGenerated(data)
                             ? streamKey(shard.seed, {Purpose::validation})
                             : streamKey(shard.seed, {Purpose::validation, i, shard.rank})};
        data.load()(examples, random, runner.batch());
        runner.forward(false);
        auto sum = sums.begin();
        for (const auto& [name, figure] : figures) {
            *sum++ +=
                runner.measure(name, figure).item<double>() * static_cast<double>(examples.size());
        }
        runner.clear();
    }
    return sums;
}

}  // namespace detail

double train::accuracy(const Graph& graph, const Dataset& data, Index batchSize) {
    const DataSource source{data};
    return detail::sumOverShard(graph, source, {{"accuracy", detail::batchAccuracy}},
                                {batchSize})[0] /
           static_cast<double>(source.size());
}

}  // namespace nd
