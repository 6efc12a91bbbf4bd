"""State that a forked child must not share with its parent."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value made on first use in each process. A child neither uses nor frees its parent's."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        try:
            return self._values[pid]
        except KeyError:
            return self._values.setdefault(pid, self._make())

    def discard(self, close: Callable[[T], object]) -> None:
        """Close this process's value, if it has one. The next `get` makes another."""
        value = self._values.pop(os.getpid(), None)
        if value is not None:
            close(value)
