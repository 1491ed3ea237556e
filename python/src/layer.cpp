// The class `Layer`, and layers that are written in Python.

#include "layer.hpp"

#include <algorithm>
#include <mutex>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nd/layers.hpp>

#include "conversion.hpp"
#include "interpreter_lock.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;

constinit thread_local const Computing* computing = nullptr;

class PythonLayer : public Layer {
public:
    explicit PythonLayer(std::size_t inputCount) : Layer(inputCount) {}

    using Layer::addParameter;
    using Layer::addStatistic;

    static PythonLayer& of(Layer& layer) {
        auto* const own = dynamic_cast<PythonLayer*>(&layer);
        if (own == nullptr) {
            throw Error{"only a layer of your own can be added to"};
        }
        return *own;
    }

    static const Parts* partsOf(const Layer& layer) {
        const auto* const own = dynamic_cast<const PythonLayer*>(&layer);
        return own != nullptr ? &own->parts_ : nullptr;
    }

    void addPart(const std::string& name, nb::handle part) {
        if (const Graph* const graph = graphIn(part)) {
            addLayers(name, *graph);
            parts_.keep(part);
            return;
        }
        parts_.addLayer(part, [&](std::shared_ptr<Layer> layer) {
            const Parts* const inner = partsOf(*layer);
            if (layer.get() == this || (inner != nullptr && inner->has(*this))) {
                throw Error{"add_layer: a layer cannot be a part of itself"};
            }
            addLayer(name, std::move(layer));
        });
    }

private:
    NDArray compute(const LayerCall& call) override {
        std::vector<NDArray> inputs;
        inputs.reserve(call.inputCount());
        for (std::size_t i = 0; i < call.inputCount(); ++i) {
            inputs.push_back(call.input(i));
        }
        const Locked locked;
        const Computing running{call.training(), &parts_};
        const nb::object method =
            nb::getattr(nb::find(static_cast<Layer*>(this)), "compute", nb::none());
        if (method.is_none()) {
            throw Error{"a layer of your own must define compute(self, x)"};
        }
        return requireArray("the result of compute", callBack(method, objectsOf(inputs)));
    }

    Parts parts_;
};

/// Whether training changes the layer itself, which threads must then do in turn.
bool changesInTraining(const Layer& layer) {
    return dynamic_cast<const Dropout*>(&layer) != nullptr ||
           dynamic_cast<const RReLU*>(&layer) != nullptr ||
           dynamic_cast<const BatchNorm*>(&layer) != nullptr;
}

NDArray forward(Layer& layer, const nb::args& given, std::optional<bool> training) {
    const std::vector<NDArray> inputs = requireEach("a layer's input", given);
    const bool trains = training.value_or(isTraining());
    NDArray result;
    {
        const Unlocked unlocked;
        static std::mutex changing;
        const auto lock = trains && changesInTraining(layer) ? std::unique_lock{changing}
                                                             : std::unique_lock<std::mutex>{};
        result = layer.forward(inputs, trains);
    }
    // C++ checks this only in training. Python's users expect an attribute to register a layer.
    const auto collects = [](const auto& named) { return named.second.requiresGrad(); };
    if (!isTraining() && result.requiresGrad() && !Computing::mayCall(layer) &&
        std::ranges::any_of(layer.parameters(), collects)) {
        throw Error{
            "compute has called a layer that is not among the network's parts, so it would not be "
            "trained or saved. "
            "Register it with add_layer, or freeze its parameters"};
    }
    return result;
}

}  // namespace

void Parts::addLayer(nb::handle object, const std::function<void(std::shared_ptr<Layer>)>& add) {
    Layer* layer = nullptr;
    if (!nb::try_cast(object, layer) || layer == nullptr) {
        throw bindings::ArgumentError{
            "it takes a Layer whose __init__ has called that of its base, but has " +
            typeNameOf(object)};
    }
    parts_.reserve(parts_.size() + 1);
    Part part{shareWithCpp(nb::borrow(object)), layer};
    add({part.object, layer});
    parts_.push_back(std::move(part));
}

void Parts::keep(nb::handle object) {
    parts_.push_back({shareWithCpp(nb::borrow(object))});
}

bool Parts::has(const Layer& layer) const {
    return std::ranges::count(parts_, &layer, &Part::layer) > 0 ||
           std::ranges::any_of(parts_, [&](const Part& part) {
               const Parts* const inner =
                   part.layer != nullptr ? PythonLayer::partsOf(*part.layer) : nullptr;
               return inner != nullptr && inner->has(layer);
           });
}

int Parts::traverse(visitproc visit, void* arg) const {
    for (const Part& part : parts_) {
        Py_VISIT(part.object->ptr());
    }
    return 0;
}

bool isTraining() noexcept {
    return computing != nullptr && computing->trains();
}

Computing::Computing(bool trains, const Parts* parts) noexcept
    : trains_(trains), parts_(parts), outer_(std::exchange(computing, this)) {}

Computing::~Computing() {
    computing = outer_;
}

bool Computing::mayCall(const Layer& layer) {
    for (const Computing* each = computing; each != nullptr; each = each->outer_) {
        if (each->parts_ == nullptr || each->parts_->has(layer)) {
            return true;
        }
    }
    return computing == nullptr;
}

void bindLayer(nb::module_& module) {
    constexpr const char* runs =
        "Runs the layer. Within another's compute it trains if that does, and elsewhere only if it "
        "is told to.";
    nb::class_<Layer, PythonLayer>(
        module, "Layer", slotsWithParts<Layer, PythonLayer::partsOf>(),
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
            "training", [](const Layer& /*self*/) { return isTraining(); },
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
                PythonLayer::of(self).addPart(name, layer);
                return nb::borrow(layer);
            },
            "name"_a, "layer"_a,
            nb::sig("def add_layer(self, name: str, layer: nd._typing.SomeLayer) -> "
                    "nd._typing.SomeLayer"),
            "Makes a layer or a graph part of this one, with its parameters, and returns it.")
        .def(
            "parameters", [](const Layer& self) { return self.parameters(); },
            "The arrays themselves, by name, with those of its parts.")
        .def(
            "load_parameters",
            [](Layer& self, const nb::mapping& values) {
                self.loadParameters(requireArrays("a parameter", values));
            },
            "values"_a, "Copies values into all the parameters.")
        .def(
            "move_to", [](Layer& self, nb::handle device) { self.moveTo(requireDevice(device)); },
            "device"_a);
}

}  // namespace nd::python
