#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <string>
#include <string_view>

#include <nd/export.hpp>
#include <nd/source_line.hpp>
#include <nd/workspace_configuration.hpp>

namespace nd {

class Workspace;

namespace detail {
class ScopeStack;
}

/// A snapshot of a workspace's memory, in bytes after rounding to its alignment. If it serves
/// several devices, each figure is the sum over them.
struct WorkspaceStats {
    std::size_t capacity = 0;             ///< the size of the block
    std::size_t offset = 0;               ///< the end of the latest request in the block
    std::size_t spilledBytes = 0;         ///< in this cycle, or in the last if none is open
    std::size_t liveBytes = 0;            ///< in use now, spills included
    std::size_t peakLiveBytes = 0;        ///< the most in use at once since creation or `trim()`
    std::uint64_t cycles = 0;             ///< how many have ended
    std::uint64_t systemAllocations = 0;  ///< blocks and spills taken from the system so far
};

/// Makes a workspace current on this thread for as long as the guard lives.
///
/// The outermost guard of a workspace spans one cycle, and the arrays made in a cycle end with it.
/// Guards nest, and may end in any order. A guard must end on the thread that made it; on another
/// it does nothing.
class [[nodiscard]] ND_API WorkspaceScope {
public:
    /// Enters this thread's workspace `id`. One that is missing gets the default configuration.
    [[nodiscard]] explicit WorkspaceScope(std::string_view id,
                                          SourceLine where = std::source_location::current());

    /// Throws `WorkspaceError` if `id` exists with another configuration.
    [[nodiscard]] WorkspaceScope(const WorkspaceConfiguration& configuration, std::string_view id,
                                 SourceLine where = std::source_location::current());

    WorkspaceScope(WorkspaceScope&& other) noexcept;
    WorkspaceScope& operator=(WorkspaceScope&&) = delete;
    ~WorkspaceScope();

    /// The workspace. Throws `WorkspaceError` for a guard that scopes out or was moved from.
    Workspace& operator*() const;
    Workspace* operator->() const { return &**this; }

private:
    friend class detail::ScopeStack;
    WorkspaceScope(Workspace* workspace, std::uint64_t thread, std::uint64_t serial) noexcept
        : workspace_(workspace), thread_(thread), serial_(serial) {}

    Workspace* workspace_;
    std::uint64_t thread_;
    std::uint64_t serial_;
};

/// A named block of memory that a loop uses again in each pass.
///
/// It belongs to one thread, and a reference to it is valid until it is destroyed or that thread
/// ends. The calls that change it throw `WorkspaceError` on any other thread.
class ND_API Workspace {
public:
    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;

    const std::string& id() const noexcept;
    const WorkspaceConfiguration& configuration() const noexcept;

    /// Whether a cycle is open, even if another workspace is current or the thread is scoped out.
    bool isScopeActive() const noexcept;

    /// Makes this the current workspace, and starts a cycle unless one is open.
    WorkspaceScope notifyScopeEntered(SourceLine where = std::source_location::current());

    /// Makes this the current workspace for a while. Throws `WorkspaceError` if it is closed.
    WorkspaceScope notifyScopeBorrowed();

    /// Ends learning now, and sizes the block for the cycles seen so far. Throws `WorkspaceError`
    /// if the workspace is open.
    void initializeWorkspace();

    /// While off, requests spill and learning ignores them. The end of the cycle switches it on.
    void toggleWorkspaceUse(bool enabled);

    /// Gives the memory back and forgets what was learned. Throws `WorkspaceError` if it is open.
    void trim();

    /// The workspace as an allocator for `std::pmr` containers.
    ///
    /// These bytes cannot be checked as arrays are, so they stay valid until they are released, on
    /// any thread, and keep their pages and the resource alive. Requests use the heap while the
    /// workspace is closed, and on other threads.
    std::pmr::memory_resource* resource() noexcept;

    /// Throws `WorkspaceError` while the workspace is open on another thread.
    WorkspaceStats stats() const;

protected:
    Workspace() = default;
    ~Workspace() = default;
};

}  // namespace nd
