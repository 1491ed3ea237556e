// A pickled array is (version, dtype's name, shape, row-major bytes, whether it collects a
// gradient).

#include <tuple>

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <nd/creation.hpp>
#include <nd/loan.hpp>
#include <nd/views.hpp>

#include "conversion.hpp"

namespace nd::python {
namespace {

constexpr int pickleVersion = 1;
using PickledArray = std::tuple<int, std::string, std::vector<std::int64_t>, nb::bytes, bool>;

std::size_t bytesOf(const NDArray& x) {
    return static_cast<std::size_t>(x.size()) * itemSize(x.dtype());
}

PickledArray pickled(const NDArray& x) {
    const Loan loan = lend(asContiguous(x.to(Device::cpu())), Lending::ReadOnly);
    return {pickleVersion,
            toString(x.dtype()),
            {x.shape().begin(), x.shape().end()},
            nb::bytes{loan.data.get(), bytesOf(x)},
            x.requiresGrad() && isFloating(x.dtype())};
}

void unpickle(NDArray* self, const nb::tuple& state) {
    PickledArray fields;
    if (!nb::try_cast(state, fields) || std::get<0>(fields) != pickleVersion) {
        throw Error{"this pickled array is damaged, or from a later release of nd"};
    }
    const auto& [version, name, shape, bytes, collects] = fields;
    const NDArray given =
        wrap({bytes.data(), nb::cast<DType>(nb::module_::import_("nd").attr("DType")[name.c_str()]),
              shape});
    if (bytesOf(given) != bytes.size()) {
        throw Error{
            fmt::format("a pickled array of {} bytes has {}", bytesOf(given), bytes.size())};
    }
    new (self) NDArray{given.dup().setRequiresGrad(collects)};
}

}  // namespace

void bindPickling(nb::class_<NDArray>& array) {
    array.def("__getstate__", pickled).def("__setstate__", unpickle);
}

}  // namespace nd::python
