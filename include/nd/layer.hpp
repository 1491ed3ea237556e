#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include <nd/layer_workspace_manager.hpp>
#include <nd/ndarray.hpp>

namespace nd {

class Generator;
class Graph;
class Layer;

namespace detail {
struct GraphAccess;
class ModelWriter;
}  // namespace detail

/// The arguments of one run of a layer. It is valid during that run.
class ND_API LayerCall {
public:
    std::size_t inputCount() const noexcept { return inputs_.size(); }

    /// Throws `Error` if there is no such input.
    const NDArray& input(std::size_t index = 0) const;

    bool training() const noexcept { return training_; }

    /// Most layers can ignore this: the place for activations is already current.
    const LayerWorkspaceManager& workspaces() const noexcept { return workspaces_; }

private:
    friend class Graph;
    friend class Layer;

    LayerCall(std::span<const NDArray> values, std::span<const std::size_t> inputs, bool training,
              const LayerWorkspaceManager& workspaces) noexcept
        : values_(values), inputs_(inputs), training_(training), workspaces_(workspaces) {}

    std::span<const NDArray> values_;
    std::span<const std::size_t> inputs_;
    bool training_;
    const LayerWorkspaceManager& workspaces_;
};

/// A step of a network. To write your own, override `compute` with ordinary ops: gradients and
/// memory need no code. Copies of a layer share its parameters, but in one graph they draw
/// different random numbers.
class ND_API Layer {
public:
    virtual ~Layer() = default;

    /// Runs a layer of one input by itself, in the current workspace. Unlike `Graph`, it records
    /// gradients also when it is not training.
    NDArray forward(const NDArray& x, bool training = false);

    const std::map<std::string, NDArray>& parameters() const noexcept { return parameters_; }

protected:
    /// A graph connects the layer to exactly this many inputs.
    explicit Layer(std::size_t inputCount = 1) noexcept : inputCount_(inputCount) {}

    Layer(const Layer&) = default;
    Layer(Layer&&) = default;
    Layer& operator=(const Layer&) = default;
    Layer& operator=(Layer&&) = default;

    /// Registers a parameter and returns it: a copy of `initial` on the heap, which collects a
    /// gradient. Throws `Error` if the name is taken or the dtype is not floating.
    NDArray addParameter(const std::string& name, const NDArray& initial);

    /// The same for what collects no gradient, but is saved and loaded with the parameters.
    NDArray addStatistic(const std::string& name, const NDArray& initial);

    /// Unless the call is for training, several threads may be in here at once.
    virtual NDArray compute(const LayerCall& call) = 0;

    /// A layer that draws random numbers returns its generator. A `Trainer` then gives it a stream
    /// for each step and rank, so that a resumed run draws the same.
    virtual Generator* generator() noexcept { return nullptr; }

    /// Return true if a CUDA graph may stand in for `compute`, under the rules of `Replay`: it only
    /// calls ops, and which ones depends on nothing but the inputs' shapes and dtypes.
    virtual bool isReplayable() const noexcept { return false; }

private:
    friend class Graph;
    friend struct detail::GraphAccess;

    NDArray& add(const char* op, const std::string& name, const NDArray& initial);

    /// nd's own layers write their inference as nodes, and return the name of the result.
    virtual std::string describe(detail::ModelWriter& /*model*/) const { return {}; }

    std::size_t inputCount_;
    std::map<std::string, NDArray> parameters_;
};

}  // namespace nd
