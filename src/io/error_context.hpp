#pragma once

#include <cerrno>
#include <filesystem>
#include <new>
#include <string>
#include <string_view>

#include "core/fail.hpp"

// Readers and writers throw the cause alone. The public call puts its own name and the file's in
// front, so that no error can lack them.

namespace nd::detail {

bool isUtf8(std::string_view text) noexcept;

/// Text from a file or a user, made fit for a message: quoted, of bounded length, and with every
/// byte escaped that is not printable UTF-8.
std::string inQuotes(std::string_view text);

/// `load: "weights.npy"`
std::string fileContext(const char* op, const std::filesystem::path& path);

/// `array "bias"`
std::string arrayContext(std::string_view name);

/// Throws "cannot `action`", with the system's reason.
[[noreturn]] void failSystem(const char* action, int code = errno);

/// Calls `work`. Its errors keep their type and start with `context`, and a `std::bad_alloc`
/// becomes an `OutOfMemoryError`.
template <class Work>
auto inContext(const std::string& context, const Work& work) {
    try {
        return work();
    } catch (Error& error) {
        addContext(error, context);
        throw;
    } catch (const std::bad_alloc&) {
        fail<OutOfMemoryError>("{}: out of memory", context);
    }
}

}  // namespace nd::detail
