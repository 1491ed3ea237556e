// Trains a network of one's own, on data of one's own, in a run that can be stopped and resumed.
// Under `mpirun -n 2`, the same program trains on two ranks.

#include <cmath>
#include <filesystem>
#include <iostream>

#include <nd/nd.hpp>
#include <nd/train.hpp>

namespace {

namespace train = nd::train;

/// Example i is 16 noisy samples of a wave, and its target is the sample after those.
void loadWaves(const nd::NDArray& examples, nd::Generator& random, train::Batch& batch) {
    const nd::NDArray wave = nd::sin(nd::expandDims(examples, {1}) * 0.7f + nd::arange(17) * 0.4f);
    const nd::NDArray past = nd::expandDims(wave(nd::Slice{}, nd::Slice{0, 16}), {2});
    batch.push_back(past + random.normal(past.shape(), 0, 0.05));
    batch.push_back(wave(nd::Slice{}, nd::Slice{16, 17}));
}

}  // namespace

int main(int argc, char** argv) try {
    const std::filesystem::path folder = argc > 1 ? argv[1] : "waves";
    nd::Generator random{1};
    nd::Graph graph;
    graph.addInput("past")
        .addLayer("gru", nd::GRU{1, 16, nd::Steps::Last, random})
        .addLayer("next", nd::Dense{16, 1, random});

    train::TrainerOptions options;
    options.optimizer = {.method = train::Method::AdamW,
                         .learningRate = 0.01,
                         .weightDecay = 0.01,
                         .maxGradientNorm = 1,
                         .groups = {{.pattern = "*bias", .weightDecay = 0}}};
    options.loss = [](nd::ArrayList outputs, nd::ArrayList targets) {
        return nd::mean(nd::square(outputs[0] - targets[0]));
    };
    options.validation = train::DataSource{256, loadWaves};
    options.workers = 1;
    options.run = {.folder = folder, .resume = std::filesystem::exists(folder / "args.json")};
    options.onEpoch = [](train::Trainer&, const train::Progress& progress) {
        std::cout << progress.steps << " steps: " << progress.validation.at("loss") << '\n';
    };

    train::Trainer trainer{graph, train::DataSource{2048, loadWaves}, options};
    trainer.run(5 * trainer.stepsPerEpoch());
    return trainer.validate().at("loss") < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
