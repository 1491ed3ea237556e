// A layer's own code rebinds its handles, and may forget one. The counts of references show that:
// a clone that shares nothing has raised none of the original's.

#include <nd/cloner.hpp>

#include <typeinfo>
#include <unordered_map>

#include "array/copy.hpp"
#include "autograd/tape.hpp"
#include "core/fail.hpp"
#include "nn/graph_state.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr const char* cloning = "clone";

/// How many handles there are to each part of a model, by its name.
using HandleCounts = std::map<std::string, long>;

void countHandles(const Layer& layer, const std::string& prefix, HandleCounts& counts) {
    for (const auto& [name, parameter] : layer.parameters()) {
        counts[prefix + name] = bufferOf(cloning, parameter).owners();
    }
    for (const auto& [name, sublayer] : LayerAccess::sublayers(layer)) {
        counts[prefix + name] = sublayer.use_count();
        countHandles(*sublayer, prefix + name + '.', counts);
    }
}

[[noreturn]] void throwStillShared(const std::string& name) {
    fail(
        "{}: the clone would still use the original's \"{}\". In cloneWith, list each member that "
        "refers to a parameter or a sublayer",
        cloning, name);
}

/// Returns `clone()`, unless that keeps a handle to what `count` counts.
template <class Count, class Clone>
auto sharingNothing(const Count& count, const Clone& clone) {
    const HandleCounts before = count();
    auto result = clone();
    for (const auto& [name, handles] : count()) {
        if (handles > before.at(name)) {
            throwStillShared(name);
        }
    }
    return result;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Cloner::State {
    struct Clone {
        std::shared_ptr<Layer> layer;
        int requests = 0;
    };

    std::unordered_map<const Layer*, Clone> layers;
    std::unordered_map<const LeafNode*, NDArray> parameters;
};

Cloner::Cloner() : state_(std::make_unique<State>()) {}
Cloner::~Cloner() = default;

void Cloner::rebind(NDArray& array) {
    if (!array.defined()) {
        return;
    }
    const LeafNode* const leaf = LeafNode::ownedBy(array);
    if (leaf == nullptr && bufferOf(cloning, array).isLeaf()) {
        fail(
            "{}: a layer keeps a view of a parameter, which would not follow the clone's. Keep the "
            "parameter, and take the view in compute",
            cloning);
    }
    if (const auto known = state_->parameters.find(leaf); known != state_->parameters.end()) {
        array = known->second;
        return;
    }
    NDArray copy = allocateOnHeap(cloning, array.shape(), array.dtype(), array.device());
    copyInto(cloning, array, copy);
    if (leaf != nullptr) {
        ArrayAccess::node(copy) = LeafNode::create(copy, leaf->role());
        asNode(nodeOf(copy))->setFrozen(leaf->isFrozen());
        state_->parameters.emplace(leaf, copy);
    }
    array = std::move(copy);
}

void Cloner::rebind(std::shared_ptr<Graph>& graph) {
    if (graph != nullptr) {
        graph = std::make_shared<Graph>(cloneOf(*graph));
    }
}

std::shared_ptr<Layer> Cloner::cloneOf(const Layer& layer, const std::string& name) try {
    return cloneOf(layer);
} catch (Error& error) {
    nameLayer(error, name);
    throw;
}

std::shared_ptr<Layer> Cloner::cloneOf(const Layer& layer) {
    State::Clone& known = state_->layers[&layer];
    ++known.requests;
    if (known.layer != nullptr) {
        return known.layer;
    }
    Layer::Sublayers sublayers;
    std::map<std::string, int> requests;
    for (const auto& [name, sublayer] : layer.sublayers_) {
        sublayers.emplace(name, cloneOf(*sublayer, name));
    }
    for (const auto& [name, sublayer] : layer.sublayers_) {
        requests[name] = state_->layers.at(sublayer.get()).requests;
    }
    const std::shared_ptr<Layer> clone = layer.cloneWith(*this);
    const Layer* const made = clone.get();
    if (made == nullptr || made == &layer || typeid(*made) != typeid(layer)) {
        fail(
            "{}: the layer does not say how to copy it. Override cloneWith in its class, as in "
            "`return cloner.copy(*this, &Block::gain_, &Block::dense_);`. A function that captures "
            "something must become such a class",
            cloning);
    }
    // No count shows a sublayer that is reached through a raw pointer, or a graph.
    for (const auto& [name, sublayer] : layer.sublayers_) {
        if (state_->layers.at(sublayer.get()).requests == requests.at(name)) {
            throwStillShared(name);
        }
    }
    if (const Generator* const stream = clone->generator();
        stream != nullptr && stream == const_cast<Layer&>(layer).generator()) {
        fail("{}: the clone would draw from the original's generator. Hold it by value", cloning);
    }
    clone->sublayers_ = std::move(sublayers);
    clone->parameters_ = layer.parameters_;
    clone->leaves_.clear();
    for (auto& [name, parameter] : clone->parameters_) {
        rebind(parameter);
        clone->leaves_.push_back(nodeOf(parameter).get());
    }
    std::ranges::sort(clone->leaves_);
    return known.layer = clone;
}

Graph Cloner::cloneOf(const Graph& graph) {
    const Graph::State& from = graph.state();
    Graph clone{from.workspaces.configuration()};
    Graph::State& to = clone.state();
    to.values = from.values;
    for (Graph::State::Value& value : to.values) {
        if (value.layer != nullptr) {
            value.layer = cloneOf(*value.layer, value.name);
            to.layers.push_back(value.layer.get());
            to.streams.admit(*value.layer);
        }
    }
    to.numbers = from.numbers;
    to.inputs = from.inputs;
    to.outputs = from.outputs;
    to.outputsAreChosen = from.outputsAreChosen;
    to.hasOnlyBuiltInLayers = from.hasOnlyBuiltInLayers;
    to.device = from.device;
    to.precision = from.precision;
    if (from.model != nullptr) {
        to.setModel(from.model->program(), from.model->outputs(),
                    from.model->isTrainable() ? cloneOf(*from.model->weights()) : nullptr);
    }
    return clone;
}

std::shared_ptr<Layer> Layer::cloneWith(Cloner& /*cloner*/) const {
    return nullptr;
}

std::shared_ptr<Layer> Layer::clone() const {
    const auto count = [this] {
        HandleCounts counts;
        countHandles(*this, "", counts);
        return counts;
    };
    return sharingNothing(count, [this] { return Cloner{}.cloneOf(*this); });
}

Graph Graph::clone() const {
    const auto count = [this] {
        HandleCounts counts;
        for (const State::Value& value : state().values) {
            if (value.layer != nullptr) {
                counts[value.name] = value.layer.use_count();
                countHandles(*value.layer, value.name + '.', counts);
            }
        }
        return counts;
    };
    return sharingNothing(count, [this] { return Cloner{}.cloneOf(*this); });
}

}  // namespace nd
