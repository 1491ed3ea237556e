#include <nd/onnx.hpp>
#include <nd/train/classification.hpp>
#include <nd/train/ranks.hpp>

#include "train_run.hpp"

namespace nd::tool {
namespace {

/// A run that does not say where its channels are has them first.
void implyChannels(train::Settings& stored) {
    if (stored.contains("model") && textOf(stored.at("model")) == "cnn") {
        stored.emplace("channels", "first");
    }
}

/// As given or stored, or else as the images' shape shows, which becomes a setting.
train::Channels settleChannels(TrainSettings& settings, const Shape& image) {
    using train::Channels;
    if (!settings.has("channels")) {
        const std::optional<Channels> found = train::channelsOf(image);
        if (!found) {
            throw WrongCall{fmt::format(
                "cnn: an example of shape {} could be (channels, height, width) or (height, width, "
                "channels). Give --channels first or --channels last",
                toString(image))};
        }
        settings.set("channels", found == Channels::Last ? "last" : "first");
    }
    return settings.text("channels") == "last" ? Channels::Last : Channels::First;
}

Graph networkFor(TrainSettings& settings, const train::DataSplits& data) {
    Generator generator{settings.whole("seed")};
    const NDArray example = data.train.features[0];
    if (settings.text("model") == "cnn") {
        return train::cnn(example.shape(), data.classes, generator,
                          settleChannels(settings, example.shape()));
    }
    return train::mlp(example.size(), data.classes, generator);
}

void trainClassifier(const TrainArguments& arguments) {
    if (arguments.evalOnly && !arguments.resume) {
        throw WrongCall{"--eval-only needs --resume"};
    }
    TrainSettings settings = beginTraining(arguments, implyChannels);
    settings.checkNeeds("examples_per_class", "sampling", {"class-balanced"});
    settings.checkNeeds("channels", "model", {"cnn"});
    const train::DataSplits data = train::loadDataSplits(settings.text("data"));
    Graph graph = networkFor(settings, data);
    graph.moveTo(deviceOfThisRank(arguments.common.device));

    const auto makeTrainer = [&](train::TrainerOptions options) {
        options.sampling = train::samplingNamed(settings.text("sampling"));
        options.examplesPerClass = Index{settings.whole("examples_per_class")};
        options.validation = data.test;
        return train::Trainer{graph, data.train, std::move(options)};
    };
    const auto evaluate = [&] {
        const std::int64_t steps = train::loadCheckpoint(arguments.resume.value_or(""), graph);
        return TrainResult{train::accuracy(graph, data.test, settings.whole("batch_size")), steps};
    };
    trainAndReport({{"accuracy", "test accuracy"}, makeTrainer, evaluate}, settings, arguments);

    const auto& folder = arguments.resume ? arguments.resume : arguments.out;
    if (folder && !arguments.evalOnly && train::rank() == 0) {
        onnx::save(*folder / "model.onnx", graph, {data.train.features[Slice{0, 2}]},
                   {.trustLengths = true});
    }
}

}  // namespace

void addTrainCommand(Command parent) {
    Command command = parent.subcommand("train", "Train a classifier, and test it");
    TrainArguments& arguments = command.runs(trainClassifier);
    arguments.command = "nd train";
    arguments.defaults = {{"data", "/usr/share/datasets/fashion-mnist"},
                          {"model", "mlp"},
                          {"sampling", "shuffle"},
                          {"examples_per_class", std::uint64_t{1}},
                          {"epochs", std::uint64_t{10}},
                          {"batch_size", std::uint64_t{64}},
                          {"lr", 0.001},
                          {"lr_decay", 0.8},
                          {"max_gradient_norm", 0.0}};
    TrainFlags flags{command, arguments};
    // The trainer checks that the data is the same, wherever it is now.
    flags.path("--data", "A folder of IDX files, or an npz", Role::Local);
    flags.choice("--model", {"mlp", "cnn"}, "The network", Role::Noted);
    flags.choice("--channels", {"first", "last"},
                 "Their place in an image, for cnn (as its shape shows)", Role::Noted);
    flags.choice("--sampling", {"in-order", "shuffle", "shuffle-per-rank", "class-balanced"},
                 "The order of the examples");
    flags.count("--examples-per-class", 1, many, "In a class-balanced batch");
    flags.addShared();
}

}  // namespace nd::tool
