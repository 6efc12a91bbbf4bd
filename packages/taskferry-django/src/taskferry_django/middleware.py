"""What Django and django-q2 add around each job."""

import multiprocessing
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import msgspec
from django.utils import timezone
from taskferry import Job, Middleware, RunningJob, Submission

from taskferry_django import hygiene, signals
from taskferry_django.calls import NOTES
from taskferry_django.finished import FinishedJob, dotted
from taskferry_django.jobs import IntendedDate
from taskferry_django.times import project_time

_NOTHING = nullcontext()

# While `async_task` submits: what the worker should know besides the call, as JSON.
notes: ContextVar[str] = ContextVar("taskferry_notes", default="")


class Django(Middleware):
    """The outermost middleware of the project's runtime."""

    def __init__(self) -> None:
        self._async_jobs = hygiene.AsyncJobs()
        self._sync_jobs = hygiene.SyncJobs()

    def on_start(self) -> None:
        if not hygiene.inline.get():
            hygiene.check_pools()
            name = multiprocessing.current_process().name
            signals.post_spawn.send(signals.SENDER, proc_name=name)

    def around_submit(self, submission: Submission) -> AbstractContextManager[object]:
        if text := notes.get():
            submission.headers[NOTES] = text
        return _NOTHING

    def before_decode(self) -> None:
        hygiene.check_connections()

    def around_run(self, job: RunningJob) -> AbstractContextManager[object]:
        cleaning = self._async_jobs if job.target.is_async else self._sync_jobs
        # Most jobs need nothing more, and are spared the cost of a generator.
        if job.headers or _is_hook(job) or _has_receivers():
            return _as_django_q2(job, cleaning)
        return cleaning


def _is_hook(job: RunningJob) -> bool:
    return bool(job.args) and type(job.args[0]) is Job


def _has_receivers() -> bool:
    return bool(signals.pre_execute.receivers or signals.post_execute.receivers)


@contextmanager
def _as_django_q2(job: RunningJob, cleaning: AbstractContextManager[None]) -> Iterator[None]:
    noted = msgspec.json.decode(job.headers[NOTES]) if NOTES in job.headers else {}
    if is_hook := _is_hook(job):
        job.args[0] = FinishedJob.of(job.args[0])
    for name, value in job.kwargs.items():
        if type(value) is IntendedDate:
            due = timezone.localtime(job.scheduled_for, timezone.get_default_timezone())
            job.kwargs[name] = project_time(due).isoformat()
    with cleaning, _signalling(job, noted) if _has_receivers() and not is_hook else _NOTHING:
        yield
    # Nobody reads what a hook returns, so it need not be storable.
    if is_hook or noted.get("save") is False:
        job.result = None


@contextmanager
def _signalling(job: RunningJob, noted: dict[str, Any]) -> Iterator[None]:
    function = job.target.function
    task = {"name": job.id, **noted, "id": job.id, "func": dotted(job.task), "cluster": job.queue}
    task.update(args=tuple(job.args), kwargs=job.kwargs, started=timezone.now())
    signals.pre_execute.send(signals.SENDER, func=function, task=task)
    job.args, job.kwargs = list(task["args"]), task["kwargs"]
    try:
        yield
    except BaseException as error:
        task.update(success=False, result=f"{error} : {traceback.format_exc()}")
        raise
    else:
        task.update(success=True, result=job.result)
    finally:
        task["stopped"] = timezone.now()
        # The work is done, and a faulty receiver must not have it done again.
        signals.post_execute.send_robust(signals.SENDER, func=function, task=task)
