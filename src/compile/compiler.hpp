#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <nd/replay_stats.hpp>

#include "compile/command_backlog.hpp"
#include "compile/kernel_program_cache.hpp"
#include "compile/kernel_runner.hpp"

namespace nd::detail {

/// Runs C++ code with its kernels put off, and those as cached programs. It is for one thread.
class Compiler final : CommandBacklog {
public:
    struct Job {
        WorkspaceCore& workspace;  ///< for the temporaries; it is open

        /// Where the kernels are put off. With none, it is where the last call had them.
        std::optional<Device> device;

        /// Null, or another open workspace whose `memoryLimit` the temporaries should fit too.
        WorkspaceCore* callers = nullptr;
    };

    /// The one that goes with a workspace of this thread, until that is trimmed.
    static std::shared_ptr<Compiler> of(WorkspaceCore& workspace);

    Compiler();
    ~Compiler();
    Compiler(const Compiler&) = delete;
    Compiler& operator=(const Compiler&) = delete;

    /// All that the body has asked for is done or under way when this ends, however it does. Within
    /// another call, the body becomes part of that.
    void run(const Job& job, const std::function<void()>& body);

    ReplayStats stats() const;

private:
    /// What the programs of one call had to do.
    struct Tally {
        std::size_t commands = 0;
        std::size_t commandsOfNewPrograms = 0;
        double work = 0;
    };

    void runRecorded(const Recorded& recorded, std::span<const Word> key, std::span<Slot> slots,
                     Flush& flush) override;
    KernelProgram& programFor(const Recorded& recorded, std::span<const Word> key,
                              bool isOwnThread);
    std::size_t room() const;
    void noteFlush(const char* cause);
    void noteOutcome(KernelRunner::Outcome outcome) noexcept;
    void learnFromCall() noexcept;

    const Job* job_ = nullptr;
    KernelProgramCache cache_;
    KernelRunner runner_;
    Device likelyDevice_;
    Tally tally_;
    int callsInVain_ = 0;  // in a row, whose programs were new and too small to repay that
    std::uint64_t callsToSkip_ = 0;

    ReplayStats counts_;
    const char* obstacle_ = nullptr;
    std::vector<std::pair<const char*, std::uint64_t>> flushCauses_;
};

}  // namespace nd::detail
