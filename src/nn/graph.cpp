// Building a graph, and its parameters.

#include <nd/graph.hpp>

#include <nd/layers.hpp>
#include "array/access.hpp"

#include "core/fail.hpp"
#include "core/precision.hpp"
#include "nn/graph_state.hpp"
#include "nn/parameters.hpp"

namespace nd {

using namespace detail;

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

void Graph::State::setModel(std::shared_ptr<const Program> program,
                            std::vector<std::size_t> results, std::shared_ptr<Layer> weights) {
    model =
        std::make_unique<LoadedModel>(std::move(program), std::move(results), std::move(weights));
    if (model->isTrainable()) {
        layers.push_back(model->weights().get());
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
    Layer& added = *value.layer;
    const std::size_t inputCount = LayerAccess::inputCount(added);
    if (inputs.empty() && inputCount > 0 && !graph.values.empty()) {
        value.inputs.push_back(graph.values.size() - 1);
    }
    if (value.inputs.size() != inputCount) {
        fail("{}: the layer \"{}\" takes {} inputs, but has {}{}", op, name, inputCount,
             value.inputs.size(), graph.values.empty() ? ". Call addInput first" : "");
    }
    std::vector<std::size_t> last{graph.values.size()};
    if (graph.device != Device::cpu()) {
        moveParameters(op, added.parameters(), graph.device);
    }
    graph.layers.push_back(&added);
    try {
        graph.append(op, std::move(value));
    } catch (...) {
        graph.layers.pop_back();
        throw;
    }
    graph.hasOnlyBuiltInLayers =
        graph.hasOnlyBuiltInLayers && dynamic_cast<const BuiltInLayer*>(&added) != nullptr;
    if (!graph.outputsAreChosen) {
        graph.markOutputs(std::move(last));
    }
    graph.streams.admit(added);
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
    checkPrecision(op, graph.precision, device);
    backendFor(device);
    if (graph.model != nullptr && graph.model->isTrainable()) {
        graph.model->moveTo(device);
    } else if (graph.model != nullptr && device != graph.device) {
        fail("{}: the model was loaded for {}, and cannot move. Load it again with the device {}",
             op, graph.device, device);
    }
    for (const Layer* const layer : graph.layers) {
        moveParameters(op, layer->parameters(), device);
    }
    graph.device = device;
    return *this;
}

Device Graph::device() const {
    return state().device;
}

Graph& Graph::setPrecision(Precision precision) {
    constexpr const char* op = "setPrecision";
    State& graph = state();
    checkPrecision(op, precision, graph.device);
    if (graph.model != nullptr && !graph.model->isTrainable() && precision != graph.precision) {
        fail(
            "{}: the model was loaded in {}, and keeps its weights so. Load it again with the "
            "precision {}",
            op, toString(graph.precision), toString(precision));
    }
    graph.precision = precision;
    return *this;
}

Precision Graph::precision() const {
    return state().precision;
}

std::vector<std::string> Graph::inputNames() const {
    return state().namesOf(state().inputs);
}

std::vector<std::string> Graph::outputNames() const {
    return state().namesOf(state().outputs);
}

std::map<std::string, NDArray> Graph::parameters() const {
    std::map<std::string, NDArray> all;
    for (const auto& [owner, layer] : GraphAccess::layersOf(*this)) {
        for (const auto& [name, parameter] : layer->parameters()) {
            if (const std::string whole = dotted(owner, name);
                !all.emplace(whole, parameter).second) {
                fail("parameters: two layers have one that is called \"{}\"", whole);
            }
        }
    }
    return all;
}

std::map<std::string, std::shared_ptr<Layer>> GraphAccess::layersOf(const Graph& graph) {
    std::map<std::string, std::shared_ptr<Layer>> all;
    if (const auto& model = graph.state().model; model != nullptr && model->isTrainable()) {
        all.emplace("", model->weights());
    }
    for (const Graph::State::Value& value : graph.state().values) {
        if (value.layer != nullptr) {
            all.emplace(value.name, value.layer);
        }
    }
    return all;
}

std::map<std::string, Generator*> GraphAccess::generatorsOf(const Graph& graph) {
    std::map<std::string, Generator*> all;
    for (const auto& [name, layer] : layersOf(graph)) {
        LayerAccess::listGenerators(*layer, name, all);
    }
    return all;
}

void Graph::loadParameters(const std::map<std::string, NDArray>& values) {
    detail::loadParameters("graph", parameters(), values);
}

}  // namespace nd
