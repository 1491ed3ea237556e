#include <nd/workspace_manager.hpp>

#include <atomic>

#include "core/fail.hpp"
#include "workspace/scopes/thread_state.hpp"
#include "workspace/settings.hpp"

namespace nd {

using detail::fail;
using detail::ThreadState;
using detail::WorkspaceCore;

WorkspaceManager& getWorkspaceManager() noexcept {
    static WorkspaceManager manager;
    return manager;
}

WorkspaceScope WorkspaceManager::getAndActivateWorkspace(std::string_view id, SourceLine where) {
    return WorkspaceScope{id, where};
}

WorkspaceScope WorkspaceManager::getAndActivateWorkspace(
    const WorkspaceConfiguration& configuration, std::string_view id, SourceLine where) {
    return {configuration, id, where};
}

Workspace& WorkspaceManager::getWorkspaceForCurrentThread(std::string_view id) {
    return ThreadState::get().registry().findOrCreate(id, nullptr);
}

Workspace& WorkspaceManager::getWorkspaceForCurrentThread(
    const WorkspaceConfiguration& configuration, std::string_view id) {
    return ThreadState::get().registry().findOrCreate(id, &configuration);
}

Workspace& WorkspaceManager::createNewWorkspace(const WorkspaceConfiguration& configuration,
                                                std::string_view id, Device device) {
    static std::atomic<std::uint64_t> unnamed{0};

    return ThreadState::get().registry().create(
        id.empty() ? fmt::format("workspace#{}", ++unnamed) : std::string{id}, configuration,
        device);
}

void WorkspaceManager::setWorkspaceForCurrentThread(Workspace& workspace) {
    ThreadState::get().registry().adopt(WorkspaceCore::of(workspace));
}

Workspace* WorkspaceManager::getCurrentWorkspace() const noexcept {
    return detail::currentWorkspace();
}

bool WorkspaceManager::checkIfWorkspaceExists(std::string_view id) const noexcept {
    return detail::findWorkspace(id) != nullptr;
}

bool WorkspaceManager::checkIfWorkspaceExistsAndActive(std::string_view id) const noexcept {
    const WorkspaceCore* const workspace = detail::findWorkspace(id);
    return workspace != nullptr && workspace->isOpen();
}

bool WorkspaceManager::anyWorkspaceActiveForCurrentThread() const noexcept {
    ThreadState* const thread = ThreadState::peek();
    return thread != nullptr && thread->scopes().anyWorkspaceIsOpen();
}

std::vector<Workspace*> WorkspaceManager::getAllWorkspacesForCurrentThread() const {
    return ThreadState::get().registry().all();
}

WorkspaceScope WorkspaceManager::scopeOutOfWorkspaces() {
    return ThreadState::get().scopes().push(nullptr);
}

void WorkspaceManager::destroyWorkspace(Workspace& workspace) {
    ThreadState::get().registry().destroy(WorkspaceCore::of(workspace));
}

void WorkspaceManager::destroyWorkspace(std::string_view id) {
    WorkspaceCore* const workspace = detail::findWorkspace(id);
    if (workspace == nullptr) {
        fail<NoSuchWorkspaceError>("destroyWorkspace: this thread has no workspace \"{}\"", id);
    }
    destroyWorkspace(*workspace);
}

void WorkspaceManager::destroyAllWorkspacesForCurrentThread() {
    assertNoWorkspacesOpen("destroyAllWorkspacesForCurrentThread");
    for (Workspace* const workspace : getAllWorkspacesForCurrentThread()) {
        destroyWorkspace(*workspace);
    }
}

std::size_t WorkspaceManager::reservedBytes() const noexcept {
    return detail::totalReservedBytes();
}

void WorkspaceManager::setDefaultWorkspaceConfiguration(
    const WorkspaceConfiguration& configuration) {
    detail::setDefaultConfiguration(configuration);
}

void WorkspaceManager::setDebugMode(DebugMode mode) noexcept {
    detail::setDebugMode(mode);
}

}  // namespace nd
