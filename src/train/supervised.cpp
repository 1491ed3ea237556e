#include "train/supervised.hpp"

#include <nd/creation.hpp>

#include "core/fail.hpp"
#include "nn/graph_state.hpp"
#include "train/batch_feed.hpp"
#include "train/evaluation.hpp"
#include "train/ranks.hpp"

namespace nd::detail {
namespace {

using SharedGraph = std::shared_ptr<const Graph>;
using Figures = std::map<std::string, train::BatchMean>;

/// A pointer that owns nothing.
template <class T>
std::shared_ptr<T> borrowed(T& object) {
    return {std::shared_ptr<void>{}, &object};
}

Figures figuresOf(const train::TrainerOptions& options) {
    Figures figures = options.metrics;
    if (!options.loss) {
        figures.emplace("accuracy", batchAccuracy);
    }
    figures["loss"] = options.loss ? options.loss : batchCrossEntropy;
    for (const auto& [name, figure] : figures) {
        if (!figure) {
            fail("Trainer: the metric \"{}\" has no function", name);
        }
    }
    return figures;
}

NDArray lossOf(BatchRunner& runner, ArrayList batch, const train::BatchMean& figure) try {
    runner.batch().assign(batch.begin(), batch.end());
    runner.forward(true);
    NDArray loss = runner.measure("loss", figure);
    runner.clear();
    return loss;
} catch (...) {
    runner.clear();
    throw;
}

train::Metrics meansOver(const train::DataSource& data, const Graph& graph, const Figures& figures,
                         const train::SamplerOptions& shard) {
    const NDArray sums = array(sumOverShard(graph, data, figures, shard));
    sumOverRanks(sums);
    train::Metrics means;
    for (const auto& [name, figure] : figures) {
        const auto sum = sums[means.size()].item<double>();
        means[name] = sum / static_cast<double>(data.size());
    }
    return means;
}

train::Task taskOf(const SharedGraph& graph, train::State model,
                   const train::TrainerOptions& options) {
    const Figures figures = figuresOf(options);
    train::Task task{.model = std::move(model),
                     .loss = [graph, runner = BatchRunner{*graph}, loss = figures.at("loss")](
                                 ArrayList batch) mutable { return lossOf(runner, batch, loss); }};
    if (options.validation) {
        task.validate = [graph, figures, data = *options.validation, shard = shardOf(options)] {
            return meansOver(data, *graph, figures, shard);
        };
    }
    return task;
}

}  // namespace

train::Task supervisedTask(const Graph& graph, const train::TrainerOptions& options) {
    return taskOf(borrowed(graph), graph, options);
}

train::Task supervisedTask(Layer& layer, const train::TrainerOptions& options) {
    const auto graph = std::make_shared<Graph>();
    if (!layer.parameters().empty()) {
        graph->moveTo(layer.parameters().begin()->second.device());
    }
    for (std::size_t i = 0; i < LayerAccess::inputCount(layer); ++i) {
        graph->addInput(fmt::format("input {}", i));
    }
    graph->addLayer("model", borrowed(layer), graph->inputNames());
    return taskOf(graph, layer, options);
}

}  // namespace nd::detail
