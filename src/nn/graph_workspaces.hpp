#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <nd/layer_workspace_manager.hpp>

namespace nd::detail {

class WorkspaceCore;

/// The inference workspaces of one graph: one on each thread that has run it, all with one id.
class GraphWorkspaces {
public:
    /// With no configuration, inference is scoped out.
    explicit GraphWorkspaces(std::optional<WorkspaceConfiguration> configuration,
                             const std::string& kind = "graph");

    /// Destroys the workspaces that their threads have not.
    ~GraphWorkspaces();
    GraphWorkspaces(const GraphWorkspaces&) = delete;
    GraphWorkspaces& operator=(const GraphWorkspaces&) = delete;

    /// The calling thread's, created if it is missing. Null if there is no configuration.
    WorkspaceCore* forThisThread();

    const std::optional<WorkspaceConfiguration>& configuration() const noexcept {
        return configuration_;
    }

    /// Sends all that a forward pass makes to those workspaces.
    const LayerWorkspaceManager& manager() const noexcept { return manager_; }

private:
    std::string id_;
    std::optional<WorkspaceConfiguration> configuration_;
    LayerWorkspaceManager manager_;
    std::mutex mutex_;
    std::vector<std::weak_ptr<WorkspaceCore>> created_;
};

}  // namespace nd::detail
