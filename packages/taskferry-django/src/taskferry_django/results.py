"""django-q2's functions that read results.

`wait` is in milliseconds, and -1 waits for ever. `cached` changes nothing: results are all stored.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from django.db import connections
from django.db.models import Q
from taskferry import InvalidOption, JobNotFound, State, TaskferryError, current_job
from taskferry.model import ids

from taskferry_django.conf import current, setting
from taskferry_django.finished import outcome

if TYPE_CHECKING:
    from django.db.models import QuerySet

    from taskferry_django.models import Task

T = TypeVar("T")


def fetch(task_id: str, wait: float = 0, cached: bool = False) -> "Task | None":
    """The finished task with this id, or else the newest with this name."""
    from taskferry_django.models.jobs import Task, state_of

    key = str(task_id).strip()
    # Not name__in, which would pass over the index.
    named = Task.objects.filter(Q(*[("name", n) for n in {key, str(task_id)}], _connector=Q.OR))
    tasks = Task.objects.filter(id=key) if state_of(key) else named
    return _poll(tasks.first, wait)


def result(task_id: str, wait: float = 0, cached: bool = False) -> Any:
    """The task's return value, the text of its error, or None if it has not finished."""
    # By id the store answers directly, many times faster than the ORM.
    if ids.parse(key := str(task_id).strip()) is not None:
        began = time.monotonic()
        with suppress(JobNotFound):
            handle = current().get(key)
            finished = _poll(lambda: handle.status().finished, wait)
            return outcome(handle.info()) if finished else None
        wait = wait if wait < 0 else max(wait - (time.monotonic() - began) * 1000, 0)
    task = fetch(task_id, wait)
    return task.result if task else None


def fetch_group(
    group_id: str,
    failures: bool = True,
    wait: float = 0,
    count: int | None = None,
    cached: bool = False,
) -> "QuerySet[Task] | None":
    """The group's finished tasks in the order they were queued, once there are `count`."""
    return fetch_among(_finished(group_id), failures, wait, count)


def fetch_among(
    members: "QuerySet[Task]", failures: bool, wait: float, count: int | None
) -> "QuerySet[Task] | None":
    wanted = members if failures else members.filter(success=True)
    _poll(lambda: members.count() >= count if count else wanted.exists(), wait)
    return wanted.order_by("id") or None


def result_group(
    group_id: str,
    failures: bool = False,
    wait: float = 0,
    count: int | None = None,
    cached: bool = False,
) -> list[Any] | None:
    """The results of `fetch_group`."""
    return results_of(fetch_group(group_id, failures, wait, count))


def results_of(tasks: "QuerySet[Task] | None") -> list[Any] | None:
    if not tasks:
        return None
    good = [task for task in tasks if task.success]
    wanted = [task.id for task in good]
    # In one query. It stops short at a job that has been requeued since.
    found = current().backends.locate(wanted[0]).results(wanted) if wanted else []
    for task, value in zip(good, found, strict=False):
        task.result = value
    return [task.result for task in tasks]


def count_group(group_id: str, failures: bool = False, cached: bool = False) -> int:
    """How many of the group's tasks have finished or, with `failures`, have failed."""
    members = _finished(group_id)
    return (members.filter(success=False) if failures else members).count()


def delete_group(group_id: str, tasks: bool = False, cached: bool = False) -> int:
    """Take the group's name off its finished tasks, or delete them. Return how many."""
    members = _finished(group_id)
    return members.delete()[0] if tasks else members.update(group=None)


def queue_size(broker: str | None = None) -> int:
    """How many jobs are ready for a worker. `broker` is the name of a backend."""
    return current().jobs.count(state=State.QUEUED, backend=broker)


def _finished(group: str) -> "QuerySet[Task]":
    from taskferry_django.models import Task

    return Task.objects.filter(group=str(group))


def _poll(look: Callable[[], T], wait: float) -> T:
    began = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - began
        if 0 <= wait <= waited * 1000:
            break
        if wait < 0:
            _refuse_deadlock()
        time.sleep(min(max(waited / 8, 0.002), 0.1))
    return found


def _refuse_deadlock() -> None:
    try:
        job = current_job()
    except TaskferryError:
        job = None
    if job:
        raise InvalidOption(
            f"With wait=-1, {job.task} could wait for ever while holding the slot that the other "
            "task needs. Use async_chain() or hook=, or else give wait a number of milliseconds."
        )
    if connections[setting().database].in_atomic_block:
        raise InvalidOption(
            "With wait=-1 this transaction could wait for ever, since tasks queued in it start "
            "only after its commit. Wait outside atomic(), ATOMIC_REQUESTS or TestCase, or else "
            "give wait a number of milliseconds."
        )
