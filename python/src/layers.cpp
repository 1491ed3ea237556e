#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <nd/layers.hpp>

#include "conversion.hpp"
#include "generator.hpp"
#include "interpreter_lock.hpp"
#include "layers.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;
using bindings::choose;

/// Whether the innermost `compute` that is running in Python is training.
constinit thread_local bool isTraining = false;

class PythonLayer : public Layer {
public:
    explicit PythonLayer(std::size_t inputCount) : Layer(inputCount) {}

    using Layer::addLayer;
    using Layer::addParameter;
    using Layer::addStatistic;

    static PythonLayer& of(Layer& layer) {
        auto* const own = dynamic_cast<PythonLayer*>(&layer);
        if (own == nullptr) {
            throw Error{"only a layer of your own can be added to"};
        }
        return *own;
    }

private:
    NDArray compute(const LayerCall& call) override {
        std::vector<NDArray> inputs;
        for (std::size_t i = 0; i < call.inputCount(); ++i) {
            inputs.push_back(call.input(i));
        }
        const nb::gil_scoped_acquire locked;
        const bool outer = std::exchange(isTraining, call.training());
        try {
            const nb::object result =
                nb::find(static_cast<Layer*>(this)).attr("compute")(*nb::cast(inputs));
            isTraining = outer;
            return requireArray("the result of compute", result);
        } catch (...) {
            isTraining = outer;
            throw;
        }
    }
};

NDArray forward(Layer& layer, const nb::args& given, std::optional<bool> training) {
    std::vector<NDArray> inputs;
    for (const nb::handle each : given) {
        inputs.push_back(requireArray("a layer's input", each));
    }
    const Unlocked unlocked;
    return layer.forward(inputs, training.value_or(isTraining));
}

LayerStream streamFrom(LockedGenerator* given) {
    if (given == nullptr) {
        return {};
    }
    const std::scoped_lock lock{given->mutex};
    return LayerStream{given->generator};
}

using Lengths = std::variant<std::int64_t, std::vector<std::int64_t>>;

Shape shapeFrom(const Lengths& lengths) {
    return std::visit([](const auto& given) { return Shape{given}; }, lengths);
}

void bindBase(nb::module_& module) {
    constexpr const char* runs =
        "Runs the layer. Within another's compute it trains if that does, and elsewhere only if it "
        "is told to.";
    nb::class_<Layer, PythonLayer>(
        module, "Layer",
        "A step of a network, or a whole one. To write your own, derive from it, register its "
        "parts in __init__, and define compute(self, x).")
        .def(
            "__init__",
            [](Layer* self, std::size_t inputCount) { new (self) PythonLayer{inputCount}; },
            "input_count"_a = 1)
        .def("__call__", forward, "inputs"_a, "training"_a = nb::none(),
             nb::sig("def __call__(self, *inputs: nd._typing.ArrayLike, training: bool | None = "
                     "None) -> Array"),
             runs)
        .def_prop_ro(
            "training", [](const Layer& /*self*/) { return isTraining; },
            "Within compute: whether this call trains.")
        .def(
            "add_parameter",
            [](Layer& self, const std::string& name, nb::handle initial) {
                return PythonLayer::of(self).addParameter(
                    name, requireArray("add_parameter: initial", initial));
            },
            "name"_a, "initial"_a,
            "Registers a copy on the heap that collects a gradient, and returns it.")
        .def(
            "add_statistic",
            [](Layer& self, const std::string& name, nb::handle initial) {
                return PythonLayer::of(self).addStatistic(
                    name, requireArray("add_statistic: initial", initial));
            },
            "name"_a, "initial"_a,
            "The same for an array that is saved with the parameters, but collects no gradient.")
        .def(
            "add_layer",
            [](Layer& self, const std::string& name, nb::handle layer) {
                PythonLayer::of(self).addLayer(name, sharedLayer(layer));
                return nb::borrow(layer);
            },
            "name"_a, "layer"_a,
            nb::sig("def add_layer(self, name: str, layer: nd._typing.SomeLayer) -> "
                    "nd._typing.SomeLayer"),
            "Makes a layer part of this one, with its parameters, and returns it.")
        .def(
            "parameters", [](const Layer& self) { return self.parameters(); },
            "The arrays themselves, by name, with those of its parts.")
        .def(
            "load_parameters",
            [](Layer& self, const nb::mapping& values) {
                self.loadParameters(requireArrays("a parameter", values));
            },
            "values"_a, "Copies values into all the parameters.")
        .def("move_to", &Layer::moveTo, "device"_a);
}

template <class L>
void bindRecurrent(nb::module_& module, const char* name, const char* summary) {
    nb::class_<L, Layer>(module, name, nb::is_final(), summary)
        .def(
            "__init__",
            [](L* self, std::int64_t inputs, std::int64_t width, std::string_view steps,
               std::string_view direction, bool takesState, LockedGenerator* generator,
               DType dtype) {
                new (self)
                    L{inputs, width,
                      RecurrentOptions{
                          choose<Steps>("steps", steps, {"all", "last", "state"}),
                          choose<Direction>("direction", direction, {"forward", "reverse", "both"}),
                          takesState},
                      streamFrom(generator), dtype};
            },
            "inputs"_a, "width"_a, nb::kw_only(), "steps"_a = "all", "direction"_a = "forward",
            "takes_state"_a = false, "generator"_a = nb::none(), "dtype"_a = DType::Float32);
}

template <class L>
auto builtIn(nb::module_& module, const char* name, const char* summary) {
    return nb::class_<L, Layer>(module, name, nb::is_final(), summary);
}

}  // namespace

std::shared_ptr<Layer> sharedLayer(nb::handle object) {
    Layer* layer = nullptr;
    if (!nb::try_cast(object, layer) || layer == nullptr) {
        throw bindings::ArgumentError{
            "it takes a Layer whose __init__ has called that of its base, but has " +
            typeNameOf(object)};
    }
    return {shareWithCpp(nb::borrow(object)), layer};
}

void bindLayers(nb::module_& module) {
    using Size = std::int64_t;
    using Random = LockedGenerator*;
    const auto generator = "generator"_a = nb::none();
    const auto dtype = "dtype"_a = DType::Float32;
    bindBase(module);
    builtIn<Dense>(module, "Dense", "x @ weight + bias on the last axis.")
        .def(
            "__init__",
            [](Dense* self, Size inputs, Size outputs, bool hasBias, Random random, DType type) {
                new (self) Dense{inputs, outputs, hasBias ? Bias::Yes : Bias::No,
                                 streamFrom(random), type};
            },
            "inputs"_a, "outputs"_a, nb::kw_only(), "bias"_a = true, generator, dtype);
    builtIn<Embedding>(module, "Embedding", "Looks up integers in a table.")
        .def(
            "__init__",
            [](Embedding* self, Size count, Size width, Random random, DType type) {
                new (self) Embedding{count, width, streamFrom(random), type};
            },
            "count"_a, "width"_a, nb::kw_only(), generator, dtype);
    builtIn<Reshape>(module, "Reshape", "Gives each example another shape.")
        .def(
            "__init__",
            [](Reshape* self, const Lengths& example) { new (self) Reshape{shapeFrom(example)}; },
            "example"_a);
    builtIn<Add>(module, "Add", "The sum of two inputs.").def(nb::init<>());
    builtIn<Activation>(module, "Activation", "The op relu, sigmoid, tanh, gelu, silu or softmax.")
        .def(
            "__init__",
            [](Activation* self, std::string_view kind) {
                new (self) Activation{choose<Activation::Kind>(
                    "kind", kind, {"relu", "sigmoid", "tanh", "gelu", "silu", "softmax"})};
            },
            "kind"_a);
    builtIn<RReLU>(module, "RReLU", "A leaky rectifier whose slopes are random in training.")
        .def(
            "__init__",
            [](RReLU* self, double lower, double upper, Random random) {
                new (self) RReLU{lower, upper, streamFrom(random)};
            },
            "lower"_a = 1.0 / 8, "upper"_a = 1.0 / 3, nb::kw_only(), generator);
    builtIn<Dropout>(module, "Dropout",
                     "In training, zeroes each element at this rate, and scales the others up.")
        .def(
            "__init__",
            [](Dropout* self, double rate, Random random) {
                new (self) Dropout{rate, streamFrom(random)};
            },
            "rate"_a, nb::kw_only(), generator);
    builtIn<Conv>(module, "Conv", "A convolution, in as many dimensions as the window has.")
        .def(
            "__init__",
            [](Conv* self, Size inputs, Size outputs, const std::vector<Size>& window,
               const Lengths& stride, const Lengths& padding, const Lengths& dilation, Size groups,
               Random random, DType type) {
                new (self) Conv{inputs,
                                outputs,
                                window,
                                {.stride = shapeFrom(stride),
                                 .padding = shapeFrom(padding),
                                 .dilation = shapeFrom(dilation),
                                 .groups = groups},
                                streamFrom(random),
                                type};
            },
            "inputs"_a, "outputs"_a, "window"_a, nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
            "dilation"_a = 1, "groups"_a = 1, generator, dtype);
    builtIn<Pool>(module, "Pool",
                  "The max or the average of each window, in as many dimensions as the size has.")
        .def(
            "__init__",
            [](Pool* self, std::string_view kind, const std::vector<Size>& size,
               const std::optional<Lengths>& stride, const Lengths& padding) {
                new (self) Pool{choose<Pool::Kind>("kind", kind, {"max", "average"}),
                                {.size = size,
                                 .stride = stride ? shapeFrom(*stride) : Shape{},
                                 .padding = shapeFrom(padding)}};
            },
            "kind"_a, "size"_a, nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0);
    builtIn<BatchNorm>(module, "BatchNorm",
                       "batch_norm, with its parameters and running statistics.")
        .def(
            "__init__",
            [](BatchNorm* self, Size channels, Size axis, double momentum, double epsilon,
               DType type) {
                new (self) BatchNorm{channels, ChannelAxis{axis}, momentum, epsilon, type};
            },
            "channels"_a, nb::kw_only(), "axis"_a = 1, "momentum"_a = 0.1, "epsilon"_a = 1e-5,
            dtype);
    builtIn<InstanceNorm>(module, "InstanceNorm", "instance_norm, with its parameters.")
        .def(
            "__init__",
            [](InstanceNorm* self, Size channels, Size axis, double epsilon, DType type) {
                new (self) InstanceNorm{channels, ChannelAxis{axis}, epsilon, type};
            },
            "channels"_a, nb::kw_only(), "axis"_a = 1, "epsilon"_a = 1e-5, dtype);
    builtIn<LayerNorm>(module, "LayerNorm", "layer_norm, with its parameters.")
        .def(nb::init<Size, double, DType>(), "width"_a, nb::kw_only(), "epsilon"_a = 1e-5, dtype);
    bindRecurrent<LSTM>(module, "LSTM", "A long short-term memory over (batch, steps, features).");
    bindRecurrent<GRU>(module, "GRU", "A gated recurrent unit over (batch, steps, features).");
    builtIn<MultiHeadAttention>(
        module, "MultiHeadAttention",
        "Self-attention. If it is masked, a second input is 0 at steps that none may see.")
        .def(
            "__init__",
            [](MultiHeadAttention* self, Size width, Size heads, bool isCausal, bool isMasked,
               Random random, DType type) {
                new (self) MultiHeadAttention{
                    width, heads, {isCausal, isMasked}, streamFrom(random), type};
            },
            "width"_a, "heads"_a, nb::kw_only(), "causal"_a = false, "masked"_a = false, generator,
            dtype);
}

}  // namespace nd::python
