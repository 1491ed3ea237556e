#include "workspace/scopes/scope_stack.hpp"

#include <algorithm>

namespace nd::detail {

WorkspaceCore* ScopeStack::parent() const noexcept {
    const auto first = std::ranges::find(scopes_, current_, &Scope::workspace);
    return current_ == nullptr || first == scopes_.begin() ? nullptr : std::prev(first)->workspace;
}

WorkspaceScope ScopeStack::push(WorkspaceCore* workspace, SourceLine where) {
    if (scopes_.size() == scopes_.capacity()) {
        scopes_.reserve(2 * scopes_.size() + 8);  // so that nothing fails once the cycle is open
    }
    if (workspace != nullptr) {
        workspace->enter(thread_, where);
    }
    scopes_.push_back({workspace, ++lastSerial_});
    current_ = workspace;
    return {workspace, thread_, lastSerial_};
}

void ScopeStack::remove(Serial serial) noexcept {
    const auto scope = std::ranges::find(scopes_.rbegin(), scopes_.rend(), serial, &Scope::serial);
    if (scope == scopes_.rend()) {
        return;
    }
    WorkspaceCore* const workspace = scope->workspace;
    scopes_.erase(std::prev(scope.base()));
    current_ = scopes_.empty() ? nullptr : scopes_.back().workspace;
    if (workspace != nullptr) {
        workspace->leave();
    }
}

void ScopeStack::removeAfter(Serial mark) noexcept {
    while (hasScopesAfter(mark)) {
        remove(scopes_.back().serial);
    }
}

bool ScopeStack::anyWorkspaceIsOpen() const noexcept {
    return std::ranges::any_of(scopes_,
                               [](const Scope& scope) { return scope.workspace != nullptr; });
}

std::string ScopeStack::listOpen(Serial mark) const {
    std::vector<const WorkspaceCore*> seen{nullptr};
    std::string list;
    for (const Scope& scope : scopes_) {
        if (scope.serial > mark && std::ranges::find(seen, scope.workspace) == seen.end()) {
            list += (seen.size() > 1 ? ", " : "") + scope.workspace->id();
            seen.push_back(scope.workspace);
        }
    }
    return '[' + list + ']';
}

}  // namespace nd::detail
