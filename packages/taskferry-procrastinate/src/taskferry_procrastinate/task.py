"""The one Procrastinate task that runs every Taskferry job."""

import asyncio
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import msgspec
from procrastinate import App, BaseRetryStrategy, JobContext, RetryDecision
from procrastinate.exceptions import JobAborted
from procrastinate.job_context import AbortReason
from procrastinate.jobs import Job
from procrastinate.tasks import Task
from taskferry import (
    Attempt,
    ConfigError,
    Dispatcher,
    Failure,
    FunctionRegistry,
    InvalidOption,
    JobFailed,
    Outcome,
    Runtime,
    State,
    Verdict,
)
from taskferry.model.durations import Duration, seconds
from taskferry.model.options import queue_names
from taskferry.model.policy import DEFAULT_RETRIES, attempts_for

from taskferry_procrastinate import rows
from taskferry_procrastinate.worker import LAST_CHANCE, JobThreads, Visit, Worker, visit_of

# PostgreSQL's 63 bytes for a notification channel, less Procrastinate's prefix.
_LONGEST_QUEUE = 40


def build_dispatch_task(
    app: App,
    *,
    registry: FunctionRegistry | None = None,
    runtime: Runtime | str | None = None,
    backend: str | None = None,
    queues: Iterable[str] | str | None = None,
    max_retries: int = DEFAULT_RETRIES,
    lease: Duration = 15,
) -> Task[Any, Any, Any]:
    """Make the workers of `app` run Taskferry jobs.

    `runtime`, or its import path, supplies the registry, keys, middleware and store, and `backend`
    picks among its backends. With `queues`, a submit to any other is refused. Jobs that set no
    `max_attempts` get `max_retries` + 1 runs. A worker silent for `lease` loses its jobs.
    """
    attempts = attempts_for(max_retries)
    if (silence := seconds(lease, "lease")) < 1:
        raise ConfigError(f"lease={lease!r} would take jobs from live workers. Give 1 s or more.")
    if not hasattr(app, "job_manager"):
        raise ConfigError(
            f"build_dispatch_task takes a procrastinate.App first, not a {type(app).__name__}. "
            "In Django, call it from the PROCRASTINATE_ON_APP_READY function."
        )
    if rows.TASK_NAME in app.tasks:
        raise ConfigError("This Procrastinate app has a dispatch task already. Build it once.")
    names = queue_names(queues)
    for name in names:
        check_length(name)
    dispatcher = Dispatcher(
        "procrastinate",
        registry=registry,
        runtime=runtime,
        backend=backend,
        default_attempts=attempts,
    )
    register = app.task(name=rows.TASK_NAME, pass_context=True, retry=_AsToldByJob())
    task: Task[Any, Any, Any] = register(Station(dispatcher, names).execute)
    # Procrastinate has no hook for a worker's start and end, but makes each one here.
    real: Any = task.blueprint
    real._worker = partial(Worker, real, dispatcher, silence)
    return task


def check_length(queue: str) -> None:
    if (size := len(queue.encode())) > _LONGEST_QUEUE:
        raise InvalidOption(
            f"Queue {queue!r} has {size} bytes, and Procrastinate's limit is {_LONGEST_QUEUE}. "
            "Use a shorter name."
        )


def station_of(app: App) -> "Station | None":
    task = app.tasks.get(rows.TASK_NAME)
    return getattr(task.func, "__self__", None) if task else None


class RunAgain(Exception):
    """The attempt failed, and the job's policy allows another."""

    def __init__(self, wait: float, cause: Failure | str) -> None:
        super().__init__(str(cause))
        self.wait = wait


class _AsToldByJob(BaseRetryStrategy):
    def get_retry_decision(self, *, exception: BaseException, job: Job) -> RetryDecision | None:
        if isinstance(exception, RunAgain):
            return RetryDecision(retry_at=datetime.now(UTC) + timedelta(seconds=exception.wait))
        # A shutdown leaves the job unfinished. Procrastinate itself never retries a cancelled one.
        interrupted = isinstance(exception, JobAborted | asyncio.CancelledError)
        return RetryDecision() if interrupted else None


class Station:
    """Turns the dispatcher's verdicts into the outcomes that Procrastinate knows."""

    def __init__(self, dispatcher: Dispatcher, queues: tuple[str, ...]) -> None:
        self.dispatcher = dispatcher
        self.queues = queues

    async def execute(self, context: JobContext, /, **_: object) -> None:
        if (visit := visit_of(context)) is None:
            raise RunAgain(60, "This worker runs a copy of the app. Use app.replace_connector().")
        args = msgspec.convert(visit.args, rows.Args)
        id = rows.job_id(context.job.id, args.key)
        try:
            verdict = await self._run(context, visit, args, id)
        except asyncio.CancelledError:
            # A shutdown counts as a loss only for a job that must never start twice.
            visit.changes["losses"] = args.losses + self.dispatcher.runs_once(args.body)
            raise JobAborted from None
        if verdict.state is State.SUCCEEDED:
            return
        if (failure := verdict.failure) is None:
            raise JobAborted
        if verdict.state is State.EXPIRED:
            visit.changes["expired"] = True
        else:
            visit.changes["failures"] = (*args.failures, _attempt(args, failure))
        if verdict.state is State.SCHEDULED:
            visit.retry_in = verdict.retry_in
            raise RunAgain(verdict.retry_in, failure)
        raise JobFailed(id, failure.type, failure.message)

    async def _run(self, context: JobContext, visit: Visit, args: rows.Args, id: str) -> Verdict:
        run = partial(
            self.dispatcher.adispatch,
            args.body,
            len(args.failures) + 1,
            id=id,
            losses=args.losses,
            cancelled=lambda: context.abort_reason() is AbortReason.USER_REQUEST,
            executor=JobThreads(visit.worker, context),
        )
        if args.losses != LAST_CHANCE:
            return await run()
        # One at a time, so that a job which kills its worker does not use up others' chances.
        async with visit.worker.quarantine:
            visit.changes["losses"] = args.losses
            if not await visit.amend({"losses": args.losses + 1}):
                raise JobAborted
            return await run()


def _attempt(args: rows.Args, failure: Failure) -> Attempt:
    """The traceback goes only to the log, so that a job's row stays small."""
    error = Failure(failure.type, failure.message)
    if failure.type == Failure.lost("").type:
        return Attempt(args.starts, Outcome.LOST, error=error)
    return Attempt(args.starts + 1, Outcome.FAILED, error=error)
