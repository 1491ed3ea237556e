#pragma once

#include <iostream>
#include <stdexcept>
#include <string>

namespace nd::test::simulator {

/// A broken rule. It stops all work for good, as a fault does on a GPU, so that a caller who drops
/// the status does not get away with it.
struct Fault : std::runtime_error {
    using runtime_error::runtime_error;
};

inline void require(bool holds, const char* complaint) {
    if (!holds) {
        throw Fault{complaint};
    }
}

/// Empty until there is one.
inline std::string& firstFault = *new std::string;

inline void noteFault(const Fault& fault) {
    if (firstFault.empty()) {
        firstFault = std::string{"the simulated GPU faulted: "} + fault.what();
        std::cerr << firstFault << '\n';
    }
}

}  // namespace nd::test::simulator
