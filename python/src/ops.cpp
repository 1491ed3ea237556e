// A function for each row of the table of ops.

#include <algorithm>
#include <forward_list>

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/op.hpp"
#include "conversion.hpp"
#include "generator.hpp"
#include "interpreter_lock.hpp"

namespace nd::python {
namespace {

using bindings::Op;
using bindings::Parameter;
using bindings::Type;
using bindings::Value;
using Passing = Parameter::Passing;

/// One call. It owns what the values of its arguments refer to, unless Python does.
class PythonCall {
public:
    explicit PythonCall(const Op& op) noexcept : call_(op) {}

    void giveNext(nb::handle object) { give(call_.parameterFor(), object); }

    void giveAll(const nb::args& args, const nb::kwargs& kwargs) {
        for (std::size_t i = 0; i < args.size(); ++i) {
            const Parameter& parameter = call_.parameterFor();
            if (parameter.passing == Passing::Remaining) {
                give(parameter, nb::steal(PyTuple_GetSlice(args.ptr(), static_cast<Py_ssize_t>(i),
                                                           PY_SSIZE_T_MAX)));
                break;
            }
            give(parameter, args[i]);
        }
        for (const auto [name, object] : kwargs) {
            give(call_.parameterFor(nb::cast<std::string_view>(name)), object);
        }
    }

    void run(bindings::Results& results) {
        const Unlocked unlocked{work()};
        const auto lock = generator_ != nullptr ? std::unique_lock{generator_->mutex}
                                                : std::unique_lock<std::mutex>{};
        call_.run(results);
    }

private:
    void give(const Parameter& parameter, nb::handle object) {
        const std::optional<Value> value =
            object.is_none() ? Value{} : valueOf(parameter.type, object);
        if (!value || !parameter.takes(*value)) {
            call_.refuse(parameter, typeNameOf(object));
        }
        call_.give(parameter, *value);
    }

    std::optional<Value> valueOf(Type type, nb::handle object) {
        switch (type) {
            case Type::Array:
            case Type::Operand:
                return operandIn(object, type == Type::Operand);
            case Type::Arrays:
                return arraysIn(object);
            case Type::Integer:
            case Type::Integers:
                return integersIn(object);
            case Type::DType:
                return castTo<DType>(object);
            case Type::Device:
                return deviceIn(object);
            case Type::Generator:
                return nb::try_cast(object, generator_)
                           ? std::optional<Value>{&generator_->generator}
                           : std::nullopt;
            default:
                return PyUnicode_Check(object.ptr()) ? castTo<std::string_view>(object)
                                                     : scalarIn(object);
        }
    }

    template <class T>
    static std::optional<Value> castTo(nb::handle object) {
        T value{};
        return nb::try_cast(object, value, false) ? std::optional<Value>{value} : std::nullopt;
    }

    /// An array with no dimensions will do.
    static std::optional<Value> scalarIn(nb::handle object) {
        if (const std::optional<Scalar> number = numberIn(object)) {
            return number;
        }
        const std::optional<NDArray> x = arrayFrom(object);
        return x && x->ndim() == 0 && !x->requiresGrad() ? numberIn(itemsOf(*x)) : std::nullopt;
    }

    std::optional<Value> operandIn(nb::handle object, bool takesNumber) {
        if (const NDArray* const x = arrayIn(object)) {
            return x;
        }
        if (const std::optional<Scalar> number = takesNumber ? numberIn(object) : std::nullopt) {
            return number;
        }
        std::optional<NDArray> x = operandFrom(object);
        return x ? std::optional<Value>{&arrays_.emplace_front(1, *std::move(x))[0]} : std::nullopt;
    }

    std::optional<Value> arraysIn(nb::handle object) {
        if (!isListOrTuple(object)) {
            return std::nullopt;
        }
        std::vector<NDArray>& list = arrays_.emplace_front();
        for (const nb::handle item : nb::tuple{object}) {
            std::optional<NDArray> x = operandFrom(item);
            if (!x) {
                return std::nullopt;
            }
            list.push_back(*std::move(x));
        }
        return ArrayList{list};
    }

    std::optional<Value> integersIn(nb::handle object) {
        if (!isListOrTuple(object)) {
            const std::optional<std::int64_t> integer = integerIn(object);
            return integer ? std::optional<Value>{Scalar{*integer}} : std::nullopt;
        }
        std::vector<std::int64_t>& list = integers_.emplace_front();
        for (const nb::handle item : nb::tuple{object}) {
            const std::optional<std::int64_t> integer = integerIn(item);
            if (!integer) {
                return std::nullopt;
            }
            list.push_back(*integer);
        }
        return bindings::Integers{list};
    }

    /// A guess at the elements that the op reads or makes. Whole numbers may be lengths.
    std::int64_t work() const {
        const NDArray* first = nullptr;
        double elements = 0;
        double lengths = 1;
        const auto count = [&](const NDArray& x) {
            first = first != nullptr ? first : &x;
            elements += static_cast<double>(workOn(*first, x));
        };
        for (const Value& value : call_.arguments()) {
            if (const auto* const x = std::get_if<const NDArray*>(&value)) {
                count(**x);
            } else if (const auto* const list = std::get_if<ArrayList>(&value)) {
                std::ranges::for_each(*list, count);
            } else if (const auto* const shape = std::get_if<bindings::Integers>(&value)) {
                std::ranges::for_each(
                    *shape, [&](std::int64_t length) { lengths *= static_cast<double>(length); });
            } else if (const auto* const number = std::get_if<Scalar>(&value);
                       number != nullptr && isInteger(number->dtype())) {
                lengths *= std::max(number->asDouble(), 1.0);
            }
        }
        return std::max(elements, lengths) < leastLongWork ? 0 : leastLongWork;
    }

    bindings::Call call_;
    std::forward_list<std::vector<NDArray>> arrays_;
    std::forward_list<std::vector<std::int64_t>> integers_;
    LockedGenerator* generator_ = nullptr;
};

/// `container` is the type of several results, which takes them as a list.
nb::object callOp(const Op& op, nb::handle container, nb::handle self, const nb::args& args,
                  const nb::kwargs& kwargs) {
    PythonCall call{op};
    if (self.is_valid()) {
        call.giveNext(self);
    }
    call.giveAll(args, kwargs);
    bindings::Results results;
    call.run(results);
    if (op.returns() != Op::Returns::Several) {
        return op.returns() == Op::Returns::Array ? objectOf(std::move(results[0])) : nb::none();
    }
    nb::list all;
    for (std::size_t i = 0; i < results.size(); ++i) {
        all.append(objectOf(std::move(results[i])));
    }
    return container(all);
}

std::string annotationOf(const Parameter& parameter) {
    constexpr std::array names{arrayLike,
                               arrayLike,
                               "collections.abc.Sequence[nd._typing.ArrayLike]",
                               "bool",
                               "int",
                               "int | collections.abc.Sequence[int]",
                               "float",
                               "complex",
                               "str",
                               "float | str",
                               "nd._core.DType",
                               "nd._core.Device | str"};
    return parameter.passing == Passing::Remaining
               ? arrayLike
               : fmt::format("{}{}", names.at(static_cast<std::size_t>(parameter.type)),
                             parameter.takesNone ? " | None" : "");
}

std::string annotatedParameters(const Op& op) {
    std::string text;
    Passing last = Passing::Either;
    for (const Parameter& parameter : op.parameters()) {
        text += last == Passing::ByPosition && parameter.passing != last ? "/, " : "";
        text += last < Passing::ByName && parameter.passing == Passing::ByName ? "*, " : "";
        last = parameter.passing;
        text +=
            parameter.type == Type::Generator
                ? "self, "
                : fmt::format("{}{}: {}{}{}, ", last == Passing::Remaining ? "*" : "",
                              parameter.name, annotationOf(parameter),
                              parameter.defaultText.empty() ? "" : " = ", parameter.defaultText);
    }
    return last == Passing::ByPosition ? text + "/" : text.substr(0, text.size() - 2);
}

/// The type of an op's results as a stub writes it, and for several, what makes it from a list.
std::pair<std::string, nb::object> resultTypeOf(const Op& op, std::string_view name) {
    const nb::module_ builtins = nb::module_::import_("builtins");
    if (op.returns() != Op::Returns::Several) {
        return {op.returns() == Op::Returns::Array ? "nd._core.Array" : "None", nb::none()};
    }
    if (op.resultNames() == "list") {
        return {"list[nd._core.Array]", builtins.attr("list")};
    }
    if (op.resultNames().empty()) {
        return {"tuple[nd._core.Array, ...]", builtins.attr("tuple")};
    }
    const std::string type =
        nb::cast<std::string>(nb::cast(name).attr("title")().attr("replace")("_", "")) + "Result";
    return {"nd._results." + type,
            nb::module_::import_("nd._results").attr(type.c_str()).attr("_make")};
}

}  // namespace

void bindOps(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<LockedGenerator> generator{module, "Generator",
                                          "A stream of random numbers. They depend on the seed and "
                                          "on the calls so far, and not on threads or devices."};
    generator
        .def(
            "__init__",
            [](LockedGenerator* self, std::uint64_t seed, std::uint64_t position) {
                new (self) LockedGenerator{Generator{seed, position}};
            },
            "seed"_a, "position"_a = 0)
        .def_prop_ro("seed", [](const LockedGenerator& self) { return self.generator.seed(); })
        .def_prop_ro(
            "position",
            [](LockedGenerator& self) {
                const std::scoped_lock lock{self.mutex};
                return self.generator.position();
            },
            "Generator(g.seed, g.position) goes on as g would.")
        .def(
            "split", [](LockedGenerator& self) { return new LockedGenerator{self.split()}; },
            "A new, independent stream.");
    std::map<std::string_view, nb::module_> modules{{"", module},
                                                    {"linalg", module.def_submodule("_linalg")},
                                                    {"fft", module.def_submodule("_fft")}};

    for (const Op& op : bindings::allOps()) {
        const std::size_t dot = op.name().find('.');
        const std::string_view owner = op.name().substr(0, dot == std::string_view::npos ? 0 : dot);
        const std::string name{op.name().substr(dot + 1)};
        auto [resultType, maker] = resultTypeOf(op, name);
        const nb::handle container = maker.release();
        const std::string signature =
            fmt::format("def {}({}) -> {}", name, annotatedParameters(op), resultType);
        if (owner == "Generator") {
            generator.def(
                name.c_str(),
                [&op, container](nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
                    return callOp(op, container, self, args, kwargs);
                },
                nb::sig(signature.c_str()), op.summary());
        } else {
            modules.at(owner).def(
                name.c_str(),
                [&op, container](const nb::args& args, const nb::kwargs& kwargs) {
                    return callOp(op, container, {}, args, kwargs);
                },
                nb::sig(signature.c_str()), op.summary());
        }
    }
}

}  // namespace nd::python
