#pragma once

// Training. Link the target nd::train.

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <nd/graph.hpp>
#include <nd/random.hpp>

namespace nd::train {

struct AdamOptions {
    double learningRate = 1e-3;
    double beta1 = 0.9;
    double beta2 = 0.999;
    double epsilon = 1e-8;
};

/// The Adam optimizer of Kingma and Ba (2015), in one pass over each parameter.
class ND_API Adam {
public:
    /// Leaves out the parameters that collect no gradient, such as running statistics. There must
    /// be others, which are contiguous, and float32 or float64. The moments are made on the heap.
    explicit Adam(const std::map<std::string, NDArray>& parameters, AdamOptions options = {});

    /// Updates each parameter that has collected a gradient, and starts that gradient from zero.
    void step();

    double learningRate() const noexcept { return options_.learningRate; }
    void setLearningRate(double rate);

private:
    struct Slot {
        NDArray parameter;
        NDArray mean;
        NDArray variance;
        std::int64_t steps = 0;
    };

    AdamOptions options_;
    std::vector<Slot> slots_;
};

/// Examples along the first axis, and an integer class for each. Features of uint8 are pixels, and
/// are divided by 255 on their way into a network.
struct Dataset {
    NDArray features;
    NDArray labels;
};

struct DataSplits {
    Dataset train;
    Dataset test;
    std::int64_t classes = 0;  ///< one more than the largest training label
};

/// Reads a folder with the four IDX files of MNIST's layout, gzipped or not, onto the heap. Throws
/// `Error`, naming the file, if one is missing or damaged or does not go with the others.
ND_API DataSplits loadDataSplits(const std::filesystem::path& folder);

/// Dense 256, RReLU, Dense 128, RReLU, and Dense to the classes, on flattened examples.
ND_API Graph mlp(Index features, Index classes, Generator& generator);

/// Two 3 x 3 convolutions, of 32 and 64 channels, each with RReLU and 2 x 2 max pooling. Then
/// dropout 0.25, Dense 128, RReLU, and Dense to the classes. An image is ([channels,] height,
/// width).
ND_API Graph cnn(const Shape& image, Index classes, Generator& generator);

struct TrainerOptions {
    std::int64_t batchSize = 64;
    double learningRate = 1e-3;
    double learningRateDecay = 0.8;  ///< the factor from one epoch to the next
    std::uint64_t seed = 0;          ///< of the order of the examples
};

/// Trains a classifier with cross-entropy and Adam. Each epoch sees each example once, in a new
/// order.
class ND_API Trainer {
public:
    /// The graph has one input, gives logits, and must outlive the trainer.
    Trainer(const Graph& graph, Dataset data, TrainerOptions options = {});

    /// Learns from one batch, in one cycle of the workspace "train", and returns its loss. Throws
    /// `Error`, and leaves the parameters as they were, if the loss is not finite.
    double step();

    std::int64_t steps() const noexcept { return steps_; }
    std::int64_t stepsPerEpoch() const noexcept;

    /// The calling thread's workspace for steps.
    static Workspace& workspace();

private:
    const Graph* graph_;
    Dataset data_;
    TrainerOptions options_;
    Adam optimizer_;
    std::int64_t steps_ = 0;
};

/// The share of the examples whose label has the largest logit.
ND_API double accuracy(const Graph& graph, const Dataset& data, Index batchSize = 256);

}  // namespace nd::train
