#include "compile/compiler.hpp"

#include <algorithm>

#include "array/deferral.hpp"
#include "array/tracer.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {
namespace {

/// Making a program takes, for each command, about a tenth of the time of this much work.
constexpr double workThatRepaysCompiling = 1 << 19;

/// After so many calls in vain, each further one is followed by twice as many eager calls, up to 2
/// to the second power.
constexpr int callsInVainAllowed = 8;
constexpr int mostDoublings = 9;

/// Of arrays that have their bytes already, and that only waiting kernels still need.
constexpr std::size_t mostBytesKeptAlive = 4 << 20;

}  // namespace

Compiler::Compiler() {
    enlist();
}

Compiler::~Compiler() {
    delist();
}

std::shared_ptr<Compiler> Compiler::of(WorkspaceCore& workspace) {
    if (workspace.companion() == nullptr) {
        workspace.companion() = std::make_shared<Compiler>();
    }
    return std::static_pointer_cast<Compiler>(workspace.companion());
}

void Compiler::run(const Job& job, const std::function<void()>& body) {
    if (ofThisThread() != nullptr || activeTracer != nullptr || activeDeferral != nullptr) {
        body();
        return;
    }
    if (callsToSkip_ > 0) {
        --callsToSkip_;
        ++counts_.eagerCalls;
        body();
        return;
    }
    const Assigned running{job_, &job};
    const Scope scope{*this, job.device.value_or(likelyDevice_)};
    // Only a plan uses the bytes of a temporary again, as an inner scope would have.
    const bool isPlanned = job.workspace.configuration().policyLearning == LearningPolicy::Planned;
    setLimits({isPlanned ? nullptr : &job.workspace, std::min(mostBytesKeptAlive, room() / 16)});
    tally_ = {};
    obstacle_ = nullptr;
    try {
        body();
    } catch (...) {
        flush(nullptr);  // if that fails, its error is the earlier one
        throw;
    }
    flush(nullptr);
    learnFromCall();
}

void Compiler::learnFromCall() noexcept {
    // Work on a GPU matters more than any on the host beside it.
    if (device == Device::cpu() || tally_.commands == 0) {
        likelyDevice_ = otherDevice;
    }
    const bool isInVain =
        2 * tally_.commandsOfNewPrograms > tally_.commands && room() == SIZE_MAX &&
        tally_.work < workThatRepaysCompiling * static_cast<double>(tally_.commandsOfNewPrograms);
    callsInVain_ = isInVain ? std::min(callsInVain_ + 1, callsInVainAllowed + mostDoublings) : 0;
    if (callsInVain_ > callsInVainAllowed) {
        callsToSkip_ = std::uint64_t{1} << (callsInVain_ - callsInVainAllowed);
    }
}

std::size_t Compiler::room() const {
    return std::min(job_->workspace.roomOn(device),
                    job_->callers != nullptr ? job_->callers->roomOn(device) : SIZE_MAX);
}

KernelProgram& Compiler::programFor(const Recorded& recorded, std::span<const Word> key,
                                    bool isOwnThread) {
    std::size_t bytes = isOwnThread ? room() : SIZE_MAX;
    if (bytes != SIZE_MAX) {
        bytes -= std::min(runner_.mostScratch(), bytes / 2);
    }
    KernelProgram* program = cache_.find(key, recorded.numbers, bytes);
    const bool isNew = program == nullptr;
    if (isNew) {
        program = &cache_.add(key, recorded, bytes);
    }
    if (const std::size_t commands = recorded.ops.size(); commands > 0) {
        ++(isNew ? counts_.programs : counts_.hits);
        counts_.kernelsRecorded += commands;
        counts_.kernelsRun += program->steps.size() + program->timetable.repeats;
        counts_.kernelsRepeated += program->timetable.repeats;
        tally_.commands += commands;
        tally_.commandsOfNewPrograms += isNew ? commands : 0;
        tally_.work += program->work;
    }
    return *program;
}

void Compiler::runRecorded(const Recorded& recorded, std::span<const Word> key,
                           std::span<Slot> slots, Flush& flush) {
    if (flush.cause != nullptr && !recorded.ops.empty()) {
        noteFlush(flush.cause);
    }
    KernelProgram& program = programFor(recorded, key, flush.isOwnThread);
    const bool usesWorkspace = flush.isOwnThread && !job_->workspace.isBypassed();
    try {
        noteOutcome(runner_.run({program, slots, recorded.numbers, device,
                                 usesWorkspace ? &job_->workspace : nullptr, flush.isOwnThread}));
    } catch (...) {
        flush.firstUndone = recorded.ops.size();
        for (Slot& slot : slots) {
            slot.isWritten = false;
        }
        for (const Timetable::Action& action : runner_.undone()) {
            if (action.kind == Timetable::Action::Kind::Run) {
                const KernelProgram::Step& step = program.steps[action.number];
                flush.firstUndone = std::min(flush.firstUndone, step.origin);
                std::ranges::for_each(step.written, [&](SlotId i) { slots[i].isWritten = true; });
            }
        }
        throw;
    }
}

void Compiler::noteFlush(const char* cause) {
    auto found = std::ranges::find(flushCauses_, cause, &decltype(flushCauses_)::value_type::first);
    if (found == flushCauses_.end()) {
        found = flushCauses_.emplace(found, cause, 0);
    }
    ++found->second;
    ++counts_.flushes;
    obstacle_ = cause;
}

void Compiler::noteOutcome(KernelRunner::Outcome outcome) noexcept {
    counts_.captures += outcome == KernelRunner::Outcome::Captured ? 1 : 0;
    counts_.replays += outcome == KernelRunner::Outcome::Replayed ? 1 : 0;
    if (outcome == KernelRunner::Outcome::Refused) {
        obstacle_ = runner_.refusal();
    }
}

ReplayStats Compiler::stats() const {
    const auto lock = locked();
    ReplayStats stats = counts_;
    stats.obstacle = obstacle_ != nullptr ? obstacle_ : "";
    for (const auto& [cause, count] : flushCauses_) {
        stats.flushCauses[cause] += count;
    }
    return stats;
}

}  // namespace nd::detail
