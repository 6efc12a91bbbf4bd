"""The one Celery task that runs every Taskferry job."""

# mypy: disable-error-code="import-untyped"

from collections.abc import Iterable
from typing import Any

from celery import Celery, Task
from taskferry import ConfigError, Dispatcher, FunctionRegistry, JobFailed, Runtime
from taskferry.model.options import queue_names
from taskferry.model.policy import DEFAULT_RETRIES, attempts_for

from taskferry_celery.lifecycle import attach
from taskferry_celery.request import DELIVERY, JobRequest
from taskferry_celery.sender import TASK_NAME, Message
from taskferry_celery.station import Station


def build_dispatch_task(
    app: Celery,
    *,
    registry: FunctionRegistry | None = None,
    runtime: Runtime | str | None = None,
    backend: str | None = None,
    queues: Iterable[str] | str | None = None,
    max_retries: int = DEFAULT_RETRIES,
) -> Task:
    """Make the workers of `app` run Taskferry jobs.

    `runtime`, or its import path, supplies the registry, keys, middleware and store, and `backend`
    picks among its backends. Each of `queues` is a Celery queue, and a submit to any other is
    refused; without them, all jobs travel on the app's default queue. Jobs that set no
    `max_attempts` get `max_retries` + 1 runs.
    """
    attempts = attempts_for(max_retries)
    if not isinstance(app, Celery):
        raise ConfigError(
            f"build_dispatch_task takes a Celery app first, not a {type(app).__name__}."
        )
    if any(getattr(step, "__module__", None) == attach.__module__ for step in app.steps["worker"]):
        raise ConfigError("This Celery app has a dispatch task already. Build it once.")
    names = queue_names(queues)
    dispatcher = Dispatcher(
        "celery",
        registry=registry,
        runtime=runtime,
        backend=backend,
        default_attempts=attempts,
    )
    station = Station(app, dispatcher, names)
    attach(station)

    def execute(task: Task, *fields: Any) -> None:
        station.execute(Message(*fields), **getattr(task.request, DELIVERY))

    return app.task(
        name=TASK_NAME,
        bind=True,
        shared=False,
        acks_late=True,
        reject_on_worker_lost=True,
        retry_on_worker_lost=False,
        acks_on_failure=True,
        acks_on_timeout=True,
        ignore_result=True,
        # The dispatcher has already logged it, with the job's own traceback.
        throws=(JobFailed,),
        Request=JobRequest,
        station=station,
    )(execute)
