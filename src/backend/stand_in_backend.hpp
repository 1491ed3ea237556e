#pragma once

#include "backend/backend.hpp"

namespace nd::detail {

/// Takes a thread's kernels for one device, and has them run later.
class StandInBackend : public Backend {
public:
    /// Runs those that it has. The cause is a literal.
    virtual void flush(const char* cause) = 0;

    Device device;
    Device otherDevice;  ///< the last other one that was asked for, or else the same

protected:
    ~StandInBackend() = default;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local StandInBackend* activeStandIn =
    nullptr;

inline const Backend& backendFor(Device device) {
    if (StandInBackend* const standIn = activeStandIn) [[unlikely]] {
        if (standIn->device == device) {
            return *standIn;
        }
        standIn->otherDevice = device;
    }
    return directBackendFor(device);
}

}  // namespace nd::detail
