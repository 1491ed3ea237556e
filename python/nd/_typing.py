"""Names that the stubs use. Importing nd does not import this."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

from nd._core import Graph, Layer


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


ArrayLike: TypeAlias = SupportsDLPack | SupportsArray | complex | memoryview | Sequence["ArrayLike"]
SomeLayer = TypeVar("SomeLayer", bound=Layer | Graph)
SomeFunction = TypeVar("SomeFunction", bound=Callable[..., object])


class WorkspaceOptions(TypedDict, total=False):
    """The fields of C++'s WorkspaceConfiguration. Sizes are in bytes."""

    initial_size: int
    min_size: int
    max_size: int
    memory_limit: int
    overallocation_limit: float
    cycles_before_initialization: int
    alignment: int
    temp_file_path: str | PathLike[str]
    policy_allocation: Literal["overallocate", "strict"]
    policy_learning: Literal["first_loop", "over_time", "none", "planned"]
    policy_spill: Literal["external", "reallocate", "fail"]
    policy_reset: Literal["block_left", "end_of_buffer_reached"]
    policy_mirroring: Literal["full", "host_only"]
    policy_location: Literal["ram", "mmap"]
    policy_escape: Literal["throw", "detach"]
