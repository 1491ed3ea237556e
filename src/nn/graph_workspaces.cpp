#include "nn/graph_workspaces.hpp"

#include <atomic>

#include "workspace/scopes/thread_state.hpp"

namespace nd::detail {

GraphWorkspaces::GraphWorkspaces(std::optional<WorkspaceConfiguration> configuration,
                                 const std::string& kind)
    : configuration_(std::move(configuration)) {
    static std::atomic<std::uint64_t> graphs{0};
    id_ = kind + '#' + std::to_string(++graphs);
    for (const ArrayType type : {ArrayType::Input, ArrayType::Activations, ArrayType::FfWorkingMem,
                                 ArrayType::RnnFfLoopWorkingMem, ArrayType::FfCache}) {
        if (configuration_) {
            manager_.setWorkspace(type, id_, *configuration_);
        } else {
            manager_.setScopedOut(type);
        }
    }
}

GraphWorkspaces::~GraphWorkspaces() {
    for (const std::weak_ptr<WorkspaceCore>& entry : created_) {
        if (const std::shared_ptr<WorkspaceCore> workspace = entry.lock()) {
            workspace->tryDestroy(workspace->owner());
        }
    }
}

WorkspaceCore* GraphWorkspaces::forThisThread() {
    WorkspaceCore* const existing = findWorkspace(id_);
    if (existing != nullptr || !configuration_) {
        return existing;
    }
    const std::scoped_lock lock{mutex_};
    std::erase_if(created_, [](const auto& entry) { return entry.expired(); });
    std::weak_ptr<WorkspaceCore>& entry = created_.emplace_back();
    WorkspaceCore& workspace = ThreadState::get().registry().create(id_, *configuration_);
    entry = workspace.weak_from_this();
    return &workspace;
}

}  // namespace nd::detail
