#pragma once

#include <nd/nd.hpp>
#include <nd/routing.hpp>
#include <nd/train.hpp>

#include "../examples/gpt.hpp"

// The larger models whose training steps are timed, on the host and on a GPU.

namespace bench {

/// REINFORCE on 512 new instances of 20 nodes, with the exponential baseline.
inline nd::train::Trainer routingTrainer(const nd::routing::Model& model,
                                         nd::Precision precision = nd::Precision::Float32) {
    nd::train::TrainerOptions options = nd::routing::paperOptions();
    options.precision = precision;
    return nd::routing::makeTrainer(
        model, {.baseline = {.kind = nd::routing::BaselineKind::Exponential}, .validationSize = 2},
        options);
}

/// AdamW with clipping, on random tokens.
inline nd::train::Trainer gptTrainer(gpt::Model& model, const gpt::Sizes& sizes,
                                     std::int64_t batchSize, nd::Generator& random,
                                     nd::Precision precision = nd::Precision::Float32) {
    const nd::Shape shape{64 * batchSize, sizes.context};
    const nd::train::Dataset data{random.integers(shape, 0, sizes.vocabulary),
                                  random.integers(shape, 0, sizes.vocabulary)};
    nd::train::TrainerOptions options;
    options.batchSize = batchSize;
    options.precision = precision;
    options.optimizer = {
        .method = nd::train::Method::AdamW, .weightDecay = 0.1, .maxGradientNorm = 1};
    options.loss = [](nd::ArrayList outputs, nd::ArrayList targets) {
        return nd::crossEntropy(outputs[0], targets[0]);
    };
    return {model, data, options};
}

}  // namespace bench
