"""A backend for `django.tasks`, which Django has from 6.0."""

import builtins
import re
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks import Task, TaskContext, TaskResult, TaskResultStatus, signals
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import TaskError
from django.tasks.exceptions import TaskResultDoesNotExist
from django.utils import timezone
from django.utils.json import normalize_json
from django.utils.module_loading import import_string
from taskferry import Failure, Job, JobNotFound, State, TaskNotAllowed, TaskNotFound, current_job

from taskferry_django import jobs
from taskferry_django.conf import HINT, current
from taskferry_django.times import aware, project_time

_STATUSES = {State.RUNNING: TaskResultStatus.RUNNING, State.SUCCEEDED: TaskResultStatus.SUCCESSFUL}
# Failures that no exception caused, and a class for each that Django can import.
_STAND_INS = {
    "taskferry.JobTimeout": "builtins.TimeoutError",
    "taskferry.WorkerLost": "taskferry.WorkerError",
}


class TaskferryBackend(BaseTaskBackend):
    """`OPTIONS` are job options for every task. Unless they say otherwise, a task runs once."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        _check_allowed(task.module_path)
        draft = _result(task, self.alias, args, kwargs, enqueued_at=timezone.now())
        run_at = task.run_after and aware(task.run_after)
        options = {"max_attempts": 1, **self.options, "queue": task.queue_name, "run_at": run_at}
        options |= {"priority": task.priority or None, "label": task.module_path[-255:]}
        runner = jobs.arun_django_task if iscoroutinefunction(task.func) else jobs.run_django_task
        handle = current().tasks.submit(
            runner, task.module_path, self.alias, draft.args, draft.kwargs, **options
        )
        result = replace(draft, id=handle.id)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        try:
            job = current().get(result_id).info()
        except JobNotFound:
            raise TaskResultDoesNotExist(result_id) from None
        if job.task not in (jobs.run_django_task.name, jobs.arun_django_task.name):
            raise TaskResultDoesNotExist(result_id)
        return _describe(job)


class _Run:
    """One attempt, between Django's `task_started` and `task_finished` signals."""

    def __init__(self, path: str, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.task = _load(path)
        self._result: Any = None
        heard = signals.task_started.receivers or signals.task_finished.receivers
        if heard or self.task.takes_context:
            self._result = _describe(current().get(current_job().id).info())
        context: list[Any] = (
            [TaskContext(task_result=self._result)] if self.task.takes_context else []
        )
        self.call = partial(self.task.func, *context, *args, **kwargs)
        if self._result:
            signals.task_started.send(TaskferryBackend, task_result=self._result)

    def succeeded(self, value: object) -> None:
        self._finish(TaskResultStatus.SUCCESSFUL, [], value)

    def failed(self, error: BaseException) -> None:
        self._finish(TaskResultStatus.FAILED, [_error(Failure.of(error))], None)

    def _finish(self, status: Any, errors: list[Any], value: object) -> None:
        if result := self._result:
            errors = result.errors + errors
            result = replace(result, status=status, errors=errors, finished_at=timezone.now())
            object.__setattr__(result, "_return_value", value)
            signals.task_finished.send_robust(TaskferryBackend, task_result=result)


def run(path: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    attempt = _Run(path, args, kwargs)
    try:
        value = normalize_json(attempt.call())
    except BaseException as error:
        attempt.failed(error)
        raise
    attempt.succeeded(value)
    return value


async def arun(path: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    # Receivers may use the ORM, so they run off the event loop.
    attempt = await sync_to_async(_Run)(path, args, kwargs)
    try:
        value = normalize_json(await attempt.call())
    except Exception as error:
        await sync_to_async(attempt.failed)(error)
        raise
    await sync_to_async(attempt.succeeded)(value)
    return value


def _error(failure: Failure) -> Any:
    # The store keeps the class's bare name, and its traceback spells out the module.
    name = re.escape(failure.type)
    paths = re.findall(rf"^[\w.<>]+\.{name}(?=:|$)", failure.traceback, re.MULTILINE)
    home = "builtins" if hasattr(builtins, failure.type) else "taskferry"
    path = paths[-1] if paths else f"{home}.{failure.type}"
    path = _STAND_INS.get(path, path)
    return TaskError(exception_class_path=path, traceback=failure.traceback or str(failure))


def _check_allowed(path: str) -> None:
    if not current().registry.allows(path.rpartition(".")[0]):
        raise TaskNotAllowed(f"Task {path!r} is not allowed: {HINT}.")


def _load(path: str) -> Any:
    _check_allowed(path)
    try:
        found = import_string(path)
    except ImportError as error:
        raise TaskNotFound(f"Cannot import the task {path!r}: {error}") from error
    if not isinstance(found, Task):
        raise TaskNotFound(f"{path!r} is not decorated with django.tasks.task.")
    return found


def _result(task: Any, backend: str, args: Any, kwargs: Any, **known: Any) -> Any:
    blank = dict.fromkeys(("started_at", "last_attempted_at", "finished_at"))
    known = {"id": "", "errors": [], "worker_ids": [], **blank, **known}
    known.setdefault("status", TaskResultStatus.READY)
    return TaskResult(task=task, backend=backend, args=args, kwargs=kwargs, **known)


def _describe(job: Job) -> Any:
    path, backend, args, kwargs = job.args
    task = _load(path).using(backend=backend, queue_name=job.queue, priority=job.priority)
    if job.run_at and len(job.attempts) <= 1 and not job.error:
        # After a failure it may be the time of a retry.
        task = task.using(run_after=project_time(job.run_at))
    starts = [project_time(attempt.started_at) for attempt in job.attempts] or [None]
    errors = [_error(attempt.error) for attempt in job.attempts if attempt.error]
    if job.state.finished and job.state is not State.SUCCEEDED and not errors:
        errors.append(_error(Failure(f"Job{job.state.title()}", f"The job was {job.state}.")))
    status = TaskResultStatus.FAILED if job.state.finished else TaskResultStatus.READY
    result = _result(
        task,
        backend,
        args,
        kwargs,
        id=job.id,
        status=_STATUSES.get(job.state, status),
        enqueued_at=project_time(job.created_at),
        started_at=starts[0],
        last_attempted_at=starts[-1],
        finished_at=project_time(job.finished_at),
        errors=errors,
        worker_ids=[attempt.worker or "" for attempt in job.attempts],
    )
    object.__setattr__(result, "_return_value", job.result)
    return result
