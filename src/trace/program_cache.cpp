#include "trace/program_cache.hpp"

#include <algorithm>
#include <list>

#include <nd/workspace_manager.hpp>

#include "array/value_table.hpp"
#include "program/optimize.hpp"
#include "program/runners/workspace_runner.hpp"
#include "trace/deferred_call.hpp"

namespace nd::detail {
namespace {

/// Each program has packed weights of its own.
constexpr std::size_t mostPrograms = 4;

/// Code that goes on needing other programs, as a loop over a varying length does, runs op by op.
constexpr std::size_t mostEvictions = 4;

/// After so many recordings that led to no program, inputs that are no larger are not recorded.
constexpr std::size_t mostCallsInVain = 3;

/// Packing costs as much as tens of small calls, so it would slow a loop that trains and infers in
/// turn.
constexpr std::size_t callsBeforePacking = 16;

/// A graph that was packed again this often, each time within those calls, counts as being trained.
constexpr std::size_t mostEarlyRepackings = 3;

}  // namespace

struct ProgramCache::Compiled {
    using Kind = StepList::Value::Kind;

    /// What varied in an earlier program of these steps, or differs from it, varies in this one.
    Compiled(StepList given, const Compiled* earlier) : recording(std::move(given)) {
        for (std::size_t id = 0; id < recording.values.size(); ++id) {
            const StepList::Value& value = recording.values[id];
            varies.push_back(value.kind == Kind::Array ||
                             (value.kind == Kind::Numbers && earlier != nullptr &&
                              (earlier->varies[id] || !earlier->hasConstant(id, value))));
        }
        const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
        Draft draft;
        recording.write(draft, varies);
        for (StepList::Value& value : recording.values) {
            value.array = value.kind == Kind::Parameter ? value.array : NDArray{};
        }
        program = optimize(std::move(draft));
    }

    bool hasConstant(std::size_t id, const StepList::Value& value) const {
        const StepList::Value& own = recording.values[id];
        return own.kind == value.kind && own.version == value.version &&
               own.address == value.address &&
               (own.kind != Kind::Numbers ||
                (own.count == value.count && own.numbers == value.numbers));
    }

    /// For a recording of the same steps. It compares the constants of one kind.
    bool hasConstantsOf(const StepList& other, Kind kind) const {
        for (std::size_t id = 0; id < varies.size(); ++id) {
            if (!varies[id] && recording.values[id].kind == kind &&
                !hasConstant(id, other.values[id])) {
                return false;
            }
        }
        return true;
    }

    bool serves(const StepList& other) const {
        return recording.hasStepsOf(other) && hasConstantsOf(other, Kind::Parameter) &&
               hasConstantsOf(other, Kind::Numbers);
    }

    StepList recording;
    std::vector<bool> varies;
    Program program;
};

/// All that one call at a time needs.
struct ProgramCache::Session {
    struct Running {
        explicit Running(std::shared_ptr<const Compiled> given)
            : compiled(std::move(given)), runner(compiled->program) {}

        std::shared_ptr<const Compiled> compiled;
        WorkspaceRunner runner;
    };

    struct Form {
        Shape shape;
        DType dtype;
    };

    bool wouldRecordTheSame(const Job& job, ArrayList inputs) const {
        return pureStamp == job.stamp &&
               std::ranges::equal(inputs, forms, [](const NDArray& x, const Form& form) {
                   return x.shape() == form.shape && x.dtype() == form.dtype &&
                          x.device() == Device::cpu();
               });
    }

    void runProgram(ArrayList inputs, std::span<NDArray> outputs) {
        auto& [compiled, runner] = programs.front();
        ValueTable given{0};
        given.values().assign(inputs.begin(), inputs.end());
        const std::vector<StepList::Value>& values = call.recording().values;
        for (std::size_t id = inputs.size();
             given.values().size() < compiled->program.inputs.size(); ++id) {
            if (compiled->varies[id]) {
                given.values().push_back(values[id].asArray());
            }
        }
        runner.run(given.values(),
                   [&](std::size_t i, NDArray result) { outputs[i] = std::move(result); });
    }

    DeferredCall call;
    std::list<Running> programs;             ///< the last one used is first
    std::optional<std::uint64_t> pureStamp;  ///< if the last recording can stand for later ones
    std::vector<Form> forms;                 ///< of its inputs
};

ProgramCache::ProgramCache() = default;
ProgramCache::~ProgramCache() = default;

/// Null if the call is to run op by op.
std::unique_ptr<ProgramCache::Session> ProgramCache::takeSession(const Job& job,
                                                                 std::int64_t size) {
    const std::scoped_lock lock{mutex_};
    callsWithStamp_ = std::exchange(stamp_, job.stamp) == job.stamp ? callsWithStamp_ + 1 : 0;
    if (callsWithStamp_ == 0) {
        callsInVain_ = 0;
    }
    if (evictions_ > mostEvictions || (callsInVain_ >= mostCallsInVain && size <= largestInVain_) ||
        ((job.isBeingTrained || earlyRepackings_ >= mostEarlyRepackings) &&
         callsWithStamp_ < callsBeforePacking)) {
        return nullptr;
    }
    ++callsSincePacking_;
    if (idle_.empty()) {
        idle_.reserve(idle_.capacity() + 1);  // so that handing it back cannot fail
        return std::make_unique<Session>();
    }
    std::unique_ptr<Session> session = std::move(idle_.back());
    idle_.pop_back();
    return session;
}

// A change that the stamp has missed is to a parameter of no layer, for which nothing would ever
// wait.
void ProgramCache::noteRepacking() {
    const bool isEarly = std::exchange(callsSincePacking_, 0) < callsBeforePacking;
    earlyRepackings_ = isEarly ? earlyRepackings_ + 1 : 0;
    evictions_ += isEarly && packedStamp_ == stamp_ ? 1 : 0;
}

// Other threads wait meanwhile, and so do not pack the same weights again.
void ProgramCache::chooseProgram(Session& session) {
    const StepList& recording = session.call.recording();
    const std::scoped_lock lock{mutex_};
    const auto found = std::ranges::find_if(
        compiled_, [&](const auto& entry) { return entry->recording.hasStepsOf(recording); });
    if (found == compiled_.end()) {
        compiled_.push_back(std::make_shared<const Compiled>(recording, nullptr));
        if (compiled_.size() > mostPrograms) {
            compiled_.erase(compiled_.begin());
            ++evictions_;
        }
    } else {
        if (!(*found)->hasConstantsOf(recording, Compiled::Kind::Parameter)) {
            noteRepacking();
        }
        if (!(*found)->serves(recording)) {
            *found = std::make_shared<const Compiled>(recording, found->get());
        }
        std::rotate(found, found + 1, compiled_.end());
    }
    packedStamp_ = stamp_;
    session.programs.remove_if([&](const Session::Running& running) {
        return std::ranges::count(compiled_, running.compiled) == 0;
    });
    session.programs.emplace_front(compiled_.back());
}

bool ProgramCache::runIn(Session& session, const Job& job, ArrayList inputs,
                         std::span<NDArray> outputs) {
    if (session.wouldRecordTheSame(job, inputs)) {
        try {
            session.runProgram(inputs, outputs);
            return true;
        } catch (const Error&) {
            std::ranges::fill(outputs, NDArray{});  // the body says it in the words of its layer
        }
    }
    session.pureStamp.reset();
    {
        const DeferredCall::Scope deferred{session.call, job.workspace, inputs, job.isPure};
        try {
            job.body(outputs);
        } catch (...) {
            session.call.abandon();
            throw;
        }
        if (!session.call.close(outputs)) {
            return false;
        }
    }
    if (!job.isPure && !session.call.repaysRecording()) {
        session.call.runSteps(outputs);
        return false;
    }
    const auto found = std::ranges::find_if(session.programs, [&](const Session::Running& running) {
        return running.compiled->serves(session.call.recording());
    });
    if (found == session.programs.end()) {
        chooseProgram(session);
    } else {
        session.programs.splice(session.programs.begin(), session.programs, found);
    }
    session.runProgram(inputs, outputs);
    if (job.isPure && session.call.isSelfContained()) {
        session.forms.clear();
        for (const NDArray& input : inputs) {
            session.forms.push_back({input.shape(), input.dtype()});
        }
        session.pureStamp = job.stamp;
    }
    return true;
}

void ProgramCache::run(const Job& job, ArrayList inputs, std::span<NDArray> outputs) {
    std::int64_t size = 0;
    for (const NDArray& input : inputs) {
        size += std::min<std::int64_t>(input.size(), INT32_MAX);
    }
    std::unique_ptr<Session> session = takeSession(job, size);
    if (session == nullptr) {
        job.body(outputs);
        return;
    }
    // A session is never destroyed before the cache, since another thread may still tell it to
    // finish.
    const auto handBack = [&](bool wasInVain) {
        session->call.releaseArrays();
        const std::scoped_lock lock{mutex_};
        idle_.push_back(std::move(session));
        largestInVain_ = std::max(callsInVain_ > 0 ? largestInVain_ : 0, size);
        callsInVain_ = wasInVain ? callsInVain_ + 1 : 0;
    };
    bool isInVain = false;
    try {
        isInVain = !runIn(*session, job, inputs, outputs);
    } catch (...) {
        handBack(false);
        throw;
    }
    handBack(isInVain);
}

}  // namespace nd::detail
