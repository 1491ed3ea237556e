// nd's own layers.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <nd/layers.hpp>

#include "conversion.hpp"
#include "generator.hpp"
#include "layer.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;
using bindings::choose;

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

void bindLayers(nb::module_& module) {
    using Size = std::int64_t;
    using Random = LockedGenerator*;
    const auto generator = "generator"_a = nb::none();
    const auto dtype = "dtype"_a = DType::Float32;
    bindLayer(module);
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
    bindRecurrent<LSTM>(
        module, "LSTM",
        "A long short-term memory over (batch, steps, features). It gives the steps 'all', 'last' "
        "or 'state', in the direction 'forward', 'reverse' or 'both'.");
    bindRecurrent<GRU>(
        module, "GRU",
        "A gated recurrent unit over (batch, steps, features). It gives the steps 'all', 'last' or "
        "'state', in the direction 'forward', 'reverse' or 'both'.");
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
