#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include <nd/graph.hpp>
#include <nd/random.hpp>

#include "nn/graph_workspaces.hpp"
#include "nn/layer_access.hpp"
#include "nn/loaded_model.hpp"
#include "trace/program_cache.hpp"

namespace nd {

/// Inputs and layers are numbered together, in the order in which they were added. A layer reads
/// only earlier values, so that is also an order in which to run them.
struct [[gnu::visibility("hidden")]] Graph::State {
    struct Value {
        std::string name;
        std::shared_ptr<Layer> layer;  ///< null for an input, or an output of the model
        std::vector<std::size_t> inputs;
        std::size_t lastUse = 0;  ///< the last layer that reads it, or its own number
        bool isOutput = false;
    };

    explicit State(std::optional<WorkspaceConfiguration> configuration)
        : workspaces(std::move(configuration)) {}

    std::size_t find(const char* op, const std::string& name) const;
    std::vector<std::string> namesOf(const std::vector<std::size_t>& list) const;
    void append(const char* op, Value value);
    void markOutputs(std::vector<std::size_t> list) noexcept;

    /// With the arguments of `LoadedModel`.
    void setModel(std::shared_ptr<const detail::Program> program, std::vector<std::size_t> results,
                  std::shared_ptr<Layer> weights);

    std::vector<Value> values;
    std::unordered_map<std::string, std::size_t> numbers;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    std::vector<Layer*> layers;  ///< those of the values, and the weights of the model
    detail::DistinctStreams streams;

    bool outputsAreChosen = false;
    bool hasOnlyBuiltInLayers = true;
    std::uint64_t revision = 0;  ///< rises with each change of the above
    Device device;
    Precision precision = Precision::Float32;
    detail::GraphWorkspaces workspaces;
    detail::ProgramCache programs;
    std::unique_ptr<detail::LoadedModel> model;  ///< may be null
};

/// The one door to the private parts of a graph.
struct detail::GraphAccess {
    static Graph::State& stateOf(const Graph& graph) { return graph.state(); }

    /// By name. The weights of a trainable model have the empty one.
    static std::map<std::string, std::shared_ptr<Layer>> layersOf(const Graph& graph);

    /// Those of the layers and sublayers that draw random numbers, by the layer's name.
    static std::map<std::string, Generator*> generatorsOf(const Graph& graph);
};

}  // namespace nd
