#include <nd/workspace.hpp>

#include "core/fail.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd {

using detail::Arena;
using detail::fail;
using detail::ThreadState;
using detail::WorkspaceCore;

namespace {

WorkspaceScope enterById(std::string_view id, const WorkspaceConfiguration* configuration,
                         SourceLine where) {
    ThreadState& thread = ThreadState::get();
    return thread.scopes().push(&thread.registry().findOrCreate(id, configuration), where);
}

WorkspaceCore& owned(const char* op, Workspace& workspace) {
    WorkspaceCore& core = WorkspaceCore::of(workspace);
    core.checkOwner(op, ThreadState::get().id());
    return core;
}

}  // namespace

WorkspaceScope::WorkspaceScope(std::string_view id, SourceLine where)
    : WorkspaceScope(enterById(id, nullptr, where)) {}

WorkspaceScope::WorkspaceScope(const WorkspaceConfiguration& configuration, std::string_view id,
                               SourceLine where)
    : WorkspaceScope(enterById(id, &configuration, where)) {}

WorkspaceScope::WorkspaceScope(WorkspaceScope&& other) noexcept
    : workspace_(std::exchange(other.workspace_, nullptr)),
      thread_(std::exchange(other.thread_, detail::nobody)),
      serial_(other.serial_) {}

WorkspaceScope::~WorkspaceScope() {
    if (ThreadState* const thread = ThreadState::peek();
        thread != nullptr && thread->id() == thread_) {
        thread->scopes().remove(serial_);
    }
}

Workspace& WorkspaceScope::operator*() const {
    if (workspace_ == nullptr) {
        fail<WorkspaceError>("this guard has no workspace: it scopes out, or was moved from");
    }
    return *workspace_;
}

const std::string& Workspace::id() const noexcept {
    return static_cast<const WorkspaceCore&>(*this).id_;
}

const WorkspaceConfiguration& Workspace::configuration() const noexcept {
    return static_cast<const WorkspaceCore&>(*this).configuration_;
}

bool Workspace::isScopeActive() const noexcept {
    return static_cast<const WorkspaceCore&>(*this).isOpen();
}

WorkspaceScope Workspace::notifyScopeEntered(SourceLine where) {
    return ThreadState::get().scopes().push(&WorkspaceCore::of(*this), where);
}

WorkspaceScope Workspace::notifyScopeBorrowed() {
    if (!owned("notifyScopeBorrowed", *this).isOpen()) {
        fail<WorkspaceError>(
            "notifyScopeBorrowed: workspace \"{}\" is closed, and only an open one "
            "can be borrowed",
            id());
    }
    return notifyScopeEntered();
}

void Workspace::initializeWorkspace() {
    WorkspaceCore& core = owned("initializeWorkspace", *this);
    const WorkspaceCore::Closed closed{"initializeWorkspace", core};
    core.forEachArena([](Arena& arena) { arena.initialize(); });
}

void Workspace::toggleWorkspaceUse(bool enabled) {
    WorkspaceCore& core = owned("toggleWorkspaceUse", *this);
    core.toggledOn_ = enabled;
    core.usesBlock_ = enabled && !core.debugging_;
}

void Workspace::trim() {
    WorkspaceCore& core = owned("trim", *this);
    const WorkspaceCore::Closed closed{"trim", core};
    core.companion().reset();
    core.forEachArena([](Arena& arena) { arena.trim(); });
    core.trimPools();
}

std::pmr::memory_resource* Workspace::resource() noexcept {
    return &WorkspaceCore::of(*this).resource_;
}

WorkspaceStats Workspace::stats() const {
    // Settling other threads' drops changes the books, but nothing that a caller could tell apart.
    WorkspaceCore& core = WorkspaceCore::of(const_cast<Workspace&>(*this));
    const bool open = core.isOpenHere();
    std::optional<WorkspaceCore::Closed> closed;
    if (!open) {
        closed.emplace("stats", core);
    }
    core.collect();
    WorkspaceStats stats;
    core.forEachArena([&](const Arena& arena) {
        const WorkspaceStats part = arena.stats();
        stats.capacity += part.capacity;
        stats.offset += part.offset;
        stats.spilledBytes += part.spilledBytes;
        stats.liveBytes += part.liveBytes;
        stats.peakLiveBytes += part.peakLiveBytes;
        stats.systemAllocations += part.systemAllocations;
    });
    stats.cycles = core.cycle() - (open ? 1 : 0);
    return stats;
}

}  // namespace nd
