"""What is known about a schedule."""

from datetime import datetime
from typing import Any

import msgspec

from taskferry.model.job import without_contents

CATCH_UP = ("once", "all", "skip")
# The keywords of `schedules.set` that say when its jobs run.
TIMING = ("cron", "every", "at", "timezone", "start", "repeats", "catch_up", "overlap")


class Schedule(msgspec.Struct, frozen=True, kw_only=True):
    """A snapshot of one schedule. Times are in UTC.

    `description` is the rule in words. `next_run` is None if the schedule is paused or has nothing
    left to run. `paused_reason` says what is wrong with a schedule that a worker paused.
    `last_run` is the tick of `last_job`, and `last_skipped` the latest tick that got no job.
    `options` has the job options that are set, besides `queue` and `priority`.
    """

    name: str
    task: str
    queue: str
    priority: int
    options: dict[str, Any]
    description: str
    cron: str | None
    every: str | None
    at: datetime | None
    timezone: str
    start: datetime | None
    catch_up: str
    overlap: bool
    repeats: int | None
    remaining: int | None
    next_run: datetime | None
    paused: bool
    paused_reason: str | None
    runs: int
    last_run: datetime | None
    last_job: str | None
    skipped: int
    last_skipped: datetime | None
    skip_reason: str | None
    created_at: datetime | None
    contents: Any = None

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.contents.call[0])

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self.contents.call[1])

    @property
    def headers(self) -> dict[str, str]:
        # A schedule has no result, so its contents hold these instead.
        return dict(self.contents.result)

    def as_dict(self) -> dict[str, Any]:
        """Everything but the arguments, ready for JSON."""
        return without_contents(self)
