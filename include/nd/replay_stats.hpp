#pragma once

#include <cstdint>
#include <string>

namespace nd {

/// How the calls of a loop's body have run on the calling thread, since its workspace was made or
/// trimmed.
struct ReplayStats {
    std::uint64_t captures = 0;  ///< calls that were recorded as a CUDA graph
    std::uint64_t replays = 0;   ///< calls that only launched one
    std::string obstacle{};      ///< why the last attempt to record failed, if it did
};

}  // namespace nd
