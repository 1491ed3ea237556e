#pragma once

// What all calls of the C interface share: statuses, and the checks of what C hands over.

#include <nd/nd.h>

#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <span>
#include <utility>
#include <vector>

#include <nd/error.hpp>
#include <nd/ndarray.hpp>
#include <nd/workspace_configuration.hpp>

namespace nd::c {

/// Keeps the message of the exception that is being handled, and returns its status.
nd_status statusOfException() noexcept;

/// Keeps the start of a message, with no heap call.
nd_status failBriefly(const char* call, const char* message) noexcept;

/// The name of the call that is running, for the errors below.
inline constinit thread_local const char* runningCall = "";

/// Runs the body of a call. `call` is its `__func__`.
template <class Body>
nd_status guarded(const char* call, const Body& body) noexcept {
    try {
        runningCall = call;
        body();
        return ND_OK;
    } catch (...) {
        return statusOfException();
    }
}

[[noreturn]] void throwBadArgument(const char* name, const char* problem);

template <class T>
T* notNull(const char* name, T* pointer) {
    if (pointer == nullptr) {
        throwBadArgument(name, "is null");
    }
    return pointer;
}

template <class T>
std::span<T> listOf(const char* name, T* first, std::size_t count) {
    return {count == 0 ? first : notNull(name, first), count};
}

/// Where a call puts a handle that it makes. It is null until then.
template <class T>
T& cleared(T* result) {
    return *notNull("the pointer for the result", result) = T{};
}

/// Throws unless the size is that of a struct, and all that this release lacks of it is zero.
void checkStructSize(const void* given, std::size_t size, std::size_t known);

/// Fields that the caller's version of the struct lacks are zero.
template <class Options>
Options optionsFrom(const Options* given) {
    Options options{};
    if (given != nullptr) {
        checkStructSize(given, given->struct_size, sizeof options);
        std::memcpy(&options, given, std::min(given->struct_size, sizeof options));
    }
    return options;
}

/// Writes the fields that the caller's version of the struct has. It makes no heap call.
template <class Report>
nd_status deliver(const char* call, Report report, Report* given) noexcept {
    if (given == nullptr || given->struct_size < sizeof(std::size_t)) {
        return failBriefly(call,
                           "the struct for the result is null, or its struct_size is not set");
    }
    report.struct_size = std::min(given->struct_size, sizeof report);
    std::memcpy(given, &report, report.struct_size);
    return ND_OK;
}

/// Throws unless the number is one of the enum's, whose last value is given.
template <class Enum>
Enum enumFrom(const char* name, std::int64_t number, Enum last) {
    if (number < 0 || number > static_cast<std::int64_t>(last)) {
        throwBadArgument(name, "is none of the values that <nd/nd.h> lists");
    }
    return static_cast<Enum>(number);
}

DType dtypeFrom(std::int64_t dtype);
Device deviceFrom(std::int64_t device);
WorkspaceConfiguration configurationFrom(const nd_workspace_options& options);

/// The dtype, shape and size, as if it were a compact array of the host.
nd_array_info infoOf(DType dtype, const Shape& shape) noexcept;

const NDArray& arrayOf(const char* name, const nd_array* handle);
nd_array* handleFor(NDArray&& array);

/// The memory of handles and of lists of arrays. It keeps what is given back, so that a steady loop
/// makes no heap call.
std::pmr::memory_resource* pool();

std::pmr::vector<NDArray> arraysOf(const char* name, nd_array* const* handles, std::size_t count);

/// Runs a call whose `make()` gives `count` arrays, and makes a handle for each, or none. The room
/// for them may be that of the call's inputs, so it is written last.
template <class Make>
nd_status giveArrays(const char* call, nd_array** handles, std::size_t count,
                     const Make& make) noexcept {
    std::size_t made = 0;
    const nd_status status = guarded(call, [&] {
        listOf("the pointer for the results", handles, count);
        for (auto arrays = make(); made < count; ++made) {
            handles[made] = handleFor(std::move(arrays[made]));
        }
    });
    if (status != ND_OK && handles != nullptr) {
        std::for_each_n(handles, made, nd_array_release);
        std::fill_n(handles, count, nullptr);
    }
    return status;
}

}  // namespace nd::c
