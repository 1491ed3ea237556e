#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace nd::detail {

/// One request of a traced cycle. Time advances by one at each birth and at each death.
struct TracedRequest {
    std::string op;
    std::size_t bytes = 0;
    std::optional<std::size_t> offset;  ///< none for a spill
    std::size_t birth = 0;
    std::size_t death = 0;
};

/// One step of a compiled program.
struct TracedStep {
    std::vector<std::string> ops;  ///< several if they were fused
    double seconds = 0;
    bool isRepeated = false;  ///< to compute again what was dropped for lack of room
};

struct CycleTrace {
    std::string workspace;
    std::uint64_t cycle = 0;   ///< counted from 1
    std::size_t capacity = 0;  ///< of the block, during the cycle
    std::size_t peakLiveBytes = 0;
    std::size_t duration = 0;             ///< a request that outlives the cycle dies at this time
    bool complete = true;                 ///< false if requests are missing, for lack of memory
    std::vector<TracedRequest> requests;  ///< in order of birth
    std::vector<TracedStep> steps;
};

/// Records a workspace's cycles, and keeps the latest of those with the highest peak.
class CycleTracer {
public:
    // These five are called by the thread that has the workspace open.
    void begin(std::uint64_t cycle, std::size_t capacity) noexcept;
    void noteBirth(const char* op, const std::byte* data, std::size_t bytes,
                   std::optional<std::size_t> offset) noexcept;
    void noteDeath(const std::byte* data) noexcept;
    void noteStep(std::span<const char* const> ops, double seconds, bool isRepeated) noexcept;
    void end(const std::string& workspace) noexcept;

    /// The trace that was kept, if a cycle has ended. Any thread may call this.
    std::optional<CycleTrace> kept() const;

private:
    CycleTrace current_;
    std::size_t liveBytes_ = 0;
    std::unordered_map<const std::byte*, std::size_t> liveRequests_;

    mutable std::mutex mutex_;
    std::optional<CycleTrace> kept_;
};

}  // namespace nd::detail
