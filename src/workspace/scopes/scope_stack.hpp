#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nd/source_line.hpp>
#include <nd/workspace.hpp>

#include "workspace/workspace_core.hpp"

namespace nd::detail {

/// The scopes that one thread has open, outermost first.
class ScopeStack {
public:
    /// Tells apart the scopes of one thread. Later scopes have larger serials, and none has 0.
    using Serial = std::uint64_t;

    explicit ScopeStack(ThreadId thread) noexcept : thread_(thread) {}

    /// Where new arrays go, or null for the heap.
    WorkspaceCore* current() const noexcept { return current_; }

    /// The workspace that was current when the current one began its cycle, or null.
    WorkspaceCore* parent() const noexcept;

    /// Makes a workspace current, or with null the heap.
    WorkspaceScope push(WorkspaceCore* workspace,
                        SourceLine where = std::source_location::current());

    /// Ends a scope wherever it is in the stack, unless it has ended already.
    void remove(Serial serial) noexcept;

    /// Ends all scopes that began after `mark()` had this value.
    void removeAfter(Serial mark) noexcept;

    Serial mark() const noexcept { return lastSerial_; }
    bool hasScopesAfter(Serial mark) const noexcept {
        return !scopes_.empty() && scopes_.back().serial > mark;
    }
    std::size_t depth() const noexcept { return scopes_.size(); }
    bool anyWorkspaceIsOpen() const noexcept;

    /// "[A, B]": the workspaces of the scopes after `mark`, each once.
    std::string listOpen(Serial mark = 0) const;

private:
    struct Scope {
        WorkspaceCore* workspace;
        Serial serial;
    };

    WorkspaceCore* current_ = nullptr;
    std::vector<Scope> scopes_;
    Serial lastSerial_ = 0;
    ThreadId thread_;
};

}  // namespace nd::detail
