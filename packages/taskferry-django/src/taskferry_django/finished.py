"""A finished job, with the attributes that django-q2's `Task` has."""

from datetime import datetime
from typing import Any, Self

from msgspec.structs import asdict, replace
from taskferry import Job, State

from taskferry_django.times import project_time


def dotted(name: str) -> str:
    """A task's name as Django spells import paths."""
    return name.replace(":", ".")


def outcome(job: Job) -> Any:
    """The job's result or, once it has ended without one, text that says why."""
    if job.state is State.SUCCEEDED:
        return job.contents.result
    if job.state is State.FAILED and job.error:
        return f"{job.error.message} : {job.error.traceback or job.error.type}"
    return f"The job ended as {job.state}." if job.state.finished else None


class TaskMethods:
    """The methods that django-q2's `Task` has, for hooks' arguments and models alike."""

    __slots__ = ()

    def time_taken(self: Any) -> float | None:
        """Seconds from the start of the latest attempt to its end."""
        return (self.stopped - self.started).total_seconds() if self.stopped else None

    def group_result(self: Any, failures: bool = False) -> list[Any] | None:
        from taskferry_django.results import result_group

        return result_group(self.group, failures) if self.group else None

    def group_count(self: Any, failures: bool = False) -> int | None:
        from taskferry_django.results import count_group

        return count_group(self.group, failures) if self.group else None

    def group_delete(self: Any, tasks: bool = False) -> int | None:
        from taskferry_django.results import delete_group

        return delete_group(self.group, tasks) if self.group else None


class FinishedJob(Job, TaskMethods, frozen=True):
    """What a hook receives: a `Job` that also reads like django-q2's `Task`."""

    @classmethod
    def of(cls, job: Job) -> Self:
        group = None if job.group == job.workflow else job.group
        return cls(**asdict(replace(job, group=group, hook=job.hook and dotted(job.hook))))

    @property
    def name(self) -> str:
        return self.label or self.id

    @property
    def func(self) -> str:
        return dotted(self.task)

    @property
    def cluster(self) -> str:
        return self.queue

    @property
    def success(self) -> bool:
        return self.state is State.SUCCEEDED

    @property
    def result(self) -> Any:
        return outcome(self)

    @property
    def started(self) -> datetime | None:
        return project_time(self.started_at or self.created_at)

    @property
    def stopped(self) -> datetime | None:
        return project_time(self.finished_at)

    @property
    def attempt_count(self) -> int:
        return len(self.attempts)
