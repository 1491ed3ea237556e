// Memory that is shared with other libraries.

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <nd/autograd.hpp>
#include <nd/creation.hpp>
#include <nd/loan.hpp>
#include <nd/views.hpp>

#include "conversion.hpp"
#include "interpreter_lock.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;

nb::dlpack::dtype dlpackTypeOf(DType dtype) {
    using enum nb::dlpack::dtype_code;
    const auto code = dtype == DType::Bool       ? Bool
                      : dtype == DType::BFloat16 ? Bfloat
                      : isFloating(dtype)        ? Float
                      : isComplex(dtype)         ? nb::dlpack::dtype_code::Complex
                      : isUnsigned(dtype)        ? UInt
                                                 : Int;
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * itemSize(dtype)), 1};
}

DType dtypeFor(nb::dlpack::dtype given) {
    for (int number = 0; number <= static_cast<int>(DType::Complex128); ++number) {
        if (const auto dtype = static_cast<DType>(number); dlpackTypeOf(dtype) == given) {
            return dtype;
        }
    }
    throw Error{fmt::format("asarray: nd has no dtype of {} bits with DLPack's code {}", given.bits,
                            given.code)};
}

template <class Foreign>
NDArray arrayOn(Foreign foreign) {
    if (foreign.device_type() != nb::device::cpu::value &&
        foreign.device_type() != nb::device::cuda_host::value) {
        throw nb::buffer_error("asarray: only the host's memory can be shared");
    }
    ForeignMemory memory{.data = foreign.data(),
                         .dtype = dtypeFor(foreign.dtype()),
                         .isWritable = !Foreign::ReadOnly};
    Strides strides;
    for (std::size_t axis = 0; axis < foreign.ndim(); ++axis) {
        memory.shape.append(foreign.shape(axis));
        strides.append(foreign.stride(axis));
    }
    memory.strides = strides;
    memory.owner = shareWithCpp(std::move(foreign));
    return wrap(std::move(memory));
}

/// An array of that framework, whose loan ends with it. A write to an array that has a gradient
/// would falsify that.
template <class Framework>
nb::object lent(const NDArray& x, Lending lending = Lending::Writable) {
    if (x.device() != Device::cpu()) {
        throw nb::buffer_error(R"(only an array on the host can be shared. Call to_device("cpu"))");
    }
    auto loan = std::make_unique<Loan>(lend(x, x.requiresGrad() ? Lending::ReadOnly : lending));
    const nb::capsule owner{loan.get(),
                            [](void* held) noexcept { delete static_cast<Loan*>(held); }};
    const Loan& held = *loan.release();
    std::array<std::size_t, maxRank> shape{};
    std::ranges::copy(x.shape(), shape.begin());
    const auto described = [&]<class... Flags>() {
        return nb::cast(
            nb::ndarray<Framework, Flags...>{held.data.get(), x.ndim(), shape.data(), owner,
                                             x.strides().data(), dlpackTypeOf(x.dtype()),
                                             nb::device::cpu::value},
            nb::rv_policy::reference);
    };
    return held.isReadOnly ? described.template operator()<nb::ro>()
                           : described.template operator()<>();
}

nb::object toNumPy(const NDArray& x, nb::handle dtype, std::optional<bool> copies) {
    if (x.dtype() == DType::BFloat16) {
        throw nb::buffer_error("NumPy has no bfloat16. Call astype first");
    }
    nb::object view = lent<nb::numpy>(x, copies == true ? Lending::ReadOnly : Lending::Writable);
    return dtype.is_none() && copies != true ? view
                                             : nb::module_::import_("numpy").attr("array")(
                                                   view, "dtype"_a = dtype, "copy"_a = copies);
}

/// The object's own word counts. nanobind would go on to ways that ignore a refusal, such as
/// PyTorch's of a conjugated tensor.
nb::object capsuleOf(nb::handle object) try {
    return object.attr("__dlpack__")("max_version"_a = nb::make_tuple(1, 0));
} catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) {
        throw;
    }
    return object.attr("__dlpack__")();  // from before DLPack 1.0
}

using Pair = std::pair<int, int>;

nb::object toDLPack(const NDArray& x, nb::handle stream, std::optional<Pair> version,
                    std::optional<Pair> device, std::optional<bool> copies) {
    if (!stream.is_none() || device.value_or(Pair{1, 0}) != Pair{1, 0}) {
        throw nb::buffer_error("__dlpack__: it gives only the host's memory, and takes no stream");
    }
    // PyTorch ends the process when it is given a negative stride.
    const bool needsCopy =
        std::ranges::any_of(x.strides(), [](std::int64_t step) { return step < 0; }) ||
        (device && x.device() != Device::cpu());
    if (needsCopy && copies == false) {
        throw nb::buffer_error("__dlpack__: this array needs a copy, but copy is False");
    }
    const NDArray given = needsCopy || copies == true ? stopGradient(x).to(Device::cpu()).dup() : x;
    return lent<nb::array_api>(given).attr("__dlpack__")("max_version"_a = version);
}

/// `x` shares its memory with the caller's object, unless it is new.
NDArray delivered(const char* op, const NDArray& x, bool isNew, std::optional<DType> dtype,
                  nb::handle device, std::optional<bool> copies) {
    const Device place = device.is_none() ? x.device() : requireDevice(device);
    isNew = isNew || dtype.value_or(x.dtype()) != x.dtype() || place != x.device();
    if (isNew && copies == false) {
        throw Error{fmt::format("{}: it needs a copy, but copy is False", op)};
    }
    const Unlocked unlocked{isNew || copies == true ? x.size() : 0};
    return !isNew && copies == true ? x.dup() : astype(x, dtype.value_or(x.dtype())).to(place);
}

nb::object asArray(nb::handle object, nb::handle wanted, nb::handle device,
                   std::optional<bool> copies) {
    std::optional<DType> dtype;
    if (!nb::try_cast(wanted, dtype, false)) {
        throw bindings::ArgumentError{fmt::format(
            "asarray: dtype must be one of nd's dtypes, but is {}", nb::repr(wanted).c_str())};
    }
    if (const NDArray* const x = arrayIn(object); x != nullptr &&
                                                  dtype.value_or(x->dtype()) == x->dtype() &&
                                                  device.is_none() && copies != true) {
        return nb::borrow(object);
    }
    // A float of NumPy's is one of Python's too, but has a dtype.
    const bool isItems =
        isListOrTuple(object) || (numberIn(object) && PyObject_CheckBuffer(object.ptr()) == 0);
    return objectOf(delivered(
        "asarray", isItems ? arrayFromItems(object, dtype) : requireArray("asarray: obj", object),
        isItems, dtype, device, copies));
}

NDArray fromDLPack(nb::handle object, nb::handle device, std::optional<bool> copies) {
    object.attr("__dlpack__").ptr();  // which raises the error that the standard asks for
    return delivered("from_dlpack", requireArray("from_dlpack: x", object), false, {}, device,
                     copies);
}

}  // namespace

std::optional<NDArray> sharedWith(nb::handle object) {
    const bool hasBuffer = PyObject_CheckBuffer(object.ptr()) != 0;
    if (!hasBuffer &&
        (isListOrTuple(object) || numberIn(object) || !nb::hasattr(object, "__dlpack__"))) {
        return std::nullopt;
    }
    // DLPack has no field for this sign, and PyTorch drops it without a word.
    if (!hasBuffer && nb::hasattr(object, "is_neg") && nb::cast<bool>(object.attr("is_neg")())) {
        throw nb::buffer_error("asarray: this tensor is a negated view. Call resolve_neg first");
    }
    const nb::object source = hasBuffer ? nb::borrow(object) : capsuleOf(object);
    if (nb::ndarray<> writable; nb::try_cast(source, writable, false)) {
        return arrayOn(std::move(writable));
    }
    if (nb::ndarray<nb::ro> readOnly; nb::try_cast(source, readOnly, false)) {
        const NDArray x = arrayOn(std::move(readOnly));
        return x.ndim() == 0 && !nb::hasattr(object, "__dlpack__") ? x.dup()
                                                                   : x;  // a scalar of NumPy's
    }
    throw Error{
        fmt::format("asarray: the elements of this {} are not numbers in a form that nd has",
                    typeNameOf(object))};
}

void bindExchange(nb::module_& module, nb::class_<NDArray>& array) {
    module.def("asarray", asArray, "obj"_a, nb::kw_only(), "dtype"_a = nb::none(),
               "device"_a = nb::none(), "copy"_a = nb::none(),
               nb::sig("def asarray(obj: nd._typing.ArrayLike, /, *, dtype: DType | None = None, "
                       "device: Device | str | None = None, copy: bool | None = None) -> Array"),
               "An array from a number, from nested lists, or on the memory of another library's "
               "array. Python's floats become float32.");
    module.def("from_dlpack", fromDLPack, "x"_a, nb::kw_only(), "device"_a = nb::none(),
               "copy"_a = nb::none(),
               nb::sig("def from_dlpack(x: object, /, *, device: Device | str | None = None, copy: "
                       "bool | None = None) -> Array"),
               "An array on the memory of another library's array.");
    array
        .def("__dlpack__", toDLPack, nb::kw_only(), "stream"_a = nb::none(),
             "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
             "Lends the elements. They stay valid for the receiver, even after their scope has "
             "closed.")
        .def("__dlpack_device__",
             [](const NDArray& x) {
                 return x.device() == Device::cpu() ? Pair{1, 0} : Pair{2, x.device().index};
             })
        // There is no buffer protocol, since torch.asarray would take any buffer for flat float32.
        .def("__array__", toNumPy, "dtype"_a = nb::none(), "copy"_a = nb::none(),
             nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                     "typing.Any"))
        .def(
            "__array_ufunc__",
            [](nb::handle /*self*/, const nb::args& args, const nb::kwargs& kwargs) {
                return nb::module_::import_("nd._numpy").attr("apply_ufunc")(*args, **kwargs);
            },
            nb::sig("def __array_ufunc__(self, ufunc: typing.Any, method: str, /, *inputs: "
                    "typing.Any, **kwargs: typing.Any) -> typing.Any"))
        .def("_read_by_numpy",
             [](const NDArray& x) { return lent<nb::numpy>(x, Lending::ReadOnly); });
}

}  // namespace nd::python
