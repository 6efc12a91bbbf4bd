"""One configured backend, as the client sees it."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ParamSpec, TypeVar

from taskferry.backend import calling_loop
from taskferry.model.capability import Capability, unsupported
from taskferry.model.job import Job
from taskferry.model.options import Plan
from taskferry.model.state import State
from taskferry.worker.setup import Setup

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking work on another thread."""
    import asyncio

    token = calling_loop.set(asyncio.get_running_loop())
    try:
        return await asyncio.to_thread(call, *args, **kwargs)
    finally:
        calling_loop.reset(token)


async def aside(connection: object, call: Callable[[], T]) -> T:
    """`off_loop`, for a call that writes through `connection`."""
    # Such a connection refuses other threads, and its owner blocks the loop with it anyway.
    return call() if isinstance(connection, sqlite3.Connection) else await off_loop(call)


class Destination(ABC):
    """Callers check capabilities first, so each method may assume its own."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.name = setup.name
        self.capabilities = setup.capabilities
        self.sealer = setup.runner.sealer

    def require(self, capability: Capability, feature: str) -> None:
        if capability not in self.capabilities:
            raise unsupported(self.name, capability, feature)

    def check_queue(self, queue: str) -> None:  # noqa: B027
        """Raise unless jobs on this queue would reach a worker."""

    @abstractmethod
    def send(self, plan: Plan, body: bytes, connection: object) -> str:
        """Submit one job, and return its id."""

    async def asend(self, plan: Plan, body: bytes, connection: object) -> str:
        return await aside(connection, partial(self.send, plan, body, connection))

    @abstractmethod
    def send_many(
        self, plan: Plan, bodies: Sequence[bytes], connection: object
    ) -> tuple[str, Sequence[str]]:
        """Submit one job per body, and return the id of the group and those of the jobs."""

    @abstractmethod
    def job(self, id: str) -> Job | None: ...

    def states(self, ids: Sequence[str]) -> list[State | None]:
        """None stands for a job that does not exist."""
        return [job.state if job else None for job in map(self.job, ids)]

    def results(self, ids: Sequence[str]) -> list[Any]:
        """The results of the leading jobs that have succeeded."""
        values = []
        for job in map(self.job, ids):
            if job is None or job.state is not State.SUCCEEDED:
                break
            values.append(job.result)
        return values

    def expect(self, ids: Sequence[str]) -> None:  # noqa: B027
        """Someone is about to wait for these jobs. The test kit runs them now."""

    def cancel(self, id: str) -> State | None:
        """The job's state afterwards, or None if it does not exist."""
        raise unsupported(self.name, Capability.CANCEL, "cancel()")

    def cancel_many(self, ids: Sequence[str]) -> int:
        """Cancel the jobs that have not finished, and return how many those were."""
        live = [id for id, s in zip(ids, self.states(ids), strict=True) if s and not s.finished]
        return sum(self.cancel(id) in (State.CANCELLED, State.RUNNING) for id in live)

    def close(self) -> None:
        if self.setup.engine:
            self.setup.engine.close()
        if self.setup.store:
            self.setup.store.dialect.close()
