#include <nd/workspace_manager.hpp>

#include "bindings/scopes.hpp"
#include "c/boundary.hpp"

namespace nd::c {
namespace {

/// The policies count from 1, and 0 keeps the default.
template <class Policy>
void setPolicy(const char* name, Policy& policy, std::int32_t number, Policy last) {
    policy = number == 0 ? policy : enumFrom(name, std::int64_t{number} - 1, last);
}

template <class Open>
nd_status giveScope(const char* call, nd_scope* scope, const Open& open) noexcept {
    return guarded(call, [&] {
        nd_scope& number = cleared(scope);
        number = open();
    });
}

}  // namespace

WorkspaceConfiguration configurationFrom(const nd_workspace_options& options) {
    LearningPolicy learning = LearningPolicy::Planned;
    setPolicy("policy_learning", learning, options.policy_learning, LearningPolicy::Planned);
    WorkspaceConfiguration made = bindings::baseConfiguration(learning);
    made.initialSize = options.initial_size;
    made.minSize = options.min_size;
    made.maxSize = options.max_size;
    made.memoryLimit = options.memory_limit;
    made.cyclesBeforeInitialization = options.cycles_before_initialization;
    made.overallocationLimit =
        options.overallocation_limit != 0 ? options.overallocation_limit : made.overallocationLimit;
    made.alignment = options.alignment != 0 ? options.alignment : made.alignment;
    made.tempFilePath = options.temp_file_path != nullptr ? options.temp_file_path : "";
    setPolicy("policy_allocation", made.policyAllocation, options.policy_allocation,
              AllocationPolicy::Strict);
    setPolicy("policy_spill", made.policySpill, options.policy_spill, SpillPolicy::Fail);
    setPolicy("policy_reset", made.policyReset, options.policy_reset,
              ResetPolicy::EndOfBufferReached);
    setPolicy("policy_mirroring", made.policyMirroring, options.policy_mirroring,
              MirroringPolicy::HostOnly);
    setPolicy("policy_location", made.policyLocation, options.policy_location,
              LocationPolicy::Mmap);
    setPolicy("policy_escape", made.policyEscape, options.policy_escape, EscapePolicy::Detach);
    return made;
}

}  // namespace nd::c

using namespace nd::c;
using namespace nd::bindings;

nd_status nd_scope_close(nd_scope scope) {
    return guarded(__func__, [&] { closeScope(scope, Closing::InnermostOnly); });
}

nd_status nd_workspace_enter_at(const char* id, const nd_workspace_options* options,
                                const char* file, uint32_t line, nd_scope* scope) {
    return giveScope(__func__, scope, [&] {
        notNull("id", id);
        const nd::SourceLine where = foreignLine(file != nullptr ? file : "?", line);
        return keepOpen(
            options == nullptr
                ? nd::WorkspaceScope{id, where}
                : nd::WorkspaceScope{configurationFrom(optionsFrom(options)), id, where});
    });
}

nd_status nd_scope_out_of_workspaces(nd_scope* scope) {
    return giveScope(__func__, scope,
                     [] { return keepOpen(nd::getWorkspaceManager().scopeOutOfWorkspaces()); });
}

nd_status nd_no_grad(nd_scope* scope) {
    return giveScope(__func__, scope, openNoGrad);
}

nd_status nd_assert_no_workspaces_open(const char* message) {
    return guarded(__func__, [&] { nd::assertNoWorkspacesOpen(notNull("message", message)); });
}

nd_status nd_workspace_get_stats(const char* id, nd_workspace_stats* stats) {
    nd::WorkspaceStats found;
    const nd_status status =
        guarded(__func__, [&] { found = existingWorkspace(notNull("id", id)).stats(); });
    const nd_workspace_stats report{0,
                                    found.capacity,
                                    found.offset,
                                    found.spilledBytes,
                                    found.liveBytes,
                                    found.peakLiveBytes,
                                    found.cycles,
                                    found.systemAllocations};
    return status == ND_OK ? deliver(__func__, report, stats) : status;
}

nd_status nd_workspace_initialize(const char* id) {
    return guarded(__func__, [&] { existingWorkspace(notNull("id", id)).initializeWorkspace(); });
}

nd_status nd_workspace_trim(const char* id) {
    return guarded(__func__, [&] { existingWorkspace(notNull("id", id)).trim(); });
}

nd_status nd_workspace_destroy(const char* id) {
    return guarded(__func__,
                   [&] { nd::getWorkspaceManager().destroyWorkspace(notNull("id", id)); });
}
