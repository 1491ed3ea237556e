"""The decorator `compile`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from nd._core import ReplayStats, WorkspaceStats, _CompiledCalls

if TYPE_CHECKING:
    from nd._typing import WorkspaceOptions

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")


class Compiled(Generic[P, R]):
    """A function whose ops are recorded on each call, and then run as a fused program."""

    def __init__(self, function: Callable[P, R], **options: Unpack[WorkspaceOptions]) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._calls = _CompiledCalls(**options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self._calls.run(self._function, args, kwargs))

    @overload
    def __get__(self, instance: None, owner: type, /) -> Compiled[P, R]: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, Q], R], instance: object, owner: type | None = None, /
    ) -> Callable[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any:
        return self if instance is None else MethodType(self, instance)

    def stats(self) -> ReplayStats:
        """How its calls have run on this thread."""
        return self._calls.stats()

    def workspace_stats(self) -> WorkspaceStats:
        """Those of the workspace in which it runs on this thread."""
        return self._calls.workspace_stats()


@overload
def compile(function: Callable[P, R], /, **options: Unpack[WorkspaceOptions]) -> Compiled[P, R]: ...
@overload
def compile(**options: Unpack[WorkspaceOptions]) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
def compile(function: Any = None, /, **options: Unpack[WorkspaceOptions]) -> Any:
    """Compiles a function, which then runs in a workspace of its own with these options.

    The function still runs on every call, so branches and variables count as ever, and its results
    have the same bits. The arrays that it returns, alone or in tuples, lists and dicts, are copied
    to the caller's workspace. They carry no gradient, so call `backward` within it.
    """
    return partial(Compiled, **options) if function is None else Compiled(function, **options)
