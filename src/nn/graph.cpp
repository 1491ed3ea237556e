// Building a graph, and its parameters.

#include <nd/graph.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "nn/graph_state.hpp"
#include "ops/tape.hpp"

namespace nd {

using namespace detail;

namespace {

/// The buffers themselves move, so that all the handles which the layer has kept follow.
void moveParameters(const char* op, const Layer& layer, Device device) {
    for (const auto& [name, parameter] : layer.parameters()) {
        bufferOf(op, parameter).moveTo(op, device);
        if (parameter.requiresGrad()) {
            LeafNode::of(op, parameter).moveTo(device);
        }
    }
}

}  // namespace

std::size_t Graph::State::find(const char* op, const std::string& name) const {
    const auto found = numbers.find(name);
    if (found == numbers.end()) {
        fail("{}: the graph has no input or layer \"{}\" so far", op, name);
    }
    return found->second;
}

std::vector<std::string> Graph::State::namesOf(const std::vector<std::size_t>& list) const {
    std::vector<std::string> names;
    names.reserve(list.size());
    for (const std::size_t number : list) {
        names.push_back(values[number].name);
    }
    return names;
}

void Graph::State::append(const char* op, Value value) {
    if (value.name.empty() || numbers.contains(value.name)) {
        fail("{}: the name \"{}\" is empty or taken", op, value.name);
    }
    ++revision;
    const std::size_t number = values.size();
    value.lastUse = number;
    values.push_back(std::move(value));
    try {
        numbers.emplace(values.back().name, number);
    } catch (...) {
        values.pop_back();
        throw;
    }
    for (const std::size_t input : values.back().inputs) {
        values[input].lastUse = number;
    }
}

void Graph::State::giveOwnStream(Generator& generator) {
    auto& [first, source] =
        streams.try_emplace({generator.seed(), generator.position()}, &generator, generator)
            .first->second;
    if (first != &generator) {
        generator = source.split();
    }
}

void Graph::State::markOutputs(std::vector<std::size_t> list) noexcept {
    ++revision;
    for (const std::size_t number : outputs) {
        values[number].isOutput = false;
    }
    outputs = std::move(list);
    for (const std::size_t number : outputs) {
        values[number].isOutput = true;
    }
}

Graph::Graph(std::optional<WorkspaceConfiguration> configuration)
    : state_(std::make_unique<State>(std::move(configuration))) {}

Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph::State& Graph::state() const {
    if (state_ == nullptr) {
        fail("the graph was moved from");
    }
    return *state_;
}

Graph& Graph::addInput(const std::string& name) {
    State& graph = state();
    graph.inputs.push_back(graph.values.size());
    try {
        graph.append("addInput", {name});
    } catch (...) {
        graph.inputs.pop_back();
        throw;
    }
    return *this;
}

Graph& Graph::addLayer(const std::string& name, std::shared_ptr<Layer> layer,
                       const std::vector<std::string>& inputs) {
    constexpr const char* op = "addLayer";
    State& graph = state();
    if (layer == nullptr) {
        fail("{}: the layer \"{}\" is null", op, name);
    }
    State::Value value{name, std::move(layer)};
    for (const std::string& input : inputs) {
        value.inputs.push_back(graph.find(op, input));
    }
    if (inputs.empty() && value.layer->inputCount_ > 0 && !graph.values.empty()) {
        value.inputs.push_back(graph.values.size() - 1);
    }
    if (value.inputs.size() != value.layer->inputCount_) {
        fail("{}: the layer \"{}\" takes {} inputs, but has {}{}", op, name,
             value.layer->inputCount_, value.inputs.size(),
             graph.values.empty() ? ". Call addInput first" : "");
    }
    std::vector<std::size_t> last{graph.values.size()};
    if (graph.device != Device::cpu()) {
        moveParameters(op, *value.layer, graph.device);
    }
    const bool isReplayable = value.layer->isReplayable();
    Generator* const generator = value.layer->generator();
    graph.append(op, std::move(value));
    graph.isReplayable = graph.isReplayable && isReplayable;
    if (!graph.outputsAreChosen) {
        graph.markOutputs(std::move(last));
    }
    if (generator != nullptr) {
        graph.giveOwnStream(*generator);
    }
    return *this;
}

Graph& Graph::setOutputs(const std::vector<std::string>& names) {
    State& graph = state();
    std::vector<std::size_t> outputs;
    outputs.reserve(names.size());
    for (const std::string& name : names) {
        outputs.push_back(graph.find("setOutputs", name));
    }
    graph.markOutputs(std::move(outputs));
    graph.outputsAreChosen = true;
    return *this;
}

Graph& Graph::moveTo(Device device) {
    constexpr const char* op = "moveTo";
    State& graph = state();
    backendFor(device);
    if (graph.model != nullptr && device != graph.device) {
        fail("{}: the model was loaded for {}, and cannot move. Load it again with the device {}",
             op, graph.device, device);
    }
    for (const State::Value& value : graph.values) {
        if (value.layer != nullptr) {
            moveParameters(op, *value.layer, device);
        }
    }
    graph.device = device;
    return *this;
}

Device Graph::device() const {
    return state().device;
}

std::vector<std::string> Graph::inputNames() const {
    return state().namesOf(state().inputs);
}

std::vector<std::string> Graph::outputNames() const {
    return state().namesOf(state().outputs);
}

std::map<std::string, NDArray> Graph::parameters() const {
    std::map<std::string, NDArray> all;
    for (const State::Value& value : state().values) {
        if (value.layer == nullptr) {
            continue;
        }
        for (const auto& [name, parameter] : value.layer->parameters()) {
            if (!all.emplace(value.name + '.' + name, parameter).second) {
                fail("parameters: two layers have one that is called \"{}.{}\"", value.name, name);
            }
        }
    }
    return all;
}

std::map<std::string, Generator*> GraphAccess::generatorsOf(const Graph& graph) {
    std::map<std::string, Generator*> all;
    for (const Graph::State::Value& value : graph.state().values) {
        if (value.layer != nullptr && value.layer->generator() != nullptr) {
            all.emplace(value.name, value.layer->generator());
        }
    }
    return all;
}

void Graph::loadParameters(const std::map<std::string, NDArray>& values) {
    constexpr const char* op = "loadParameters";
    const std::map<std::string, NDArray> targets = parameters();
    for (const auto& [name, target] : targets) {
        if (!values.contains(name)) {
            fail("{}: there is no value for the parameter \"{}\"", op, name);
        }
    }
    for (const auto& [name, value] : values) {
        checkUsable(op, value);
        const auto target = targets.find(name);
        if (target == targets.end()) {
            fail("{}: the graph has no parameter \"{}\"", op, name);
        }
        if (value.shape() != target->second.shape() || !isFloating(value.dtype())) {
            fail("{}: \"{}\" must be floating and of shape {}, but is {} and of shape {}", op, name,
                 target->second.shape(), value.dtype(), value.shape());
        }
    }
    for (const auto& [name, value] : values) {
        copyInto(op, value, targets.at(name));
    }
}

}  // namespace nd
