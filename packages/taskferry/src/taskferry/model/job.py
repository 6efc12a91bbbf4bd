"""What is known about a job."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from taskferry.model.failure import Failure
from taskferry.model.state import State


class Outcome(StrEnum):
    """How an attempt ended. `LOST` and `INTERRUPTED` do not count against `max_attempts`."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    LOST = "lost"
    INTERRUPTED = "interrupted"


class Attempt(Struct, frozen=True):
    """One run of a job."""

    number: int
    outcome: Outcome
    worker: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    error: Failure | None = None


class Progress(Struct, frozen=True):
    """The job's latest call to `current_job().progress`."""

    done: float
    total: float | None = None
    note: str | None = None


class Contents:
    """A job's arguments and result, which may be large, and so are read only on demand."""

    def __init__(
        self,
        call: Callable[[], tuple[list[Any], dict[str, Any]]],
        result: Callable[[], Any],
    ) -> None:
        self._call = call
        self._result = result

    @cached_property
    def call(self) -> tuple[list[Any], dict[str, Any]]:
        return self._call()

    @cached_property
    def result(self) -> Any:
        return self._result()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contents)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "..."


class Job(Struct, frozen=True, kw_only=True):
    """A snapshot of one job. Times are in UTC.

    `group` is the name given with `group=`, or else the id of the job's `map` or workflow.
    """

    id: str
    task: str
    queue: str
    state: State
    priority: int = 0
    label: str | None = None
    group: str | None = None
    workflow: str | None = None
    schedule: str | None = None
    max_attempts: int | None = None
    timeout: float | None = None
    hook: str | None = None
    limit_key: str | None = None
    created_at: datetime | None = None
    run_at: datetime | None = None
    expires_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    progress: Progress | None = None
    attempts: tuple[Attempt, ...] = ()
    contents: Any = None

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.contents.call[0])

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self.contents.call[1])

    @property
    def result(self) -> Any:
        """The task's return value, or None unless the job succeeded."""
        return self.contents.result if self.state is State.SUCCEEDED else None

    @property
    def error(self) -> Failure | None:
        """What went wrong in the latest attempt."""
        return self.attempts[-1].error if self.attempts else None

    def as_dict(self) -> dict[str, Any]:
        """Everything but the arguments and result, ready for JSON."""
        return without_contents(self)


def without_contents(record: Struct) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(record, contents=None))
    del fields["contents"]
    return fields
