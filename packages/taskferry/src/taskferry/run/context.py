"""What a job knows about itself while it runs."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from msgspec import Struct

from taskferry.model import ids
from taskferry.model.capability import Capability, unsupported
from taskferry.model.errors import InvalidOption, TaskferryError
from taskferry.model.job import Progress
from taskferry.model.text import storable
from taskferry.run.target import Target

SCHEDULED_FOR = "scheduled_for"


class Site(Struct, frozen=True):
    """Where jobs run: the backend's name and capabilities, and the ear for their progress."""

    backend: str
    capabilities: frozenset[Capability]
    on_progress: Callable[[Any, Progress], None] | None = None


class RunningJob(Struct, eq=False):
    """The job that `current_job()` returns and middleware receives.

    Middleware may change `args` and `kwargs` before the call, and read `result` after it.
    """

    # A stored job's id stays a number until someone asks for it.
    key: int | str
    target: Target
    queue: str
    attempt: int
    args: list[Any]
    kwargs: dict[str, Any]
    headers: dict[str, str]
    site: Site
    result: Any = None
    stop_requested: bool = False
    stop_noticed: bool = False
    # For an engine that must be asked whether it wants the job stopped.
    stop_probe: Callable[[], bool] | None = None

    @property
    def id(self) -> str:
        return self.key if isinstance(self.key, str) else ids.show(self.key)

    @property
    def task(self) -> str:
        return self.target.name

    @property
    def scheduled_for(self) -> datetime | None:
        """The tick that this job is for, if a schedule made it."""
        tick = self.headers.get(SCHEDULED_FOR)
        return datetime.fromisoformat(tick) if tick else None

    @property
    def cancelled(self) -> bool:
        """Whether the job has been asked to stop. Once it has seen so, it cannot succeed."""
        self.stop_noticed = self.stop_requested or bool(self.stop_probe and self.stop_probe())
        return self.stop_noticed

    def supports(self, capability: Capability) -> bool:
        return capability in self.site.capabilities

    def progress(self, done: float, total: float | None = None, note: str | None = None) -> None:
        """Say how far the job is. It is cheap: the worker stores only the latest."""
        if self.site.on_progress is None:
            raise unsupported(self.site.backend, Capability.PROGRESS, "progress()")
        for amount in (done,) if total is None else (done, total):
            if not isinstance(amount, int | float) or not math.isfinite(amount):
                raise InvalidOption(f"progress() takes finite numbers, not {amount!r}.")
        note = None if note is None else storable(str(note), 1000)
        amounts = float(done), None if total is None else float(total)
        self.site.on_progress(self.key, Progress(*amounts, note))

    def __repr__(self) -> str:
        return f"<job {self.id} of {self.task}, attempt {self.attempt}>"


running: ContextVar[RunningJob | None] = ContextVar("taskferry_job", default=None)


def current_job() -> RunningJob:
    """The job that this code is running in."""
    job = running.get()
    if job is None:
        raise TaskferryError(
            "current_job() works only inside a running job. "
            "Submit the task instead of calling it, or pass the job to threads that need it."
        )
    return job
