#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <vector>

#include <nd/device.hpp>
#include <nd/export.hpp>
#include <nd/source_line.hpp>
#include <nd/workspace.hpp>

namespace nd {

/// Takes workspaces out of the picture, to find out whether a fault lies with them.
enum class DebugMode : std::uint8_t {
    Disabled,
    SpillEverything,   ///< each request is a heap allocation that still ends with its cycle
    BypassEverything,  ///< arrays are made on the heap, as if no workspace were open
};

/// The id of the workspace that is meant when none is given.
inline constexpr std::string_view defaultWorkspaceId = "DefaultWorkspace";

class WorkspaceManager;

/// The one manager of the process.
ND_API WorkspaceManager& getWorkspaceManager() noexcept;

/// Finds, creates and destroys the calling thread's workspaces. Any thread may call it.
///
/// A call that gives a configuration throws `WorkspaceError` if the id exists with another one. A
/// call that gives none accepts an existing workspace as it is.
class ND_API WorkspaceManager {
public:
    WorkspaceManager(const WorkspaceManager&) = delete;
    WorkspaceManager& operator=(const WorkspaceManager&) = delete;

    /// Enters the workspace, and creates it if it is missing.
    WorkspaceScope getAndActivateWorkspace(std::string_view id = defaultWorkspaceId,
                                           SourceLine where = std::source_location::current());
    WorkspaceScope getAndActivateWorkspace(const WorkspaceConfiguration& configuration,
                                           std::string_view id = defaultWorkspaceId,
                                           SourceLine where = std::source_location::current());

    /// The workspace, created if it is missing, and not entered.
    Workspace& getWorkspaceForCurrentThread(std::string_view id = defaultWorkspaceId);
    Workspace& getWorkspaceForCurrentThread(const WorkspaceConfiguration& configuration,
                                            std::string_view id = defaultWorkspaceId);

    /// Throws `WorkspaceError` if the id is taken. Without an id, it makes up a new one. The
    /// initial block is reserved on `device`; any other gets one with its first array.
    Workspace& createNewWorkspace(const WorkspaceConfiguration& configuration,
                                  std::string_view id = {}, Device device = Device::cpu());

    /// Takes a closed workspace over from the thread that has it, with all that it has learned.
    /// That thread must not have ended. Throws `WorkspaceError` if it is open or its id is taken.
    void setWorkspaceForCurrentThread(Workspace& workspace);

    /// Where new arrays go, or null for the heap.
    Workspace* getCurrentWorkspace() const noexcept;

    bool checkIfWorkspaceExists(std::string_view id) const noexcept;
    bool checkIfWorkspaceExistsAndActive(std::string_view id) const noexcept;
    bool anyWorkspaceActiveForCurrentThread() const noexcept;

    /// In the order of their ids.
    std::vector<Workspace*> getAllWorkspacesForCurrentThread() const;

    /// Sends new arrays to the heap while the guard lives. Open workspaces stay open.
    WorkspaceScope scopeOutOfWorkspaces();

    /// Throws `WorkspaceError` if it is open, and `NoSuchWorkspaceError` for an unknown id.
    void destroyWorkspace(Workspace& workspace);
    void destroyWorkspace(std::string_view id = defaultWorkspaceId);

    /// Throws `WorkspaceError`, and destroys none, if any is open.
    void destroyAllWorkspacesForCurrentThread();

    /// Prints a table with a row for each workspace, by default to standard output.
    void printAllocationStatisticsForCurrentThread() const;
    void printAllocationStatisticsForCurrentThread(std::ostream& out) const;

    /// The bytes of all blocks and spills of all threads' workspaces.
    std::size_t reservedBytes() const noexcept;

    /// Applies to workspaces that any thread creates from now on. It starts as `planned()`.
    void setDefaultWorkspaceConfiguration(const WorkspaceConfiguration& configuration);

    /// Applies to cycles that any thread starts from now on. The mode starts as the one that the
    /// environment variable `ND_DEBUG_MODE` names.
    void setDebugMode(DebugMode mode) noexcept;

private:
    friend WorkspaceManager& getWorkspaceManager() noexcept;
    WorkspaceManager() = default;
};

/// Throws `WorkspaceError` with "<message> - Open/active workspaces: [A, B]", outermost first, if
/// this thread has any open. With `allowScopedOut`, it passes while the thread is scoped out.
ND_API void assertNoWorkspacesOpen(std::string_view message, bool allowScopedOut = false);

/// Throws `WorkspaceError` unless this thread's workspace `id` is open.
ND_API void assertOpenAndActive(std::string_view id, std::string_view message);

/// Throws `WorkspaceError` unless this thread's workspace `id` is open and current.
ND_API void assertOpenActiveAndCurrent(std::string_view id, std::string_view message);

}  // namespace nd
