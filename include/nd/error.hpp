#pragma once

#include <stdexcept>

#include <nd/export.hpp>

namespace nd {

/// The base of every error that nd reports. Its message names the call and the cause.
class ND_API Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The system refused memory. Nothing was changed, and a smaller request may still succeed.
class ND_API OutOfMemoryError : public Error {
public:
    using Error::Error;
};

/// A workspace was configured or used in a way that cannot work.
class ND_API WorkspaceError : public Error {
public:
    using Error::Error;
};

/// An array was used after the end of the workspace cycle that made it.
class ND_API StaleArrayError : public WorkspaceError {
public:
    using WorkspaceError::WorkspaceError;
};

/// The calling thread has no workspace with the given id.
class ND_API NoSuchWorkspaceError : public WorkspaceError {
public:
    using WorkspaceError::WorkspaceError;
};

/// A request was refused by `SpillPolicy::Fail`, or by the `memoryLimit` of a workspace or of
/// `RealtimeOptions`. The workspace stays usable.
class ND_API WorkspaceFullError : public WorkspaceError {
public:
    using WorkspaceError::WorkspaceError;
};

}  // namespace nd
