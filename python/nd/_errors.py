"""The exceptions of nd. Each message names the call and the cause."""

__all__ = [
    "ArgumentError",
    "Error",
    "IndexingError",
    "NoSuchWorkspaceError",
    "OutOfMemoryError",
    "StaleArrayError",
    "WorkspaceError",
    "WorkspaceFullError",
]


class Error(ValueError):
    """Any bad input, and the base of the others."""


class ArgumentError(Error, TypeError):
    """A call has too many or too few arguments, or one of a wrong type."""


class IndexingError(Error, IndexError):
    """A subscript does not suit its array."""


class OutOfMemoryError(Error, MemoryError):
    """The system refused memory. Nothing was changed."""


class WorkspaceError(Error):
    """A workspace was configured or used in a way that cannot work."""


class StaleArrayError(WorkspaceError):
    """An array was used after the end of the scope that made it."""


class NoSuchWorkspaceError(WorkspaceError):
    """The thread has no workspace with the given id."""


class WorkspaceFullError(WorkspaceError):
    """A request was refused by the spill policy "fail", or by a memory limit."""


for _name in __all__:
    globals()[_name].__module__ = "nd"  # as tracebacks then call it
