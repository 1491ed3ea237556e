// Fine-tunes a sentence encoder such as Xenova/all-MiniLM-L6-v2 to match queries with their
// answers, and saves it with its pooling.
//
//   fine_tune MODEL.onnx PAIRS.npz TUNED.onnx
//
// PAIRS has "tokens": int64 token ids of the shape (pairs, 2, length), padded with 0.

#include <iostream>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>
#include <nd/train.hpp>

namespace {

namespace train = nd::train;

/// The mean of the states of a sentence's tokens, scaled to a length of 1.
nd::NDArray pool(const nd::LayerCall& call) {
    const nd::NDArray mask = nd::astype(nd::expandDims(call.input(1), {2}), nd::DType::Float32);
    const nd::NDArray total = nd::sum(call.input(0) * mask, 1);
    return total / nd::expandDims(nd::sqrt(nd::sum(nd::square(total), 1)), {1});
}

/// The model's three inputs, in which each query is followed by its answer.
train::Batch inputsFor(const nd::NDArray& pairs) {
    const nd::NDArray ids = nd::reshape(pairs, {-1, pairs.shape()[-1]});
    return {ids, nd::astype(ids != 0, nd::DType::Int64), nd::zerosLike(ids)};
}

train::DataSource sourceOf(const nd::NDArray& pairs) {
    return {pairs.shape()[0], [=](const nd::NDArray& numbers, nd::Generator&, train::Batch& batch) {
                batch = inputsFor(nd::take(pairs, numbers, 0));
                batch.push_back(nd::arange(numbers.size()));
            }};
}

/// How near each query is to each answer of the batch.
nd::NDArray scoresOf(const nd::NDArray& embeddings) {
    const nd::NDArray queries = embeddings[nd::Slice{0, {}, 2}];
    const nd::NDArray answers = embeddings[nd::Slice{1, {}, 2}];
    return 20 * nd::matmul(queries, nd::transpose(answers));
}

void report(const char* when, const train::Metrics& metrics) {
    std::cout << when << ": loss " << metrics.at("loss") << ", accuracy " << metrics.at("accuracy")
              << " on the last fifth of the pairs\n";
}

void tune(const nd::Graph& model, const nd::NDArray& pairs) {
    const std::int64_t split = pairs.shape()[0] * 4 / 5;
    train::TrainerOptions options;
    options.batchSize = 16;
    options.optimizer = {.method = train::Method::AdamW, .learningRate = 5e-5};
    options.schedule = train::warmUp(10);
    options.loss = [](nd::ArrayList outputs, nd::ArrayList labels) {
        return nd::crossEntropy(scoresOf(outputs[0]), labels[0]);
    };
    options.metrics["accuracy"] = [](nd::ArrayList outputs, nd::ArrayList labels) {
        return nd::mean(nd::argmax(scoresOf(outputs[0]), 1) == labels[0]);
    };
    options.validation = sourceOf(pairs[nd::Slice{split}]);
    options.onStep = [](train::Trainer&, const train::Progress& progress) {
        if (progress.steps % 20 == 0) {
            std::cout << "step " << progress.steps << ": loss " << progress.epochLoss << ", "
                      << progress.stepTime.count() << " s\n";
        }
    };
    train::Trainer trainer{model, sourceOf(pairs[nd::Slice{0, split}]), options};
    report("before", trainer.validate());
    trainer.run(trainer.stepsPerEpoch());
    report("after", trainer.validate());
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) {
        std::cerr << "usage: fine_tune MODEL.onnx PAIRS.npz TUNED.onnx\n";
        return 2;
    }
    const nd::NDArray pairs = nd::loadNamed(argv[2], {"tokens"}).at("tokens");

    nd::Graph model = nd::onnx::load(argv[1], {.trainable = true});
    model.parameters().at("embeddings.word_embeddings.weight").setRequiresGrad(false);
    model.addLayer("embedding", pool, {"last_hidden_state", "attention_mask"});
    tune(model, pairs);
    nd::onnx::save(argv[3], model, inputsFor(pairs[nd::Slice{0, 2}]), {.trustLengths = true});

    const train::Batch others = inputsFor(pairs[nd::Slice{-3}]);
    nd::NDArray tuned;
    nd::NDArray saved;
    model.feedForward(others, {&tuned, 1});
    nd::onnx::load(argv[3]).feedForward(others, {&saved, 1});
    std::cout << "the saved model differs by " << nd::max(nd::abs(saved - tuned)) << '\n';
    return nd::allClose(saved, tuned, 0, 1e-5) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
