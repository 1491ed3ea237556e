#pragma once

// Between Python's objects and nd's values.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bindings/value.hpp"
#include "module.hpp"

namespace nd::python {

/// Null unless the object is an `Array`.
const NDArray* arrayIn(nb::handle object) noexcept;

/// For Python's bool, int, float and complex. An int that 64 bits cannot hold counts as a float.
std::optional<Scalar> numberIn(nb::handle object);

/// For all that has `__index__`, but bool. It saturates.
std::optional<std::int64_t> integerIn(nb::handle object);

/// For a `Device`, or its name.
std::optional<Device> deviceIn(nb::handle object);

/// The same, but `None` is the host, and any other object an `ArgumentError`.
Device requireDevice(nb::handle object);

inline bool isListOrTuple(nb::handle object) noexcept {
    return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

/// An array on the memory of an object that speaks DLPack or the buffer protocol, if it does.
std::optional<NDArray> sharedWith(nb::handle object);

/// A new array from a number or from nested lists, whose items may be arrays too.
NDArray arrayFromItems(nb::handle object, std::optional<DType> dtype);

/// What `asarray` gives by default, or nothing for an object of another kind.
std::optional<NDArray> arrayFrom(nb::handle object);

/// The same for an op, which refuses Python's floats where they would be rounded to float32 unseen.
std::optional<NDArray> operandFrom(nb::handle object);

/// As `arrayFrom`, but throws `ArgumentError`, which names `what`, for an object of another kind.
NDArray requireArray(const char* what, nb::handle object);

std::vector<NDArray> requireEach(const char* what, nb::handle objects);
std::map<std::string, NDArray> requireArrays(const char* what, const nb::mapping& objects);

/// Nested lists of Python's numbers, or for no dimensions, one number.
nb::object itemsOf(const NDArray& x);

nb::object objectOf(NDArray&& x);
nb::tuple objectsOf(ArrayList arrays);

inline std::string typeNameOf(nb::handle object) {
    return nb::inst_name(object).c_str();
}

/// The types that a parameter takes, as a stub writes them.
inline constexpr const char* arrayLike = "nd._typing.ArrayLike";

}  // namespace nd::python
