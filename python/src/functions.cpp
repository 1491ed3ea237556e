// Python functions that nd calls: compiled ones, recomputed ones, and gradients.

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <nd/autograd.hpp>
#include <nd/recompute.hpp>
#include <nd/replay.hpp>

#include "configuration.hpp"
#include "conversion.hpp"
#include "interpreter_lock.hpp"
#include "layer.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;

/// Tuples, lists and dicts anew, with `change(array)` for each array in them. Other objects stay.
template <class Change>
nb::object withArraysChanged(nb::handle object, const Change& change, int depth = 0) {
    if (const NDArray* const x = arrayIn(object)) {
        return change(*x);
    }
    if (depth > 100) {
        throw Error{"compile: the function's result is nested too deeply"};
    }
    if (PyDict_CheckExact(object.ptr())) {
        nb::dict changed;
        for (const auto [name, item] : nb::borrow<nb::dict>(object)) {
            changed[name] = withArraysChanged(item, change, depth + 1);
        }
        return changed;
    }
    const bool isNamed = PyTuple_Check(object.ptr()) && !PyTuple_CheckExact(object.ptr()) &&
                         nb::hasattr(object, "_make");
    if (!isNamed && !PyTuple_CheckExact(object.ptr()) && !PyList_CheckExact(object.ptr())) {
        return nb::borrow(object);
    }
    nb::list changed;
    for (const nb::handle item : object) {
        changed.append(withArraysChanged(item, change, depth + 1));
    }
    return isNamed ? object.attr("_make")(changed) : object.type()(changed);
}

/// It holds no Python object, so the collector sees every cycle through a compiled function.
class CompiledCalls {
public:
    explicit CompiledCalls(const nb::kwargs& options)
        : replay_(compile(runCurrent, configurationFrom(options))) {}

    nb::object run(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) const {
        Invocation call{function, args, kwargs};
        std::vector<NDArray> arguments;  // which tell the device
        for (const nb::handle each : args) {
            if (const NDArray* const x = arrayIn(each)) {
                arguments.push_back(*x);
            }
        }
        std::vector<NDArray> results;
        {
            const Unlocked unlocked;
            nextCall = &call;
            results = replay_(arguments);
        }
        for (std::size_t i = 0; i < results.size(); ++i) {
            *nb::inst_ptr<NDArray>(call.places[i]) = std::move(results[i]);
        }
        return call.result;
    }

    const Replay& replay() const noexcept { return replay_; }

private:
    struct Invocation {
        nb::handle function;
        const nb::tuple& args;
        nb::handle kwargs;
        nb::object result{};
        std::vector<nb::object> places{};  ///< the arrays in it, which wait for their copies
    };

    static std::vector<NDArray> runCurrent(ArrayList /*arguments*/) {
        Invocation& call = *nextCall;
        const Locked locked;
        std::vector<NDArray> arrays;
        call.result = withArraysChanged(callBack(call.function, call.args, call.kwargs),
                                        [&](const NDArray& x) {
                                            arrays.push_back(x);
                                            return call.places.emplace_back(objectOf({}));
                                        });
        return arrays;
    }

    static inline thread_local Invocation* nextCall = nullptr;

    Replay replay_;
};

NDArray recomputed(nb::callable function, const nb::args& inputs) {
    const auto call = [held = shareWithCpp(std::move(function)),
                       trains = isTraining()](ArrayList given) {
        const Locked locked;
        const Computing asAtFirst{trains};
        const nb::object result = callBack(*held, objectsOf(given));
        return requireArray("recompute: the function's result", result);
    };
    return recompute(call, requireEach("recompute: an input", inputs));
}

NDArray withOwnGradient(const NDArray& result, const nb::sequence& inputs,
                        const nb::sequence& saved, nb::callable function, bool hasAllDerivatives) {
    const std::vector<NDArray> sources = requireEach("with_gradient: an input", inputs);
    const std::vector<NDArray> kept = requireEach("with_gradient: a saved array", saved);
    auto backward = [held = shareWithCpp(std::move(function)), count = sources.size(),
                     savedCount = kept.size()](const Backward& pass) {
        std::vector<NDArray> arguments{pass.gradient()};
        for (std::size_t i = 0; i < savedCount; ++i) {
            arguments.push_back(pass.saved(i));
        }
        std::vector<NDArray> gradients;
        {
            const Locked locked;
            const nb::object given = callBack(*held, objectsOf(arguments));
            for (const nb::handle each : PyTuple_Check(given.ptr()) ? nb::borrow<nb::tuple>(given)
                                                                    : nb::make_tuple(given)) {
                gradients.push_back(
                    each.is_none() ? NDArray{} : requireArray("with_gradient: a gradient", each));
            }
        }
        if (gradients.size() != count) {
            throw Error{fmt::format("with_gradient: backward gave {} gradients for {} inputs",
                                    gradients.size(), count)};
        }
        for (std::size_t i = 0; i < count; ++i) {
            if (gradients[i].defined()) {
                pass.give(i, gradients[i]);
            }
        }
    };
    constexpr const char* op = "with_gradient";
    return hasAllDerivatives
               ? withGradient<Derivatives::All>(op, result, sources, kept, std::move(backward))
               : withGradient(op, result, sources, kept, std::move(backward));
}

}  // namespace

void bindFunctions(nb::module_& module) {
    nb::class_<ReplayStats>(module, "ReplayStats",
                            "How the calls of a compiled function have run on this thread.")
        .def_ro("programs", &ReplayStats::programs, "How many were made.")
        .def_ro("hits", &ReplayStats::hits, "Runs of a program that was there already.")
        .def_ro("flushes", &ReplayStats::flushes,
                "Programs that had to run before the function's end.")
        .def_ro("flush_causes", &ReplayStats::flushCauses)
        .def_ro("eager_calls", &ReplayStats::eagerCalls,
                "Calls with no program, since recent ones never repeated.")
        .def_ro("kernels_recorded", &ReplayStats::kernelsRecorded)
        .def_ro("kernels_run", &ReplayStats::kernelsRun,
                "Fewer, as far as they were fused or needless.");
    nb::class_<CompiledCalls>(module, "_CompiledCalls")
        .def(nb::init<const nb::kwargs&>(),
             nb::sig("def __init__(self, **options: object) -> None"))
        .def("run", &CompiledCalls::run,
             nb::sig(
                 "def run(self, function: object, args: object, kwargs: object, /) -> typing.Any"))
        .def("stats", [](const CompiledCalls& self) { return self.replay().stats(); })
        .def("workspace_stats",
             [](const CompiledCalls& self) { return self.replay().workspace().stats(); });
    module.def("recompute", recomputed,
               nb::sig("def recompute(function: collections.abc.Callable[..., Array], /, *inputs: "
                       "Array) -> Array"),
               "function(*inputs), of which only the inputs are kept. backward calls it again for "
               "the rest.");
    module.def("with_gradient", withOwnGradient, "result"_a, "inputs"_a, "saved"_a, "backward"_a,
               nb::kw_only(), "all_derivatives"_a = false,
               "Makes an op of your own differentiable. backward(gradient, *saved) gives a "
               "gradient or None for each input. "
               "Set all_derivatives if it is made of nd's ops, and each saved array is an input, "
               "the result, or constant.");
}

}  // namespace nd::python
