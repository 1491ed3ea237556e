#pragma once

#include <cstddef>
#include <cstdint>

namespace nd::test::simulator {

/// What all simulated GPUs have been asked so far, and what they hold.
struct Counts {
    std::uint64_t allocations = 0;  ///< as by cudaMalloc or cudaHostAlloc
    std::uint64_t uploads = 0;      ///< by a copy engine, which takes the large copies
    std::uint64_t downloads = 0;
    std::uint64_t launches = 0;  ///< of kernels, copies and libraries' calls, one by one
    std::uint64_t launchesInGraphs = 0;
    std::uint64_t graphs = 0;    ///< launched
    std::uint64_t waits = 0;     ///< by the host, for work that was not done
    std::uint64_t accesses = 0;  ///< loads and stores by nd's own kernels, once they have run
    std::uint64_t accessedBytes = 0;
    std::uint64_t collectives = 0;
    std::uint64_t streams = 0;
    std::size_t deviceBytes = 0;
    std::size_t pinnedBytes = 0;
};

/// The plug-in's side door for tests.
struct Control {
    Counts (*counts)();

    /// Past this many bytes, device memory is refused.
    void (*setCapacity)(std::size_t bytes);

    /// While this is set, each capture is invalidated, as by another thread's wait for the device.
    void (*setSpoilsCaptures)(bool spoils);

    /// For the calling thread.
    bool (*hasCurrentContext)();
};

inline constexpr const char* controlSymbol = "ndSimulatorControl";
inline constexpr std::size_t usualCapacity = std::size_t{4} << 30;

}  // namespace nd::test::simulator
