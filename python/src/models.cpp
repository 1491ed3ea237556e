// Graphs, optimizers, ONNX, and files of arrays.

#include <mutex>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <nd/graph.hpp>
#include <nd/io.hpp>
#include <nd/onnx.hpp>
#include <nd/train/optimizer.hpp>

#include "configuration.hpp"
#include "conversion.hpp"
#include "interpreter_lock.hpp"
#include "layer.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;
using Names = std::vector<std::string>;
using NamedArrays = std::map<std::string, NDArray>;
using Path = std::filesystem::path;

/// A run lets go of the GIL, and must not see the graph change. The GIL guards the count.
class SharedGraph {
public:
    explicit SharedGraph(Graph graph) : graph_(std::move(graph)) {}

    const Graph& read() const noexcept { return graph_; }

    Graph& change() {
        if (runs_ > 0) {
            throw Error{"a graph cannot be changed while it runs"};
        }
        return graph_;
    }

    void addLayer(const std::string& name, nb::handle object, const Names& inputs) {
        parts_.addLayer(object, [&](std::shared_ptr<Layer> layer) {
            change().addLayer(name, std::move(layer), inputs);
        });
    }

    static const Parts* partsOf(const SharedGraph& graph) { return &graph.parts_; }

    template <class Use>
    auto run(bool trains, const Use& use) {
        if (isTraining_ || (trains && runs_ > 0)) {
            throw Error{"a graph cannot run while another call trains it"};
        }
        struct Running {
            SharedGraph& self;
            ~Running() {
                --self.runs_;
                self.isTraining_ = false;
            }
        };
        ++runs_;
        isTraining_ = trains;
        const Running running{*this};
        const Unlocked unlocked;
        return use(std::as_const(graph_));
    }

private:
    Graph graph_;
    Parts parts_;
    int runs_ = 0;
    bool isTraining_ = false;
};

/// For the methods that return the graph, so that calls can be chained.
template <class... Arguments, class Change>
auto chained(Change change) {
    return [change](nb::pointer_and_handle<SharedGraph> self, Arguments... arguments) {
        change(*self.p, arguments...);
        return nb::typed<nb::object, SharedGraph>{nb::borrow(self.h)};
    };
}

void bindGraph(nb::module_& module) {
    using Text = const std::string&;
    nb::class_<SharedGraph>(
        module, "Graph", slotsWithParts<SharedGraph, SharedGraph::partsOf>(),
        "A network: named inputs, and named layers that each read inputs or earlier layers. "
        "Inference runs optimized, in a workspace of its own, on any number of threads at once.")
        .def(
            "__init__",
            [](SharedGraph* self, const nb::kwargs& options) {
                new (self) SharedGraph{Graph{configurationFrom(options)}};
            },
            nb::sig("def __init__(self, **options: typing.Unpack[nd._typing.WorkspaceOptions]) -> "
                    "None"))
        .def("add_input",
             chained<Text>([](SharedGraph& self, Text name) { self.change().addInput(name); }),
             "name"_a)
        .def("add_layer",
             chained<Text, nb::handle, const Names&>(
                 [](SharedGraph& self, Text name, nb::handle layer, const Names& inputs) {
                     self.addLayer(name, layer, inputs);
                 }),
             "name"_a, "layer"_a, "inputs"_a = nb::tuple{},
             nb::sig("def add_layer(self, name: str, layer: Layer, inputs: "
                     "collections.abc.Sequence[str] = ()) -> Graph"),
             "Without inputs, the layer reads whatever was added last.")
        .def("set_outputs", chained<const Names&>([](SharedGraph& self, const Names& names) {
                 self.change().setOutputs(names);
             }),
             "names"_a, "Until this is called, the one output is the last layer.")
        .def("move_to", chained<nb::handle>([](SharedGraph& self, nb::handle device) {
                 self.change().moveTo(requireDevice(device));
             }),
             "device"_a)
        .def("set_precision", chained<Text>([](SharedGraph& self, Text name) {
                 self.change().setPrecision(precisionNamed(name));
             }),
             "precision"_a, "That of inference: f32, bf16, f16 or int8.")
        .def_prop_ro("input_names",
                     [](const SharedGraph& self) { return self.read().inputNames(); })
        .def_prop_ro("output_names",
                     [](const SharedGraph& self) { return self.read().outputNames(); })
        .def(
            "__call__",
            [](SharedGraph& self, nb::handle given, std::optional<bool> training) {
                const bool trains = training.value_or(isTraining());
                const NDArray x = requireArray("a graph's input", given);
                return objectOf(self.run(
                    trains, [&](const Graph& graph) { return graph.feedForward(x, trains); }));
            },
            "x"_a, nb::kw_only(), "training"_a = nb::none(),
            nb::sig("def __call__(self, x: nd._typing.ArrayLike, *, training: bool | None = None) "
                    "-> Array"),
            "Runs a graph of one input and one output. Only training records gradients.")
        .def(
            "run",
            [](SharedGraph& self, const nb::mapping& given, std::optional<bool> training) {
                const bool trains = training.value_or(isTraining());
                const NamedArrays inputs = requireArrays("a graph's input", given);
                return self.run(
                    trains, [&](const Graph& graph) { return graph.feedForward(inputs, trains); });
            },
            "inputs"_a, nb::kw_only(), "training"_a = nb::none(),
            nb::sig("def run(self, inputs: collections.abc.Mapping[str, nd._typing.ArrayLike], *, "
                    "training: bool | None = None) -> dict[str, Array]"),
            "Runs any graph, with its inputs and outputs by name.")
        .def(
            "parameters", [](const SharedGraph& self) { return self.read().parameters(); },
            "The arrays themselves, by name.")
        .def(
            "load_parameters",
            [](SharedGraph& self, const nb::mapping& values) {
                self.change().loadParameters(requireArrays("a parameter", values));
            },
            "values"_a, "Copies values into all the parameters.")
        .def(
            "workspace_stats",
            [](const SharedGraph& self) { return self.read().workspace().stats(); },
            "Those of this thread's inference.");
}

struct SharedOptimizer {
    train::Optimizer optimizer;
    std::mutex mutex{};

    template <class Use>
    auto use(const Use& body) {
        const Unlocked unlocked;
        const std::scoped_lock lock{mutex};
        return body(optimizer);
    }
};

void bindTraining(nb::module_& module) {
    using Number = std::optional<double>;
    using Groups = std::vector<train::ParameterGroup>;
    const train::OptimizerOptions usual;
    nb::class_<train::ParameterGroup>(
        module, "ParameterGroup", "Settings for the parameters whose names match a shell pattern.")
        .def(nb::init<std::string, Number, Number, Number>(), "pattern"_a, nb::kw_only(),
             "learning_rate"_a = nb::none(), "weight_decay"_a = nb::none(),
             "max_gradient_norm"_a = nb::none());
    nb::class_<SharedOptimizer>(module, "Optimizer",
                                "Updates parameters from their gradients, by adam, adamw or sgd.")
        .def(
            "__init__",
            [](SharedOptimizer* self, const NamedArrays& parameters, std::string_view method,
               double rate, double decay, double momentum, double beta1, double beta2,
               double epsilon, Number limit, const Groups& groups) {
                new (self) SharedOptimizer{
                    train::Optimizer{parameters,
                                     {train::methodNamed(method), rate, decay, momentum, beta1,
                                      beta2, epsilon, limit, groups}}};
            },
            "parameters"_a, nb::kw_only(), "method"_a = toString(usual.method),
            "learning_rate"_a = usual.learningRate, "weight_decay"_a = usual.weightDecay,
            "momentum"_a = usual.momentum, "beta1"_a = usual.beta1, "beta2"_a = usual.beta2,
            "epsilon"_a = usual.epsilon, "max_gradient_norm"_a = nb::none(),
            "groups"_a = nb::tuple{})
        .def(
            "step",
            [](SharedOptimizer& self, double factor) {
                self.use([&](train::Optimizer& it) { it.step(factor); });
            },
            "rate_factor"_a = 1.0, "Updates the parameters, and starts all gradients from zero.")
        .def(
            "zero_grad",
            [](SharedOptimizer& self) { self.use([](train::Optimizer& it) { it.zeroGrad(); }); },
            "Starts all gradients from zero without an update.")
        .def(
            "gradient_norm",
            [](SharedOptimizer& self) {
                return self.use([](train::Optimizer& it) { return it.gradientNorm(); });
            },
            "The norm of all gradients together, before any clipping.")
        .def(
            "state",
            [](SharedOptimizer& self) {
                return self.use([](train::Optimizer& it) { return it.state(); });
            },
            "The arrays themselves. To restore an earlier state, assign to them.");
}

void bindOnnx(nb::module_& module) {
    module.def(
        "load",
        [](nb::handle source, nb::handle device, bool isTrainable, std::string_view precision,
           const nb::kwargs& options) {
            const onnx::LoadOptions how{requireDevice(device), configurationFrom(options),
                                        isTrainable, precisionNamed(precision)};
            if (nb::bytes bytes; nb::try_cast(source, bytes)) {
                const std::span all{static_cast<const std::byte*>(bytes.data()), bytes.size()};
                const Unlocked unlocked;
                return SharedGraph{onnx::parse(all, how)};
            }
            Path file;
            if (!nb::try_cast(source, file)) {
                throw bindings::ArgumentError{"load: it takes a path or bytes, but has " +
                                              typeNameOf(source)};
            }
            const Unlocked unlocked;
            return SharedGraph{onnx::load(file, how)};
        },
        "source"_a, nb::kw_only(), "device"_a = nb::none(), "trainable"_a = false,
        "precision"_a = "f32", "options"_a,
        nb::sig("def load(source: str | os.PathLike[str] | bytes, *, device: nd._core.Device | str "
                "| None = None, trainable: bool = False, "
                "precision: str = 'f32', **options: typing.Unpack[nd._typing.WorkspaceOptions]) -> "
                "nd._core.Graph"),
        "Reads a model from a file or from its bytes, and optimizes it.");
    nb::class_<onnx::AxisLimit>(
        module, "AxisLimit",
        "An axis of an input along which a saved model does not take every length.")
        .def_ro("input", &onnx::AxisLimit::input)
        .def_ro("axis", &onnx::AxisLimit::axis)
        .def_ro("least", &onnx::AxisLimit::least)
        .def_ro("most", &onnx::AxisLimit::most)
        .def_ro("cause", &onnx::AxisLimit::cause);
    module.def(
        "save",
        [](const Path& file, SharedGraph& graph, const nb::sequence& given, bool trustsLengths) {
            const std::vector<NDArray> examples = requireEach("save: an example", given);
            return graph.run(false, [&](const Graph& it) {
                return onnx::save(file, it, examples, {trustsLengths});
            });
        },
        "path"_a, "graph"_a, "examples"_a, nb::kw_only(), "trust_lengths"_a = false,
        "Writes the graph's inference as a model, given an example of each input. Returns the axes "
        "that are fixed or bounded.");
}

void bindFiles(nb::module_& module) {
    module.def("load", load, "path"_a, nb::call_guard<Unlocked>(), "Reads an npy file.");
    module.def("load_all", loadAll, "path"_a, nb::call_guard<Unlocked>(),
               "Reads an npz or a safetensors file.");
    module.def("load_idx", loadIdx, "path"_a, nb::call_guard<Unlocked>(),
               "Reads a file in the IDX format of MNIST, gzipped or not.");
    module.def(
        "save",
        [](const Path& file, nb::handle given) {
            const NDArray x = requireArray("save: x", given);
            const Unlocked unlocked;
            save(file, x);
        },
        "path"_a, "x"_a, "Writes an npy file. A failure leaves the old one whole.");
    module.def(
        "save_all",
        [](const Path& file, const nb::mapping& given) {
            const NamedArrays arrays = requireArrays("save_all: a value", given);
            const Unlocked unlocked;
            saveAll(file, arrays);
        },
        "path"_a, "arrays"_a, "Writes an npz or a safetensors file, as the extension says.");
}

}  // namespace

const Graph* graphIn(nb::handle object) {
    SharedGraph* graph = nullptr;
    return nb::try_cast(object, graph) && graph != nullptr ? &graph->read() : nullptr;
}

void bindModels(nb::module_& module) {
    bindGraph(module);
    nb::module_ training = module.def_submodule("_train");
    nb::module_ onnx = module.def_submodule("_onnx");
    bindTraining(training);
    bindOnnx(onnx);
    bindFiles(module);
}

}  // namespace nd::python
