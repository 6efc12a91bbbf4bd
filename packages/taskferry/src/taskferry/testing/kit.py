"""Running an application's jobs in a test, on a clock that the test moves."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Self

from taskferry.client.destination import Destination
from taskferry.client.runtime import Runtime, Taskferry
from taskferry.model.claim import Claim
from taskferry.model.durations import Duration, moment, seconds, timestamp
from taskferry.model.errors import ConfigError, InvalidOption, WaitTimeout
from taskferry.model.job import Job
from taskferry.model.names import task_name
from taskferry.model.options import queue_name
from taskferry.model.state import State
from taskferry.store import chores, queues, selection
from taskferry.store.dialect import Session
from taskferry.store.workers import Badge
from taskferry.testing.bench import Bench, Tolerated, claim_one
from taskferry.testing.memory import Memory
from taskferry.testing.takeover import StandIn, taken_over

TaskRef = Callable[..., Any] | str

_MOST_SHOWN = 10


class Kit:
    """Within `with`, the jobs of `runtime` run only when the test says so.

    Without a runtime it makes one that can do everything. The clock stands at `start`, by default
    the present. Every store is replaced by an empty one, unless `in_memory` is false or it is a
    test runner's own database, such as Django's.
    """

    def __init__(
        self,
        runtime: Runtime | None = None,
        *,
        start: datetime | str | None = None,
        in_memory: bool = True,
    ) -> None:
        if runtime is None:
            runtime = Taskferry.from_mapping({"backends": {"memory": {"factory": Memory}}})
        self.runtime = runtime
        # In whole milliseconds, so that `now` is exact.
        self._now = round(time.time(), 3) if start is None else timestamp(start, "start")
        self._in_memory = in_memory
        self._exit = ExitStack()
        self._entered: list[tuple[StandIn, Bench]] | None = None
        self._last_queue = ""

    def __enter__(self) -> Self:
        self._entered = self._exit.enter_context(
            taken_over(self.runtime, lambda: self._now, self._in_memory, self._await_jobs)
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._entered = None
        self._exit.close()

    @property
    def _stores(self) -> list[tuple[StandIn, Bench]]:
        if self._entered is None:
            raise ConfigError("A Kit works only while it is open: `with Kit(runtime) as kit:`.")
        return self._entered

    @property
    def now(self) -> datetime:
        """The time that Taskferry sees. `time.time()` and `datetime.now()` are not affected."""
        return moment(self._now)

    def drain(self, *, tolerate: Tolerated = ()) -> int:
        """Run all that is due, and all that it leads to. Return the number of attempts.

        A task's exception is recorded as a worker would record it, and then raised here unless it
        is one to `tolerate`.
        """
        return self.advance(0, tolerate=tolerate)

    def advance(self, by: Duration | datetime, *, tolerate: Tolerated = ()) -> int:
        """Move the clock by a duration or to a moment, draining whenever something falls due."""
        end, attempts = self._moment_after(by), 0
        while True:
            ran, due = self._settle(tolerate)
            attempts += ran
            if due is None or due > end:
                break
            self._now = due
        self._now = max(self._now, end)
        for _, bench in self._stores:
            for _ in chores.prune(bench.store, bench.setup.keep):
                pass
        return attempts

    def jump(self, by: Duration | datetime) -> None:
        """Move the clock and run nothing, as if every worker were down."""
        self._now = self._moment_after(by)

    def _moment_after(self, by: Duration | datetime) -> float:
        if not isinstance(by, datetime):
            return self._now + seconds(by, "by")
        if (end := timestamp(by, "by")) < self._now:
            raise InvalidOption(f"The clock is at {self.now}, and cannot go back to {by}.")
        return end

    def _settle(self, tolerate: Tolerated) -> tuple[int, float | None]:
        """Do all there is to do now. Return the number of attempts, and the next due time."""
        attempts = 0
        while True:
            before, times = attempts, []
            for _, bench in self._stores:
                timed = chores.timed_chores(bench.setup.runner.sealer)
                while (due := chores.do_due(bench.store, timed)) is not None and due <= self._now:
                    pass
                times += [] if due is None else [due]
                if bench.store.read(queues.with_queued_jobs, None):
                    attempts += sum(1 for _ in bench.work(self._pick, tolerate))
                    # Claiming may have parked a job until its rate allows.
                    times += filter(None, bench.store.read(chores.due_times, timed))
            if attempts == before:
                return attempts, min(times, default=None)

    def _pick(self, db: Session, badge: Badge) -> Claim | None:
        if taken := claim_one(db, badge, after=self._last_queue):
            self._last_queue = taken.queue
        return taken

    def _await_jobs(self, where: Destination, ids: Sequence[str]) -> None:
        """Waiting for jobs runs what is due. No amount of waiting would bring anything else."""

        def unfinished() -> dict[str, State]:
            states = zip(ids, where.states(ids), strict=True)
            return {id: state for id, state in states if state and not state.finished}

        if self._entered is not None and unfinished():
            self.drain()
            for id, state in unfinished().items():
                raise WaitTimeout(
                    f"Job {id} is still {state}, and the test's clock stands still. "
                    "Move it with kit.advance()."
                )

    def jobs(
        self,
        task: TaskRef | None = None,
        *,
        state: State | str | None = None,
        queue: str | None = None,
    ) -> list[Job]:
        """The jobs submitted so far, oldest first, whatever their backends could tell."""
        wanted = selection.Selection(
            task=None if task is None else task_name(task),
            states=None if state is None else frozenset({State.parse(state)}),
            queue=None if queue is None else queue_name(queue),
        )
        found = [
            job
            for where, _ in self._stores
            for job in where.jobs(where.store.read(selection.newest, wanted, 2**31 - 1))
        ]
        return sorted(found, key=lambda job: job.id)

    def assert_submitted(self, task: TaskRef, /, *args: Any, **kwargs: Any) -> Job:
        """Return the one job of `task` that was given just these arguments, or fail the test."""
        __tracebackhide__ = True
        name = task_name(task)
        target = self.runtime.registry.peek(name)
        names = target.positional if target else ()

        def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
            return dict(zip(names, args, strict=False)) | kwargs, args[len(names) :]

        wanted, candidates = by_name(args, kwargs), self.jobs(task)
        matches = [job for job in candidates if by_name(job.args, job.kwargs) == wanted]
        if len(matches) == 1:
            return matches[0]
        others = candidates or self.jobs()
        lines = [f"\n  {_call(job.task, job.args, job.kwargs)}" for job in others[:_MOST_SHOWN]]
        raise AssertionError(
            f"Expected one job {_call(name, args, kwargs)}, but found {len(matches)}. "
            f"Submitted ({len(others)}):{''.join(lines) or ' nothing'}"
        )


def _call(task: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    shown = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
    return f"{task}({', '.join(shown):.500})"
