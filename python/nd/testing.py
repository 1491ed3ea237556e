"""A plug-in for pytest, which finds it by itself."""

from collections.abc import Iterator

import pytest

from nd._core import _close_scopes_after, _innermost_scope, assert_no_workspaces_open


@pytest.fixture
def no_workspaces_open() -> Iterator[None]:
    """Fails a test that ends with a workspace open, and closes that, so later tests are not blamed.

    For all tests, set `usefixtures = ["no_workspaces_open"]` in pytest's configuration.
    """
    outer = _innermost_scope()
    yield
    try:
        assert_no_workspaces_open("after the test")
    finally:
        _close_scopes_after(outer)
