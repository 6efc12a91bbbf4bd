"""The pytest plugin. It stands outside the package, so that other test runs never import that."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from taskferry import Runtime
    from taskferry.testing import Kit


@pytest.fixture
def taskferry_runtime() -> "Runtime | None":
    """Override this to return the runtime that `taskferry_kit` should take over."""
    return None


@pytest.fixture
def taskferry_kit(taskferry_runtime: "Runtime | None") -> Iterator["Kit"]:
    """An empty queue in memory, on a virtual clock."""
    from taskferry.testing import Kit

    with Kit(taskferry_runtime) as kit:
        yield kit
