#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace nd {

/// How the calls of a compiled function have run on the calling thread, since its workspace was
/// made or trimmed. A call runs one program, and one more for each flush.
struct ReplayStats {
    std::uint64_t captures = 0;  ///< runs of a program that were recorded as a CUDA graph
    std::uint64_t replays = 0;   ///< runs that only launched one
    std::string obstacle{};      ///< what kept the last call from being one program or one graph

    std::uint64_t programs = 0;  ///< that were made
    std::uint64_t hits = 0;      ///< runs of a program that was there already
    std::uint64_t flushes = 0;   ///< programs that had to run before the function's end
    std::map<std::string, std::uint64_t> flushCauses{};  ///< those, counted by their cause
    std::uint64_t eagerCalls = 0;  ///< calls with no program, since recent ones never repeated

    std::uint64_t kernelsRecorded = 0;
    std::uint64_t kernelsRun = 0;       ///< fewer, as far as they were fused or needless
    std::uint64_t kernelsRepeated = 0;  ///< those of them that ran again, to fit a `memoryLimit`
};

}  // namespace nd
