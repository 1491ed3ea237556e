#include "c/boundary.hpp"

#include <array>
#include <new>
#include <string>

#include <fmt/format.h>

#include <nd/threads.hpp>

namespace nd::c {
namespace {

// Real time must find these without the loader's help, which could call the heap.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::array<char, 256> briefMessage{};
[[gnu::tls_model("initial-exec")]] constinit thread_local const char* lastMessage = "";

nd_status failWith(nd_status status, const char* message) noexcept {
    // A call that comes after the thread's destructors gets a brief one.
    static constinit thread_local bool hasEnded = false;
    struct WholeMessage {
        std::string text;
        ~WholeMessage() {
            hasEnded = true;
            lastMessage = "";
        }
    };
    failBriefly("nd", message);
    if (!hasEnded) {
        static thread_local WholeMessage whole;
        try {
            lastMessage = whole.text.assign(message).c_str();
        } catch (const std::bad_alloc&) {
            return status;  // with the brief message
        }
    }
    return status;
}

}  // namespace

nd_status failBriefly(const char* call, const char* message) noexcept {
    std::size_t length = 0;
    for (const std::string_view part : {call, ": ", message}) {
        length += part.copy(briefMessage.data() + length, briefMessage.size() - 1 - length);
    }
    briefMessage[length] = '\0';
    lastMessage = briefMessage.data();
    return ND_ERROR;
}

nd_status statusOfException() noexcept {
    try {
        throw;
    } catch (const StaleArrayError& error) {
        return failWith(ND_ERROR_STALE_ARRAY, error.what());
    } catch (const NoSuchWorkspaceError& error) {
        return failWith(ND_ERROR_NO_SUCH_WORKSPACE, error.what());
    } catch (const WorkspaceFullError& error) {
        return failWith(ND_ERROR_WORKSPACE_FULL, error.what());
    } catch (const WorkspaceError& error) {
        return failWith(ND_ERROR_WORKSPACE, error.what());
    } catch (const OutOfMemoryError& error) {
        return failWith(ND_ERROR_OUT_OF_MEMORY, error.what());
    } catch (const std::bad_alloc&) {
        failBriefly(runningCall, "out of memory");
        return ND_ERROR_OUT_OF_MEMORY;
    } catch (const std::exception& error) {
        return failWith(ND_ERROR, error.what());
    } catch (...) {
        return failBriefly(runningCall, "a function of the caller's has thrown");
    }
}

void throwBadArgument(const char* name, const char* problem) {
    throw Error{fmt::format("{}: {} {}", runningCall, name, problem)};
}

void checkStructSize(const void* given, std::size_t size, std::size_t known) {
    constexpr std::size_t largest = 4096;
    if (size < sizeof size || size > largest || size % alignof(std::size_t) != 0) {
        throwBadArgument("struct_size", "must be the sizeof of its struct");
    }
    const auto* const bytes = static_cast<const char*>(given);
    if (size > known && std::any_of(bytes + known, bytes + size, std::identity{})) {
        throwBadArgument("an option", "is set that this release of nd does not have");
    }
}

DType dtypeFrom(std::int64_t dtype) {
    static_assert(ND_FLOAT32 == static_cast<int>(DType::Float32) &&
                  ND_COMPLEX128 == static_cast<int>(DType::Complex128) && ND_MAX_RANK == maxRank);
    return enumFrom("the dtype", dtype, DType::Complex128);
}

Device deviceFrom(std::int64_t device) {
    if (device < 0 || device > INT32_MAX) {
        throwBadArgument("the device", "must be ND_CPU or ND_CUDA(index)");
    }
    return device == ND_CPU ? Device::cpu() : Device::cuda(static_cast<int>(device - 1));
}

std::pmr::memory_resource* pool() {
    static auto* const resource = new std::pmr::synchronized_pool_resource;  // handles outlive main
    return resource;
}

}  // namespace nd::c

const char* nd_last_error(void) {
    return nd::c::lastMessage;
}

const char* nd_version(void) {
    return ND_VERSION;
}

nd_status nd_set_num_threads(int32_t count) {
    return nd::c::guarded(__func__, [&] { nd::setNumThreads(count); });
}
