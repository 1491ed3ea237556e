// Dtypes and devices.

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/system_info.hpp>

#include "conversion.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;

/// For a dtype or an array.
DType dtypeIn(const char* op, nb::handle object) {
    if (const NDArray* const x = arrayIn(object)) {
        return x->dtype();
    }
    if (DType dtype{}; nb::try_cast(object, dtype, false)) {
        return dtype;
    }
    throw bindings::ArgumentError{
        fmt::format("{}: it takes nd's dtypes and arrays, but not {}", op, typeNameOf(object))};
}

DType resultTypeOf(const nb::args& given) {
    std::optional<DType> dtype;
    std::vector<Scalar> numbers;
    for (const nb::handle each : given) {
        if (const std::optional<Scalar> number = numberIn(each)) {
            numbers.push_back(*number);
        } else {
            dtype = promoteTypes(dtype.value_or(DType::Bool), dtypeIn("result_type", each));
        }
    }
    if (!dtype) {
        throw Error{"result_type: it needs an array or a dtype"};
    }
    for (const Scalar& number : numbers) {
        dtype = resultType(wrap({.dtype = *dtype, .shape = {0}}), number);
    }
    return *dtype;
}

template <class Info>
struct InfoOfDType {
    Info info;
    DType dtype;

    std::size_t bits() const { return 8 * itemSize(dtype); }
};

void bindLimits(nb::module_& module) {
    using Floats = InfoOfDType<FloatInfo>;
    using Integers = InfoOfDType<IntegerInfo>;
    nb::class_<Floats>(module, "FloatInfo", "The limits of a floating dtype.")
        .def_ro("dtype", &Floats::dtype)
        .def_prop_ro("bits", &Floats::bits)
        .def_prop_ro("eps", [](const Floats& of) { return of.info.eps; })
        .def_prop_ro("max", [](const Floats& of) { return of.info.max; })
        .def_prop_ro("min", [](const Floats& of) { return -of.info.max; })
        .def_prop_ro("smallest_normal", [](const Floats& of) { return of.info.smallestNormal; });
    nb::class_<Integers>(module, "IntegerInfo", "The limits of an integer dtype.")
        .def_ro("dtype", &Integers::dtype)
        .def_prop_ro("bits", &Integers::bits)
        .def_prop_ro("max", [](const Integers& of) { return of.info.max; })
        .def_prop_ro("min", [](const Integers& of) { return of.info.min; });
    module.def(
        "finfo",
        [](nb::handle of) {
            const DType dtype = realType(dtypeIn("finfo", of));
            return Floats{finfo(dtype), dtype};
        },
        nb::sig("def finfo(type: DType | Array, /) -> FloatInfo"),
        "The limits of a floating dtype, or of a complex one's parts.");
    module.def(
        "iinfo",
        [](nb::handle of) {
            const DType dtype = dtypeIn("iinfo", of);
            return Integers{iinfo(dtype), dtype};
        },
        nb::sig("def iinfo(type: DType | Array, /) -> IntegerInfo"),
        "The limits of an integer dtype.");
}

}  // namespace

void bindTypes(nb::module_& module) {
    nb::enum_<DType> dtypes{module, "DType", "The type of an array's elements."};
    for (int number = 0; number <= static_cast<int>(DType::Complex128); ++number) {
        dtypes.value(toString(static_cast<DType>(number)).c_str(), static_cast<DType>(number));
    }
    dtypes.def("__repr__", [](DType dtype) { return "nd." + toString(dtype); })
        .def("__str__", [](DType dtype) { return toString(dtype); });
    bindLimits(module);
    module.def("result_type", resultTypeOf,
               nb::sig("def result_type(*arrays_and_dtypes: Array | DType | complex) -> DType"),
               "The dtype in which these would be combined.");
    module.def(
        "can_cast",
        [](nb::handle from, DType to) { return canCast(dtypeIn("can_cast", from), to); },
        nb::sig("def can_cast(from_: DType | Array, to: DType, /) -> bool"),
        "Whether promotion ever takes an array from the one dtype to the other.");

    nb::class_<Device>(module, "Device", "Where an array lives and its ops run.")
        .def(
            "__init__",
            [](Device* self, const nb::str& name) {
                new (self) Device{deviceIn(name).value_or(Device{})};
            },
            "name"_a = "cpu", R"(The name is "cpu", "cuda", or such as "cuda:1".)")
        .def(
            "__eq__",
            [](Device self, nb::handle other) {
                Device device;
                return nb::try_cast(other, device, false) && device == self;
            },
            "other"_a.none())
        .def("__hash__", [](Device self) { return self == Device::cpu() ? 0 : self.index + 1; })
        .def("__str__", [](Device self) { return toString(self); })
        .def("__repr__", [](Device self) { return fmt::format("nd.Device('{}')", toString(self)); })
        .def("__reduce__", [](Device self) {
            return nb::make_tuple(nb::type<Device>(), nb::make_tuple(toString(self)));
        });
    module.def(
        "devices",
        [] {
            std::vector<Device> usable;
            for (const DeviceStatus& status : systemInfo().devices) {
                if (status.available) {
                    usable.push_back(status.device);
                }
            }
            return usable;
        },
        "The devices that can be used. To list GPUs, it loads the CUDA libraries.");
    module.def("synchronize", synchronize, "device"_a, nb::call_guard<nb::gil_scoped_release>(),
               "Waits for the work that this thread has given to the device.");
}

}  // namespace nd::python
