#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <nd/layer_workspace_manager.hpp>
#include <nd/ndarray.hpp>

namespace nd {

class Cloner;
class Generator;
class Graph;
class Layer;

namespace detail {
struct GraphAccess;
struct LayerAccess;
[[noreturn]] ND_API void throwEmptySublayer();
ND_API std::uint64_t newLayerSerial() noexcept;
}  // namespace detail

/// The arguments of one run of a layer. It is valid during that run.
///
/// A function given to `recompute` outlives the run, and so needs a copy: `[this, call]`. The copy
/// runs sublayers and knows `training`, but has no inputs there. Any other use throws `Error`.
class ND_API LayerCall {
public:
    LayerCall(const LayerCall& other) noexcept;
    LayerCall& operator=(const LayerCall&) = delete;

    std::size_t inputCount() const noexcept { return count_; }

    /// Throws `Error` if there is no such input.
    const NDArray& input(std::size_t index = 0) const;

    bool training() const;

    /// Most layers can ignore this: the place for activations is already current.
    const LayerWorkspaceManager& workspaces() const;

private:
    friend class Graph;
    friend class Layer;
    template <class L>
    friend class Sublayer;

    LayerCall(ArrayList inputs, bool training, const LayerWorkspaceManager& workspaces) noexcept;
    LayerCall(std::span<const NDArray> values, std::span<const std::size_t> picks, bool training,
              const LayerWorkspaceManager& workspaces) noexcept;

    void checkLastsLongEnough() const;
    NDArray passOn(const std::string& name, Layer& layer, ArrayList inputs) const;

    const NDArray* values_;
    const std::size_t* picks_ = nullptr;  // which values are the inputs; null for the first ones
    std::size_t count_;
    bool training_;
    bool isCopy_ = false;
    std::uint64_t bornIn_;  // tells whether a recomputed function has begun since
    const LayerWorkspaceManager& workspaces_;
};

/// A handle to a layer that is part of another, from `Layer::addLayer`. `Sublayer<>` holds a layer
/// of any type. Any use of an empty handle throws `Error`.
template <class L = Layer>
class Sublayer {
public:
    Sublayer() = default;

    template <std::derived_from<L> Derived>
    Sublayer(Sublayer<Derived> other) noexcept
        : name_(std::move(other.name_)), layer_(std::move(other.layer_)) {}

    /// Runs the layer within `compute`, in training if `call` is. An error starts with its name.
    NDArray operator()(const LayerCall& call, const NDArray& input) const {
        return (*this)(call, ArrayList{&input, 1});
    }
    NDArray operator()(const LayerCall& call, ArrayList inputs) const {
        Layer& layer = **this;
        return call.passOn(*name_, layer, inputs);
    }

    explicit operator bool() const noexcept { return layer_ != nullptr; }

    L* operator->() const { return &**this; }
    L& operator*() const {
        if (layer_ == nullptr) {
            detail::throwEmptySublayer();
        }
        return *layer_;
    }

private:
    friend class Cloner;
    friend class Layer;
    template <class Other>
    friend class Sublayer;

    Sublayer(std::shared_ptr<const std::string> name, std::shared_ptr<L> layer) noexcept
        : name_(std::move(name)), layer_(std::move(layer)) {}

    std::shared_ptr<const std::string> name_;  // so that copying a handle makes no heap call
    std::shared_ptr<L> layer_;
};

/// A step of a network, or a whole one. To write your own, override `compute` with ordinary ops and
/// other layers: gradients and memory need no code. Copies of a layer share its parameters and its
/// sublayers, but in one graph they draw different random numbers.
class ND_API Layer {
public:
    virtual ~Layer() = default;

    /// Runs the layer by itself, in the current workspace. Unlike `Graph`, it records gradients
    /// also when it is not training.
    NDArray forward(const NDArray& x, bool training = false);
    NDArray forward(ArrayList inputs, bool training = false);

    /// Its own, and those of its sublayers as "<sublayer>.<parameter>".
    const std::map<std::string, NDArray>& parameters() const noexcept { return parameters_; }

    /// These two are as in `Graph`, but `forward` does not move its inputs.
    void loadParameters(const std::map<std::string, NDArray>& values);
    void moveTo(Device device);

    /// A layer of the same type that shares nothing with this one, as in `Graph::clone`.
    std::shared_ptr<Layer> clone() const;

protected:
    /// The layer takes exactly this many inputs.
    explicit Layer(std::size_t inputCount = 1) noexcept : inputCount_(inputCount) {}

    Layer(const Layer&) = default;
    Layer(Layer&&) = default;
    Layer& operator=(const Layer&) = default;
    Layer& operator=(Layer&&) = default;

    /// Registers a parameter and returns it: a copy of `initial` on the heap, which collects a
    /// gradient. Throws `Error` if the name is taken or the dtype is not floating.
    ///
    /// If `initial` is another layer's parameter, or any array on the heap that was made to collect
    /// a gradient, it is shared and not copied. For a copy, pass its `dup()`.
    NDArray addParameter(const std::string& name, const NDArray& initial);

    /// The same for what collects no gradient, but is saved and loaded with the parameters. It
    /// shares another layer's statistic.
    NDArray addStatistic(const std::string& name, const NDArray& initial);

    /// Makes a layer part of this one, with its parameters, statistics and generator. Throws
    /// `Error`, and changes nothing, if the name is taken or empty.
    ///
    /// `backward` throws `Error` if `compute` has used a parameter of a layer that is no part of
    /// the network, unless that parameter is frozen.
    template <std::derived_from<Layer> L>
    Sublayer<L> addLayer(const std::string& name, L layer) {
        return addLayer(name, std::make_shared<L>(std::move(layer)));
    }

    template <std::derived_from<Layer> L>
    Sublayer<L> addLayer(const std::string& name, std::shared_ptr<L> layer) {
        Sublayer<L> handle{std::make_shared<std::string>(name), layer};
        nest(name, {{name, std::move(layer)}});
        return handle;
    }

    /// The same for the layers of a graph that `compute` runs, as "<name>.<layer>".
    void addLayers(const std::string& name, const Graph& graph);

    /// Unless the call is for training, several threads may be in here at once.
    virtual NDArray compute(const LayerCall& call) = 0;

    /// A layer that itself draws random numbers returns its generator. A `Trainer` then gives it a
    /// stream for each step and rank, so that a resumed run draws the same.
    virtual Generator* generator() noexcept { return nullptr; }

    /// To allow `clone`, return `cloner.copy(*this, &Yours::weight_, ...)` with each member that
    /// refers to arrays or sublayers. If a parameter or a sublayer is left out, `clone` throws.
    virtual std::shared_ptr<Layer> cloneWith(Cloner& cloner) const;

private:
    friend class Cloner;
    friend struct detail::GraphAccess;
    friend struct detail::LayerAccess;

    using Sublayers = std::map<std::string, std::shared_ptr<Layer>>;

    NDArray add(const char* op, const std::string& name, const NDArray& initial, bool isStatistic);
    void nest(const std::string& name, Sublayers layers);

    std::size_t inputCount_;
    std::uint64_t serial_ =
        detail::newLayerSerial();  // changes if another layer is assigned to this one
    std::map<std::string, NDArray> parameters_;
    std::vector<const detail::Record*> leaves_;  // the parameters' nodes on the tape, sorted
    Sublayers sublayers_;
};

}  // namespace nd
