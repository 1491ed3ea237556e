#include <nd/routing/model.hpp>

#include <algorithm>
#include <cmath>

#include <nd/nd.hpp>

#include "decoding.hpp"
#include "fail.hpp"
#include "network.hpp"
#include "weights.hpp"

namespace nd::routing {
namespace {

const char* nameOf(Problem problem) {
    return problem == Problem::Tsp ? "TSP" : "CVRP";
}

void checkWithin(const char* name, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value < least || value > most) {
        fail("routing: {} must be from {} to {}, but is {}", name, least, most, value);
    }
}

ModelOptions checked(const ModelOptions& options) {
    constexpr std::int64_t widest = 1 << 16;
    checkWithin("the width", options.width, 1, widest);
    checkWithin("the feed-forward width", options.feedForwardWidth, 1, widest);
    checkWithin("the number of heads", options.heads, 1, widest);
    checkWithin("the number of layers", options.layers, 1, 1024);
    checkWithin("the encoder's number of neighbours", options.encoderNeighbours, 0, INT32_MAX);
    checkWithin("the decoder's number of neighbours", options.decoderNeighbours, 0, INT32_MAX);
    checkWithin("the shrink size", options.shrinkSize, 0, INT64_MAX);
    const bool isPointer = options.architecture == Architecture::Pointer;
    if (isPointer && options.problem != Problem::Tsp) {
        fail("routing: the pointer network solves only TSP. Use the attention model for CVRP");
    }
    if (!isPointer && options.width % options.heads != 0) {
        fail("routing: {} heads do not divide a width of {}", options.heads, options.width);
    }
    if (!std::isfinite(options.tanhClipping) || options.tanhClipping < 0) {
        fail("routing: the tanh clipping must be 0 or more, but is {}", options.tanhClipping);
    }
    if (options.dtype != DType::Float32 && options.dtype != DType::Float64) {
        fail("routing: a model is float32 or float64, but not {}", toString(options.dtype));
    }
    return options;
}

std::shared_ptr<Model::Network> networkFor(const ModelOptions& options, Generator& random) {
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const auto make =
        options.architecture == Architecture::Pointer ? pointerNetwork : attentionNetwork;
    std::shared_ptr<Model::Network> network = make(options, random);
    for (const auto& [name, value] : settingsOf(options)) {
        network->addStatistic(name, value);
    }
    return network;
}

std::shared_ptr<Model::Network> networkFor(const ModelOptions& options) {
    Generator unused{0};
    return networkFor(options, unused);
}

/// All but the settings. Throws if one is not finite.
Weights learnedOf(Weights weights) {
    std::erase_if(weights, [](const auto& entry) {
        return entry.first.starts_with(settingsPrefix) ||
               entry.first.ends_with(".num_batches_tracked");
    });
    for (const auto& [name, weight] : weights) {
        if (!all(isFinite(weight)).item<bool>()) {
            fail("the weight \"{}\" is not finite", name);
        }
    }
    return weights;
}

void checkSuits(const Instances& instances, const ModelOptions& options) {
    instances.check();
    if (instances.problem() != options.problem) {
        fail("routing: the model is for {}, but the instances are {}", nameOf(options.problem),
             nameOf(instances.problem()));
    }
}

std::unique_ptr<Decoder> encode(Model::Network& network, const Instances& instances, DType dtype,
                                bool training) {
    const NDArray& demands = instances.demands;
    return network.encode(
        {astype(instances.points, dtype), demands.defined() ? astype(demands, dtype) : demands},
        training);
}

/// Of tours (count, width, steps), the shortest for each instance.
Solutions shortestOf(const Instances& instances, const NDArray& tours) {
    const std::int64_t width = tours.shape()[1];
    const auto repeated = [&](const NDArray& x) { return x.defined() ? repeat(x, width, 0) : x; };
    const NDArray costs =
        reshape(tourLengths({repeated(instances.points), repeated(instances.demands)},
                            reshape(tours, {-1, tours.shape()[2]})),
                {-1, width});
    const NDArray best = argmin(costs, 1, KeepDims::Yes);
    return {squeeze(gather(tours, best(ellipsis, newAxis), 1), {1}), min(costs, 1)};
}

/// A batch whose arrays stay in a CPU's caches, or one that fills a GPU.
std::int64_t batchSizeFor(std::int64_t nodes, std::int64_t width, const ModelOptions& options,
                          Device device) {
    const std::int64_t rows = device == Device::cpu() ? 1 << 10 : 1 << 17;
    const std::int64_t neighbours =
        options.encoderNeighbours > 0 ? std::min(options.encoderNeighbours, nodes) : nodes;
    // The pointer network scores each pair of a tour and a node in a vector of its own.
    const std::int64_t each = options.architecture == Architecture::Pointer ? nodes * width
                              : options.encoder == Encoder::Gcn             ? nodes * neighbours
                                                                            : nodes;
    return std::max<std::int64_t>(rows / std::max(each, width), 1);
}

}  // namespace

Model::Model(const ModelOptions& options, Generator& random)
    : options_(checked(options)), network_(networkFor(options_, random)) {}

Model::Model(const Weights& weights)
    : options_(checked(optionsOf(weights))), network_(networkFor(options_)) {
    const LoadReport report = loadWeights(weights);
    const auto refuse = [](const std::vector<std::string>& names, const char* complaint) {
        if (!names.empty()) {
            fail("these are not the weights of a routing model: \"{}\" {}", names.front(),
                 complaint);
        }
    };
    refuse(report.missing, "is missing");
    refuse(report.mismatched, "has another shape than the others call for");
    refuse(report.unexpected, "is no part of one");
}

const Weights& Model::parameters() const noexcept {
    return network_->parameters();
}

LoadReport Model::loadWeights(const Weights& weights) {
    return loadMatching(learnedOf(parameters()), learnedOf(weights));
}

Model Model::clone() const {
    Model copy = *this;
    copy.network_ = networkFor(options_);
    copy.network_->moveTo(device());
    copy.network_->loadParameters(parameters());
    return copy;
}

void Model::moveTo(Device device) {
    network_->moveTo(device);
}

Device Model::device() const {
    return parameters().begin()->second.device();
}

Solutions Model::solve(const Instances& instances, const SolveOptions& options) const {
    checkSuits(instances, options_);
    const std::int64_t nodes = instances.nodes();
    constexpr std::int64_t mostCandidates = 1 << 24;
    checkWithin(options.decoding == Decoding::Greedy ? "the width of greedy decoding"
                                                     : "the width, for so many nodes,",
                options.width, 1,
                options.decoding == Decoding::Greedy
                    ? 1
                    : std::max<std::int64_t>(mostCandidates / nodes, 1));
    const NoGrad noGrad;
    const bool isCvrp = options_.problem == Problem::Cvrp;
    const DType costType = promoteTypes(instances.points.dtype(), DType::Float32);
    const NDArray tours =
        zeros({instances.count(), isCvrp ? 2 * nodes : nodes}, DType::Int64, device());
    const NDArray costs = empty({instances.count()}, costType, device());
    std::int64_t longest = isCvrp ? nodes - 1 : nodes;
    Generator random{options.seed};
    const std::int64_t size = batchSizeFor(nodes, options.width, options_, device());
    for (std::int64_t first = 0; first < instances.count(); first += size) {
        const auto solveBatch = [&] {
            const Slice range{first, first + size};
            Instances batch = instances[range].to(device());
            batch.points = astype(batch.points, costType);
            const std::unique_ptr<Decoder> decoder =
                encode(*network_, batch, options_.dtype, false);
            const NDArray draws = options.decoding == Decoding::Sample
                                      ? random.uniform({batch.count(), options.width, 2 * nodes}, 0,
                                                       1, options_.dtype, device())
                                      : NDArray{};
            const Solutions best =
                shortestOf(batch, options.decoding == Decoding::Beam
                                      ? beamSearch(*decoder, batch, options_, options.width)
                                      : decode(*decoder, batch, options_, draws));
            longest = std::max(longest, best.tours.shape()[1]);
            tours(range, Slice{0, best.tours.shape()[1]}).assign(best.tours);
            costs[range].assign(best.costs);
        };
        // The host's batches stay in its cache, so fusion would save less than recording costs.
        const WorkspaceScope scope{"nd.routing"};
        device() == Device::cpu()
            ? solveBatch()
            : runCompiled(*getWorkspaceManager().getCurrentWorkspace(), device(), solveBatch);
    }
    return {asContiguous(slice(tours, {0, longest}, 1)), costs};
}

Solutions Model::sample(const Instances& instances, const NDArray& draws) const {
    checkSuits(instances, options_);
    if (draws.shape() != Shape{instances.count(), 2 * instances.nodes()}) {
        fail("routing: the draws must have the shape ({}, {}), but have {}", instances.count(),
             2 * instances.nodes(), toString(draws.shape()));
    }
    if (!all((draws >= 0) & (draws < 1)).item<bool>()) {
        fail("routing: each draw must lie in [0, 1)");
    }
    const Instances batch = instances.to(device());
    const std::unique_ptr<Decoder> decoder = encode(*network_, batch, options_.dtype, true);
    const NDArray tours =
        squeeze(decode(*decoder, batch, options_, expandDims(draws.to(device()), {1})), {1});
    return {tours, tourLengths(batch, tours), logLikelihoodOf(*decoder, batch, options_, tours)};
}

NDArray Model::logLikelihood(const Instances& instances, const NDArray& tours) const {
    checkSuits(instances, options_);
    if (tours.ndim() != 2 || tours.shape()[0] != instances.count() || tours.shape()[1] == 0) {
        fail("routing: the tours must have the shape ({}, steps), but have {}", instances.count(),
             toString(tours.shape()));
    }
    const Instances batch = instances.to(device());
    return logLikelihoodOf(*encode(*network_, batch, options_.dtype, true), batch, options_,
                           tours.to(device()));
}

}  // namespace nd::routing
