"""Polling until something has happened, from sync and async code."""

import math
import time
from collections.abc import Callable

from taskferry.client.destination import off_loop
from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import WaitTimeout


class Wait:
    """`is_over` is asked often at first, and then less, to at least ten times a second."""

    def __init__(self, is_over: Callable[[], bool], timeout: Duration | None, what: str) -> None:
        self._is_over = is_over
        self._timeout = math.inf if timeout is None else seconds(timeout, "timeout")
        self._what = what
        self._began = time.monotonic()

    def block(self) -> None:
        while not self._is_over():
            time.sleep(self._pause())

    async def suspend(self) -> None:
        import asyncio

        while not await off_loop(self._is_over):
            await asyncio.sleep(self._pause())

    def _pause(self) -> float:
        waited = time.monotonic() - self._began
        if waited >= self._timeout:
            raise WaitTimeout(
                f"{self._what} has not finished after {self._timeout:g} s. "
                "Is a worker running? runtime.jobs.explain(id) says what a job is waiting for."
            )
        return min(max(waited / 8, 0.0005), 0.1, self._timeout - waited)
