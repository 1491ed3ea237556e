// The class `Array`.

#include <array>

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <nd/autograd.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "conversion.hpp"
#include "interpreter_lock.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;
using Class = nb::class_<NDArray>;
using BinaryOp = NDArray (*)(const Operand&, const Operand&, Out);

enum class Place : std::uint8_t { Left, Right, InPlace };

/// `apply(other)` gets the other operand as an array or a number.
template <class Apply>
nb::object withOperand(const NDArray& self, nb::handle other, const Apply& apply) {
    const auto run = [&](const auto& operand, std::int64_t work) {
        const Unlocked unlocked{work};
        return apply(operand);
    };
    if (const NDArray* const x = arrayIn(other)) {
        return objectOf(run(*x, workOn(self, *x)));
    }
    if (const std::optional<Scalar> number = numberIn(other)) {
        return objectOf(run(*number, self.size()));
    }
    const std::optional<NDArray> x = operandFrom(other);
    return x ? objectOf(run(*x, workOn(self, *x))) : nb::borrow(Py_NotImplemented);
}

void bindOperator(Class& array, const std::string& name, BinaryOp op, Place place) {
    const bool isEquality = name == "eq" || name == "ne";
    const std::string method =
        fmt::format("__{}{}__", std::array{"", "r", "i"}[static_cast<std::size_t>(place)], name);
    const std::string signature = fmt::format("def {}(self, other: {}, /) -> Array", method,
                                              isEquality ? "object" : arrayLike);
    array.def(
        method.c_str(),
        [op, place](nb::handle self, nb::handle other) {
            const NDArray* const x = arrayIn(self);
            if (x == nullptr) {
                return nb::borrow(Py_NotImplemented);
            }
            const nb::object result = withOperand(*x, other, [&](const Operand& operand) {
                return place == Place::Right
                           ? op(operand, *x, {})
                           : op(*x, operand, place == Place::Left ? Out{} : Out{*x});
            });
            return place == Place::InPlace && arrayIn(result) != nullptr ? nb::borrow(self)
                                                                         : result;
        },
        nb::is_operator(), nb::sig(signature.c_str()));
}

template <Place place>
nb::object matrixProduct(nb::handle self, nb::handle other) {
    const std::optional<NDArray> given = operandFrom(other);
    if (!given) {
        return nb::borrow(Py_NotImplemented);
    }
    const NDArray x = requireArray("self", self);
    NDArray product;
    {
        const Unlocked unlocked{workOn(x, *given)};
        product = place == Place::Right ? matmul(*given, x)
                                        : matmul(x, *given, place == Place::Left ? Out{} : Out{x});
    }
    return place == Place::InPlace ? nb::borrow(self) : objectOf(std::move(product));
}

template <auto op>
NDArray unary(const NDArray& x) {
    const Unlocked unlocked{x.size()};
    return op(x, {});
}

void bindOperators(Class& array) {
    using Row = std::pair<const char*, BinaryOp>;
    for (const auto& [name, op] : std::initializer_list<Row>{{"add", add},
                                                             {"sub", subtract},
                                                             {"mul", multiply},
                                                             {"truediv", divide},
                                                             {"floordiv", floorDivide},
                                                             {"mod", remainder},
                                                             {"pow", power},
                                                             {"and", bitwiseAnd},
                                                             {"or", bitwiseOr},
                                                             {"xor", bitwiseXor},
                                                             {"lshift", leftShift},
                                                             {"rshift", rightShift}}) {
        for (const Place place : {Place::Left, Place::Right, Place::InPlace}) {
            bindOperator(array, name, op, place);
        }
    }
    for (const auto& [name, op] : std::initializer_list<Row>{{"eq", equal},
                                                             {"ne", notEqual},
                                                             {"lt", less},
                                                             {"le", lessEqual},
                                                             {"gt", greater},
                                                             {"ge", greaterEqual}}) {
        bindOperator(array, name, op, Place::Left);
    }
    array.attr("__hash__") = nb::none();
    array
        .def("__matmul__", matrixProduct<Place::Left>, nb::is_operator(),
             nb::sig("def __matmul__(self, other: nd._typing.ArrayLike, /) -> Array"))
        .def("__rmatmul__", matrixProduct<Place::Right>, nb::is_operator(),
             nb::sig("def __rmatmul__(self, other: nd._typing.ArrayLike, /) -> Array"))
        .def("__imatmul__", matrixProduct<Place::InPlace>, nb::is_operator(),
             nb::sig("def __imatmul__(self, other: nd._typing.ArrayLike, /) -> Array"))
        .def("__neg__", unary<negative>)
        .def("__pos__", unary<positive>)
        .def("__abs__", unary<static_cast<NDArray (*)(const ArrayOperand&, Out)>(abs)>)
        .def("__invert__", unary<bitwiseNot>);
}

nb::object onlyItem(const NDArray& x) {
    if (x.size() != 1) {
        throw Error{fmt::format("only an array of one element is a number, but the shape is {}",
                                toString(x.shape()))};
    }
    return itemsOf(x.ndim() == 0 ? x : reshape(x, {}));
}

nb::object indexIn(const NDArray& x) {
    if (x.ndim() > 0 || !isInteger(x.dtype())) {
        throw bindings::ArgumentError{"only an array of integers with no dimensions is an index"};
    }
    return itemsOf(x);
}

std::string describeArray(const NDArray& x) {
    if (!x.isInScope()) {
        return fmt::format("Array(<stale>, shape={}, dtype={})", toString(x.shape()),
                           toString(x.dtype()));
    }
    std::string text = "Array(";
    for (const char letter : toString(x)) {
        text += letter == '\n' ? std::string{"\n      "} : std::string{letter};
    }
    return fmt::format("{}{}, dtype={}{}{})", text,
                       x.size() == 0 ? ", shape=" + toString(x.shape()) : "", toString(x.dtype()),
                       x.device() == Device::cpu() ? "" : ", device=" + toString(x.device()),
                       x.requiresGrad() ? ", requires_grad=True" : "");
}

template <class List>
nb::typed<nb::tuple, int, nb::ellipsis> tupleOf(const List& numbers) {
    nb::list items;
    for (const std::int64_t number : numbers) {
        items.append(number);
    }
    return nb::tuple{items};
}

void bindElements(Class& array) {
    array
        .def("item", onlyItem, nb::sig("def item(self) -> typing.Any"),
             "The only element, as a number of Python's.")
        .def("tolist", itemsOf, nb::sig("def tolist(self) -> typing.Any"),
             "The elements as nested lists.")
        .def("__bool__", [](const NDArray& x) { return nb::bool_{onlyItem(x)}; })
        .def("__int__", [](const NDArray& x) { return nb::int_{onlyItem(x)}; })
        .def("__float__", [](const NDArray& x) { return nb::float_{onlyItem(x)}; })
        .def(
            "__complex__",
            [](const NDArray& x) {
                return nb::handle{reinterpret_cast<PyObject*>(&PyComplex_Type)}(onlyItem(x));
            },
            nb::sig("def __complex__(self) -> complex"))
        .def("__index__", indexIn, nb::sig("def __index__(self) -> int"))
        .def(
            "__format__",
            [](nb::handle self, const nb::str& spec) {
                return nb::len(spec) == 0
                           ? nb::str{self}
                           : nb::str{onlyItem(requireArray("self", self)).attr("__format__")(spec)};
            })
        .def("__str__", [](const NDArray& x) { return toString(x); })
        .def("__repr__", describeArray);
}

/// A method that copies the elements.
template <auto method, class... Arguments>
NDArray copying(const NDArray& x, Arguments... arguments) {
    const Unlocked unlocked{x.size()};
    return (x.*method)(arguments...);
}

void bindCopies(Class& array) {
    array.def("dup", copying<&NDArray::dup>, "A copy in the current workspace.")
        .def("__copy__", copying<&NDArray::dup>)
        .def("__deepcopy__",
             [](const NDArray& x, nb::handle /*memo*/) {
                 return stopGradient(x).dup().setRequiresGrad(x.requiresGrad());
             })
        .def("detach", copying<&NDArray::detach>,
             "A copy on the heap, which outlives the scope. An array that is in no workspace is "
             "not copied. To cut a gradient, call stop_gradient.")
        .def("leverage", copying<&NDArray::leverage>,
             "A copy in the workspace around the current one, or on the heap.")
        .def("leverage_to", copying<&NDArray::leverageTo, std::string_view, bool>, "id"_a,
             "enforce_existence"_a = false, "A copy in that open workspace.")
        .def("leverage_or_detach", copying<&NDArray::leverageOrDetach, std::string_view>, "id"_a,
             "As leverage_to if that workspace is open, else as detach.")
        .def("migrate", copying<&NDArray::migrate, bool>, "detach_if_no_workspace"_a = false,
             "A copy in the current workspace.")
        .def(
            "to_device",
            [](const NDArray& x, nb::handle device, nb::handle stream) {
                if (!stream.is_none()) {
                    throw bindings::ArgumentError{"to_device: it takes no stream"};
                }
                return copying<&NDArray::to>(x, requireDevice(device));
            },
            "device"_a, nb::kw_only(), "stream"_a = nb::none(),
            nb::sig(
                "def to_device(self, device: Device | str, /, *, stream: None = None) -> Array"),
            "The array itself if it is on that device, else a copy there.")
        .def_prop_ro("is_attached", &NDArray::isAttached, "Whether it was made in a workspace.")
        .def_prop_ro("is_in_scope", &NDArray::isInScope,
                     "Whether it may be used: false once it is stale.");
}

void bindGradients(Class& array) {
    array
        .def_prop_rw(
            "requires_grad", &NDArray::requiresGrad,
            [](const NDArray& x, bool is) { x.setRequiresGrad(is); },
            "Whether backward would reach it, or what it was computed from.")
        .def(
            "set_requires_grad",
            [](nb::pointer_and_handle<NDArray> self, bool is) {
                self.p->setRequiresGrad(is);
                return nb::borrow(self.h);
            },
            "required"_a = true,
            nb::sig("def set_requires_grad(self, required: bool = True) -> Array"),
            "Makes the array collect a gradient, or freezes it. Returns the array.")
        .def(
            "backward",
            [](const NDArray& y, nb::handle given) {
                const NDArray gradient =
                    given.is_none() ? NDArray{} : requireArray("backward: gradient", given);
                const Unlocked unlocked;
                gradient.defined() ? y.backward(gradient) : y.backward();
            },
            "gradient"_a = nb::none(),
            nb::sig("def backward(self, gradient: nd._typing.ArrayLike | None = None) -> None"),
            "Adds the gradient of this number to grad of each array that collects one. For another "
            "shape, give the gradient with respect to it.")
        .def_prop_ro("grad", &NDArray::grad,
                     "The gradient collected so far. Later passes update it in place.")
        .def("zero_grad", &NDArray::zeroGrad, "Starts the collected gradient again from zero.");
}

nb::object namespaceOf(const NDArray& /*x*/, std::optional<std::string_view> version) {
    if (version) {
        bindings::positionOf("api_version", *version, {"2021.12", "2022.12", "2023.12", "2024.12"});
    }
    return nb::module_::import_("nd");
}

}  // namespace

void bindArray(nb::module_& module) {
    Class array{
        module,
        "Array",
        nb::is_final(),
        nb::pooled(),
        nb::is_weak_referenceable(),

        "A view on a counted buffer. One that is made in a workspace ends with that scope."};
    array.def_prop_ro("shape", [](const NDArray& x) { return tupleOf(x.shape()); })
        .def_prop_ro(
            "strides", [](const NDArray& x) { return tupleOf(x.strides()); },
            "In elements, not bytes.")
        .def_prop_ro("dtype", &NDArray::dtype)
        .def_prop_ro("device", &NDArray::device)
        .def_prop_ro("ndim", &NDArray::ndim)
        .def_prop_ro("size", &NDArray::size, "The number of elements.")
        .def_prop_ro("is_contiguous", &NDArray::isContiguous,
                     "Whether the elements lie side by side in row-major order.")
        .def_prop_ro(
            "T", [](const NDArray& x) { return transpose(x); }, "A view with the axes reversed.")
        .def_prop_ro("mT", matrixTranspose, "A view with the last two axes swapped.")
        .def("__array_namespace__", namespaceOf, nb::kw_only(), "api_version"_a = nb::none(),
             nb::sig("def __array_namespace__(self, /, *, api_version: str | None = None) -> "
                     "types.ModuleType"));
    bindOperators(array);
    bindElements(array);
    bindCopies(array);
    bindGradients(array);
    bindSubscripts(array);
    bindExchange(module, array);
    bindPickling(array);
}

}  // namespace nd::python
