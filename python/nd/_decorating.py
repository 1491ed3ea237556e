"""A guard such as `no_grad()` as a decorator."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction

from nd._errors import ArgumentError


def guarded(
    guard: AbstractContextManager[None], function: Callable[..., object]
) -> Callable[..., object]:
    if (
        isgeneratorfunction(function)
        or iscoroutinefunction(function)
        or isasyncgenfunction(function)
    ):
        raise ArgumentError("this function runs after its call, so use a with statement within it")

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        with guard:
            return function(*args, **kwargs)

    return call
