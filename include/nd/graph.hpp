#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <nd/cloner.hpp>
#include <nd/layer.hpp>
#include <nd/precision.hpp>
#include <nd/replay.hpp>
#include <nd/workspace.hpp>

namespace nd {

/// A network: named inputs, and named layers that each read inputs or earlier layers.
///
/// For inference it runs in a workspace of its own on each thread, and any number of threads may
/// run it at once. Its outputs are copied to the caller's current workspace, or to the heap, and
/// record no gradient. In training it runs in the caller's workspace, and on one thread at a time.
///
/// An error from a layer starts with that layer's name, and leaves the caller's scopes as they
/// were.
class ND_API Graph {
public:
    /// The configuration is that of the inference workspaces. With none, inference uses the heap.
    explicit Graph(
        std::optional<WorkspaceConfiguration> configuration = WorkspaceConfiguration::planned());
    Graph(Graph&& other) noexcept;
    Graph& operator=(Graph&& other) noexcept;

    /// Releases the graph's workspaces on all threads.
    ~Graph();

    // Building. Each call throws `Error`, and changes nothing, if a new name is taken or empty, or
    // if a name that it refers to is unknown.

    Graph& addInput(const std::string& name);

    /// Without `inputs`, the layer reads whatever was added last.
    Graph& addLayer(const std::string& name, std::shared_ptr<Layer> layer,
                    const std::vector<std::string>& inputs = {});

    template <std::derived_from<Layer> L>
    Graph& addLayer(const std::string& name, L layer, const std::vector<std::string>& inputs = {}) {
        return addLayer(name, std::make_shared<L>(std::move(layer)), inputs);
    }

    /// A layer without parameters, from a function of a `LayerCall`.
    template <class Function>
        requires std::is_invocable_r_v<NDArray, Function&, const LayerCall&>
    Graph& addLayer(const std::string& name, Function function,
                    const std::vector<std::string>& inputs = {}) {
        struct FunctionLayer final : Layer {
            FunctionLayer(Function body, std::size_t count) : Layer(count), run(std::move(body)) {}
            NDArray compute(const LayerCall& call) override { return run(call); }
            std::shared_ptr<Layer> cloneWith([[maybe_unused]] Cloner& cloner) const override {
                if constexpr (std::is_copy_constructible_v<Function> &&
                              (std::is_empty_v<Function> || std::is_pointer_v<Function>)) {
                    return cloner.copy(*this);
                } else {
                    return nullptr;  // nothing tells what it captures
                }
            }
            Function run;
        };
        return addLayer(
            name, FunctionLayer{std::move(function), inputs.empty() ? 1 : inputs.size()}, inputs);
    }

    /// Until this is called, the one output is the last layer.
    Graph& setOutputs(const std::vector<std::string>& names);

    /// Moves the parameters, and those of layers that are added later; handles to them follow. On a
    /// GPU, inputs are copied there, and outputs stay there. Make an optimizer afterwards. Throws
    /// `Error` for a loaded model that is not trainable, which has its device from `onnx::load`.
    Graph& moveTo(Device device);
    Device device() const;

    /// Sets the precision of inference. The parameters stay as they are. Throws `Error` for int8 on
    /// a GPU, and for a loaded model that is not trainable, which has its precision from
    /// `onnx::load`.
    Graph& setPrecision(Precision precision);
    Precision precision() const;

    std::vector<std::string> inputNames() const;
    std::vector<std::string> outputNames() const;

    // Running. The forms without a map make no heap call of their own in a steady loop. Each throws
    // `Error` if the count or names of the arrays are not the graph's, or a layer refuses a shape.

    /// For a graph with one input and one output.
    NDArray feedForward(const NDArray& input, bool training = false) const;
    NDArray feedForward(const NDArray& input, const void* notTraining) const = delete;

    /// By name.
    std::map<std::string, NDArray> feedForward(const std::map<std::string, NDArray>& inputs,
                                               bool training = false) const;

    /// In the order of `inputNames` and `outputNames`. It rebinds the handles in `outputs`.
    void feedForward(ArrayList inputs, std::span<NDArray> outputs, bool training = false) const;

    /// Inference that overwrites the elements of `outputs`, which need the right shapes and dtypes.
    void feedForwardInto(ArrayList inputs, ArrayList outputs) const;

    /// The parameters themselves, not copies, named "<layer>.<parameter>". One that layers share is
    /// there under each of its names. Those of a trainable ONNX model have the file's names.
    std::map<std::string, NDArray> parameters() const;

    /// Copies new values into the parameters. Throws `Error`, and changes none, unless the names
    /// and shapes all match and the values are floating. A shared parameter needs a value under one
    /// of its names, and any others must be equal to that.
    void loadParameters(const std::map<std::string, NDArray>& values);

    /// A graph with equal parameters, statistics and random streams that shares none of them, and
    /// has no gradients yet. What is tied or frozen here is so there. No other thread may be using
    /// this one meanwhile. Throws `Error`, and names it, for a layer of your own without a right
    /// `cloneWith`, and for a function that captures something.
    Graph clone() const;

    /// The calling thread's inference workspace, which lasts until the graph or the thread ends.
    /// Throws `WorkspaceError` if the graph uses none.
    Workspace& workspace() const;

    /// On a GPU, inference runs as a compiled function.
    ReplayStats replayStats() const;

private:
    friend class Cloner;
    friend struct detail::GraphAccess;
    struct State;

    State& state() const;
    void runLayers(ArrayList inputs, std::span<NDArray> outputs, bool training) const;
    void inferOnHost(ArrayList inputs, std::span<NDArray> outputs) const;

    template <class Deliver>
    void run(ArrayList inputs, std::size_t outputCount, bool training,
             const Deliver& deliver) const;

    std::unique_ptr<State> state_;
};

}  // namespace nd
