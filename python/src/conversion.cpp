#include "conversion.hpp"

#include <algorithm>
#include <charconv>
#include <complex>

#include <fmt/format.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/views.hpp>

namespace nd::python {
namespace {

using bindings::ArgumentError;
using Complex = std::complex<double>;

/// The numbers of nested lists, in row-major order.
class NestedNumbers {
public:
    /// False if an item is neither a number nor a list.
    bool read(nb::handle object, std::size_t axis = 0) {
        if (!isListOrTuple(object)) {
            const std::optional<Scalar> number = numberIn(object);
            if (number) {
                requireRegular(axis == shape_.size());
                numbers_.push_back(*number);
                hasWide_ = hasWide_ || PyObject_CheckBuffer(object.ptr()) != 0;
                isShapeKnown_ = true;
            }
            return number.has_value();
        }
        const std::int64_t length = PySequence_Fast_GET_SIZE(object.ptr());
        if (!isShapeKnown_) {
            shape_.append(length);
            isShapeKnown_ = length == 0;
        }
        requireRegular(axis < shape_.size() && shape_[axis] == length);
        PyObject** const items = PySequence_Fast_ITEMS(object.ptr());
        return std::all_of(items, items + length,
                           [&](PyObject* item) { return read(item, axis + 1); });
    }

    NDArray toArray(std::optional<DType> wanted) const {
        DType widest = numbers_.empty() ? DType::Float64 : DType::Bool;
        for (const Scalar& number : numbers_) {
            widest = rankOf(number.dtype()) > rankOf(widest) ? number.dtype() : widest;
        }
        const DType dtype = wanted.value_or(hasWide_ ? widest : bindings::defaultDTypeFor(widest));
        if (isComplex(widest)) {
            return staged<Complex>(dtype,
                                   [](const Scalar& x) { return Complex{x.asDouble(), x.imag()}; });
        }
        if (!isInteger(dtype)) {
            return staged<double>(dtype, [](const Scalar& x) { return x.asDouble(); });
        }
        return staged<std::int64_t>(dtype, [dtype, range = iinfo(dtype)](const Scalar& x) {
            return checkedInteger(x, dtype, range);
        });
    }

private:
    static std::ptrdiff_t rankOf(DType dtype) {
        constexpr std::array rising{DType::Bool, DType::Int64, DType::UInt64, DType::Float64};
        return std::ranges::find(rising, dtype) - rising.begin();
    }

    static void requireRegular(bool holds) {
        if (!holds) {
            throw Error{"asarray: the nested lists differ in length or in depth"};
        }
    }

    /// A uint64 wraps.
    static std::int64_t checkedInteger(const Scalar& x, DType dtype, IntegerInfo range) {
        const bool isNegative = x.asDouble() <= -1;
        const bool isWhole = !isFloating(x.dtype());
        if (isWhole || (x.asDouble() >= -0x1p63 && x.asDouble() < 0x1p64)) {
            const std::int64_t bits =
                isWhole      ? x.asInteger()
                : isNegative ? static_cast<std::int64_t>(x.asDouble())
                             : static_cast<std::int64_t>(static_cast<std::uint64_t>(x.asDouble()));
            if (isNegative ? bits >= range.min : static_cast<std::uint64_t>(bits) <= range.max) {
                return bits;
            }
        }
        throw Error{
            fmt::format("asarray: {} is outside the range of {}", x.asDouble(), toString(dtype))};
    }

    template <class T, class Convert>
    NDArray staged(DType dtype, const Convert& convert) const {
        std::vector<T> values(numbers_.size());
        std::ranges::transform(numbers_, values.begin(), convert);
        const NDArray given = wrap(values.data(), shape_);
        return dtype == given.dtype() ? given.dup() : astype(given, dtype);
    }

    Shape shape_;
    bool isShapeKnown_ = false;
    bool hasWide_ = false;  // NumPy's float64 is a float of Python's, but keeps its dtype
    std::vector<Scalar> numbers_;
};

NDArray stackedItems(nb::handle object, std::optional<DType> dtype, std::size_t depth) {
    if (depth > maxRank) {
        throw Error{fmt::format("asarray: an array has at most {} dimensions", maxRank)};
    }
    if (NestedNumbers numbers; numbers.read(object)) {
        return numbers.toArray(dtype);
    }
    if (!isListOrTuple(object)) {
        const NDArray x = requireArray("asarray: an item", object);
        return astype(x, dtype.value_or(x.dtype()));
    }
    std::vector<NDArray> items;
    for (const nb::handle item : nb::tuple{object}) {
        items.push_back(stackedItems(item, dtype, depth + 1));
    }
    return stack(items);
}

template <class T>
nb::object nestedItems(const NDArray& x) {
    const std::vector<T> values = x.toVector<T>();
    auto next = values.begin();
    const auto from = [&](const auto& self, std::size_t axis) -> nb::object {
        if (axis == x.ndim()) {
            return nb::cast(T{*next++});
        }
        nb::list items;
        for (std::int64_t i = 0; i < x.shape()[axis]; ++i) {
            items.append(self(self, axis + 1));
        }
        return items;
    };
    return from(from, 0);
}

}  // namespace

const NDArray* arrayIn(nb::handle object) noexcept {
    static const nb::handle type = nb::type<NDArray>();
    return object.type().is(type) && nb::inst_ready(object) ? nb::inst_ptr<NDArray>(object)
                                                            : nullptr;
}

nb::object objectOf(NDArray&& x) {
    static const nb::handle type = nb::type<NDArray>();
    nb::object object = nb::inst_alloc(type);
    new (nb::inst_ptr<NDArray>(object)) NDArray{std::move(x)};
    nb::inst_mark_ready(object);
    return object;
}

nb::tuple objectsOf(ArrayList arrays) {
    nb::list objects;
    for (NDArray x : arrays) {
        objects.append(objectOf(std::move(x)));
    }
    return nb::tuple{objects};
}

std::optional<Scalar> numberIn(nb::handle object) {
    PyObject* const raw = object.ptr();
    if (PyFloat_Check(raw)) {
        return Scalar{PyFloat_AS_DOUBLE(raw)};
    }
    if (PyBool_Check(raw)) {
        return Scalar{raw == Py_True};
    }
    if (PyComplex_Check(raw)) {
        return Scalar{nb::cast<Complex>(object)};
    }
    if (!PyLong_Check(raw)) {
        return std::nullopt;
    }
    if (std::int64_t value = 0; nb::try_cast(object, value)) {
        return Scalar{value};
    }
    if (std::uint64_t value = 0; nb::try_cast(object, value)) {
        return Scalar{value};
    }
    const double value = PyLong_AsDouble(raw);
    if (PyErr_Occurred() != nullptr) {
        throw nb::python_error{};
    }
    return Scalar{value};
}

std::optional<std::int64_t> integerIn(nb::handle object) {
    const NDArray* const x = arrayIn(object);
    if (PyIndex_Check(object.ptr()) == 0 || PyBool_Check(object.ptr()) ||
        (x != nullptr && (x->ndim() > 0 || !isInteger(x->dtype())))) {
        return std::nullopt;
    }
    const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
    if (PyErr_Occurred() == nullptr) {
        return value;
    }
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) {
        throw nb::python_error{};
    }
    PyErr_Clear();  // as for an array of NumPy's
    return std::nullopt;
}

std::optional<Device> deviceIn(nb::handle object) {
    if (Device device; nb::try_cast(object, device, false)) {
        return device;
    }
    std::string_view name;
    if (!nb::try_cast(object, name)) {
        return std::nullopt;
    }
    int index = 0;
    if (name.starts_with("cuda:")) {
        std::from_chars(name.data() + name.find(':') + 1, name.data() + name.size(), index);
    }
    const Device device = name == "cpu" ? Device::cpu() : Device::cuda(std::max(index, 0));
    if (name != "cuda" && name != toString(device)) {
        throw Error{
            fmt::format(R"(a device is "cpu", "cuda" or such as "cuda:1", but not "{}")", name)};
    }
    return device;
}

Device requireDevice(nb::handle object) {
    const std::optional<Device> device = object.is_none() ? Device{} : deviceIn(object);
    if (!device) {
        throw ArgumentError{"device must be a device or its name, but is " + typeNameOf(object)};
    }
    return *device;
}

NDArray arrayFromItems(nb::handle object, std::optional<DType> dtype) {
    return stackedItems(object, dtype, 0);
}

std::optional<NDArray> arrayFrom(nb::handle object) {
    if (const NDArray* const x = arrayIn(object)) {
        return *x;
    }
    if (std::optional<NDArray> shared = sharedWith(object)) {
        return shared;
    }
    if (isListOrTuple(object) || numberIn(object)) {
        return arrayFromItems(object, {});
    }
    if (PyRange_Check(object.ptr())) {
        return arrayFromItems(nb::list{object}, DType::Int64);
    }
    return std::nullopt;
}

std::optional<NDArray> operandFrom(nb::handle object) {
    std::optional<NDArray> x = arrayFrom(object);
    const bool isPythons =
        isListOrTuple(object) || (numberIn(object) && PyObject_CheckBuffer(object.ptr()) == 0);
    if (x && isPythons && x->size() > 0 && realType(x->dtype()) == DType::Float32) {
        throw ArgumentError{
            "an op takes Python's floats only as a number beside an array. Call asarray, with the "
            "dtype that you want"};
    }
    return x;
}

std::vector<NDArray> requireEach(const char* what, nb::handle objects) {
    std::vector<NDArray> arrays;
    for (const nb::handle each : objects) {
        arrays.push_back(requireArray(what, each));
    }
    return arrays;
}

NDArray requireArray(const char* what, nb::handle object) {
    std::optional<NDArray> x = arrayFrom(object);
    if (!x) {
        throw ArgumentError{fmt::format("{} must be an array, a number or a list, but is {}", what,
                                        typeNameOf(object))};
    }
    return *std::move(x);
}

std::map<std::string, NDArray> requireArrays(const char* what, const nb::mapping& objects) {
    std::map<std::string, NDArray> arrays;
    for (const nb::handle item : objects.items()) {
        std::string name;
        if (!nb::try_cast(item[0], name)) {
            throw ArgumentError{fmt::format("{} needs a string as its name", what)};
        }
        arrays.emplace(std::move(name), requireArray(what, item[1]));
    }
    return arrays;
}

nb::object itemsOf(const NDArray& x) {
    return x.dtype() == DType::Bool     ? nestedItems<bool>(x)
           : x.dtype() == DType::UInt64 ? nestedItems<std::uint64_t>(x)
           : isInteger(x.dtype())       ? nestedItems<std::int64_t>(x)
           : isFloating(x.dtype())      ? nestedItems<double>(x)
                                        : nestedItems<Complex>(x);
}

}  // namespace nd::python
