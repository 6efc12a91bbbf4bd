"""Following one job."""

from collections.abc import Callable, Sequence
from typing import Any, Generic

from typing_extensions import TypeVar

from taskferry.client.destination import Destination, off_loop
from taskferry.client.waiting import Wait
from taskferry.model.capability import Capability
from taskferry.model.durations import Duration
from taskferry.model.errors import JobCancelled, JobExpired, JobFailed, JobNotFound, JobSkipped
from taskferry.model.job import Job
from taskferry.model.state import State

R = TypeVar("R", default=Any, covariant=True)

_MOST_AT_ONCE = 2000


def not_found(id: str) -> JobNotFound:
    return JobNotFound(
        f"There is no job {id!r:.80}. It may be in another database, or have been cleared."
    )


class Results:
    """Gathers results in order. `gather` returns whether it has them all."""

    def __init__(self, destination: Destination, ids: Sequence[str]) -> None:
        destination.require(Capability.RESULT, "reading results")
        self.values: list[Any] = []
        self._destination = destination
        self._ids = ids

    def gather(self) -> bool:
        count = 1
        while ahead := self._ids[len(self.values) : len(self.values) + count]:
            found = self._destination.results(ahead)
            self.values += found
            if len(found) < len(ahead):
                self._raise_if_over(ahead[len(found)])
                return False
            count = min(count * 4, _MOST_AT_ONCE)
        return True

    def _raise_if_over(self, id: str) -> None:
        (state,) = self._destination.states([id])
        if state is None:
            raise not_found(id)
        if state is State.CANCELLED:
            raise JobCancelled(f"Job {id} was cancelled.")
        if state is State.EXPIRED:
            raise JobExpired(f"Job {id} did not start before its expires= deadline.")
        if state is State.SKIPPED:
            raise JobSkipped(f"Job {id} was skipped, because a job it depends on did not succeed.")
        if state is State.FAILED and (job := self._destination.job(id)) and job.state is state:
            if job.error is None:
                raise JobFailed(id, "Unknown", "No error was recorded.")
            raise JobFailed(id, job.error.type, job.error.message, job.error.traceback)


class Handle(Generic[R]):
    """A submitted job. `runtime.get(handle.id)` makes the same one in any process."""

    __slots__ = ("_where", "id")

    def __init__(self, id: str, where: Destination | Callable[[str], Destination]) -> None:
        self.id = id
        self._where = where

    @property
    def _destination(self) -> Destination:
        if not isinstance(self._where, Destination):
            self._where = self._where(self.id)
        return self._where

    def supports(self, capability: Capability) -> bool:
        """Whether the job's backend has this capability."""
        return capability in self._destination.capabilities

    def status(self) -> State:
        self._destination.require(Capability.STATE, "status()")
        if (state := self._destination.states([self.id])[0]) is None:
            raise not_found(self.id)
        return state

    def info(self) -> Job:
        """A snapshot of the job, with its attempts and progress."""
        self._destination.require(Capability.STATE, "info()")
        if (job := self._destination.job(self.id)) is None:
            raise not_found(self.id)
        return job

    def wait(self, timeout: Duration | None = None) -> State:
        """Return the job's final state once it has one, or raise `WaitTimeout`."""
        self._destination.require(Capability.STATE, "wait()")
        self._destination.expect([self.id])
        state = State.QUEUED

        def is_over() -> bool:
            nonlocal state
            return (state := self.status()).finished

        Wait(self._destination, is_over, timeout, f"Job {self.id}").block()
        return state

    def result(self, timeout: Duration | None = None) -> R:
        """Wait for the task's return value.

        Raises `JobFailed`, `JobCancelled`, `JobSkipped`, `JobExpired` or `WaitTimeout`.
        """
        results = Results(self._destination, [self.id])
        Wait(self._destination, results.gather, timeout, f"Job {self.id}").block()
        value: R = results.values[0]
        return value

    def cancel(self) -> State:
        """Return `CANCELLED` if the job will never start, `RUNNING` if it is being stopped.

        A job that had already finished keeps its state, which is returned.
        """
        self._destination.require(Capability.CANCEL, "cancel()")
        if (state := self._destination.cancel(self.id)) is None:
            raise not_found(self.id)
        return state

    async def astatus(self) -> State:
        return await off_loop(self.status)

    async def ainfo(self) -> Job:
        return await off_loop(self.info)

    async def aresult(self, timeout: Duration | None = None) -> R:
        where = self._where
        where = where if isinstance(where, Destination) else await off_loop(where, self.id)
        results = Results(where, [self.id])
        await Wait(where, results.gather, timeout, f"Job {self.id}").suspend()
        value: R = results.values[0]
        return value

    async def acancel(self) -> State:
        return await off_loop(self.cancel)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Handle {self.id}>"
