"""Polling until something has happened, from sync and async code."""

import logging
import math
import time
from collections.abc import Callable

from taskferry.client.destination import Destination, off_loop
from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import InvalidOption, WaitTimeout
from taskferry.run.context import running
from taskferry.store import workers

log = logging.getLogger("taskferry")

# Long enough for a worker that was started just before the wait to have announced itself.
_PATIENCE = 5.0


class Wait:
    """`is_over` is asked often at first, and then less, to at least ten times a second."""

    def __init__(
        self, where: Destination, is_over: Callable[[], bool], timeout: Duration | None, what: str
    ) -> None:
        self._setup = where.setup
        self._is_over = is_over
        self._timeout = math.inf if timeout is None else seconds(timeout, "timeout")
        self._endless = timeout is None
        self._what = what
        self._began = time.monotonic()
        self._warn_at = self._began + _PATIENCE

    def block(self) -> None:
        while not self._look():
            time.sleep(self._pause())

    async def suspend(self) -> None:
        import asyncio

        while not await off_loop(self._look):
            await asyncio.sleep(self._pause())

    def _look(self) -> bool:
        if self._is_over():
            return True
        if self._endless and (job := running.get()):
            raise InvalidOption(
                f"{self._what} has not finished, and {job.task} could wait for ever while holding "
                "the slot that it needs. Use a Workflow or hook=, or else give a timeout."
            )
        if self._endless and time.monotonic() >= self._warn_at:
            self._warn_at = math.inf
            store = self._setup.store
            if store and not self._setup.engine and not store.read(workers.describe):
                log.warning("%s is waiting, and no worker is running. Start one.", self._what)
        return False

    def _pause(self) -> float:
        waited = time.monotonic() - self._began
        if waited >= self._timeout:
            raise WaitTimeout(
                f"{self._what} has not finished after {self._timeout:g} s. "
                "Is a worker running? runtime.jobs.explain(id) says what a job is waiting for."
            )
        return min(max(waited / 8, 0.0005), 0.1, self._timeout - waited)
