#pragma once

// The guards of a language that has no destructors. A thread knows its open ones by their numbers,
// so a wrong number is an error and never a wild pointer.

#include <cstdint>
#include <optional>
#include <string_view>

#include <nd/dtype.hpp>
#include <nd/workspace.hpp>

namespace nd::bindings {

/// Unique in the process, and never 0.
using ScopeNumber = std::uint64_t;

/// Where the caller's program opens a scope. The name need not last.
SourceLine foreignLine(std::string_view file, std::uint32_t line);

ScopeNumber keepOpen(WorkspaceScope&& scope);
ScopeNumber openNoGrad();
ScopeNumber openAutocast(DType dtype);

enum class Closing : std::uint8_t { InnermostOnly, InAnyOrder };

/// Throws `WorkspaceError`, and closes nothing, unless the scope is open on this thread and the
/// rule allows it.
void closeScope(ScopeNumber number, Closing rule);

/// This thread's, or 0.
ScopeNumber innermostScope();

/// Closes those that this thread has opened since that one.
void closeScopesAfter(ScopeNumber number);

/// This thread's. Throws `NoSuchWorkspaceError` instead of creating it.
Workspace& existingWorkspace(std::string_view id);

/// What a caller's settings change: `planned()`, or for another way to learn, ND4J's defaults.
WorkspaceConfiguration baseConfiguration(std::optional<LearningPolicy> learning);

}  // namespace nd::bindings
