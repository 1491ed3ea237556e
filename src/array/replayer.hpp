#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include <nd/ndarray.hpp>
#include <nd/replay_stats.hpp>

namespace nd::detail {

class Capture;
class WorkspaceCore;

/// Runs a body in one cycle of a workspace. On a GPU it captures the second call with each set of
/// shapes, and replays the later ones for as long as that is right. It is for one thread at a time.
class Replayer {
public:
    struct Job {
        Device device;
        WorkspaceCore& workspace;
        std::uint64_t revision = 0;  ///< tells bodies apart that are not the same

        /// Gets copies of the arguments on the device, and appends its results.
        std::function<void(ArrayList arguments, std::vector<NDArray>& results)> body;

        /// Gets the results, with the caller's workspace current. They last only for that call.
        std::function<void(std::span<NDArray> results)> deliver;
    };

    /// The one that goes with a workspace of this thread, until that is trimmed.
    static std::shared_ptr<Replayer> of(WorkspaceCore& workspace);

    Replayer();
    ~Replayer();
    Replayer(const Replayer&) = delete;
    Replayer& operator=(const Replayer&) = delete;

    void run(const Job& job, ArrayList arguments);

    const ReplayStats& stats() const noexcept { return stats_; }

private:
    struct Entry;

    Entry& entryFor(const Job& job, ArrayList arguments);
    void capture(const Job& job, Entry& entry);

    std::list<Entry> entries_;      // the latest first
    std::vector<NDArray> handles_;  // for `deliver`, which may rebind them
    ReplayStats stats_;
};

}  // namespace nd::detail
