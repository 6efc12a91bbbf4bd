"""Procrastinate's worker, with what Taskferry jobs need around it."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import msgspec
import procrastinate.worker
import psycopg
from procrastinate import App, JobContext
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import DeleteJobCondition, Job, Status
from procrastinate.middleware import compose, is_async_middleware
from procrastinate.utils import cancel_and_capture_errors
from taskferry import BackendError, Dispatcher, JobFailed, TaskferryError
from taskferry.model.policy import MAX_LOSSES

from taskferry_procrastinate import rows
from taskferry_procrastinate.database import Database, Rows

T = TypeVar("T")

log = logging.getLogger("taskferry.worker")

LAST_CHANCE = MAX_LOSSES - 1

_VISIT = "taskferry"
_BEATS_PER_LEASE = 5
_RECONNECT_PAUSE = 1.0


@dataclass
class Visit:
    """One claim of a Taskferry job by a worker."""

    worker: "Worker"
    number: int | None
    args: dict[str, Any]
    # To be written when the run ends.
    changes: dict[str, object] = field(default_factory=dict)
    retry_in: float | None = None

    async def amend(self, changes: dict[str, object]) -> bool:
        """Change the job's `Args`, and free its dedup key, which a retry must not take again.

        Return whether the job is still this worker's.
        """
        text = msgspec.json.encode(changes).decode()
        return bool(await self.worker.write(rows.AMEND, id=self.number, changes=text))


class JobThreads(Executor):
    """The worker's threads, inside its sync middleware, such as Django's connection cleanup.

    Procrastinate would skip that middleware, because the dispatch task is async.
    """

    def __init__(self, worker: "Worker", context: JobContext) -> None:
        self._worker = worker
        self._context = context

    def submit(self, call: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._worker.threads.submit(self._run, partial(call, *args, **kwargs))

    def _run(self, call: Callable[[], T]) -> T:
        # The outcome goes around the middleware, which might not pass it on.
        outcome: list[T] = []
        worker = self._worker
        compose(worker.sync_middleware, lambda: outcome.append(call()), self._context, worker)()
        return outcome.pop()


def visit_of(context: JobContext) -> Visit | None:
    return context.additional_context.get(_VISIT)


def _is_fault(error: BaseException | None) -> bool:
    """Whether it is an error that waiting for the database would not mend."""
    return error is not None and not isinstance(error.__context__, psycopg.OperationalError)


def _altered(real: T, **changes: object) -> T:
    """A stand-in for `real` with some attributes changed."""

    class StandIn(SimpleNamespace):
        def __getattr__(self, name: str) -> object:
            return getattr(real, name)

    return cast(T, StandIn(**changes))


class Worker(procrastinate.worker.Worker):
    def __init__(self, app: App, dispatcher: Dispatcher, lease: float, /, **options: Any) -> None:
        super().__init__(app=app, **{**app.worker_defaults, **options})
        self._app = app
        self.app = _altered(app, job_manager=_altered(app.job_manager, fetch_job=self._claim))
        self._dispatcher = dispatcher
        self._lease = lease
        self._database = Database(app)
        self._ended = threading.Event()
        # The loop's own pool has fewer threads than most values of --concurrency.
        self.threads = ThreadPoolExecutor(self.concurrency, "taskferry-job")
        self.sync_middleware = [*filterfalse(is_async_middleware, self.task_middleware)]
        self.quarantine = asyncio.Lock()

    async def run(self) -> None:
        # Before any job is taken, fail on a connector that the watch could not use.
        await asyncio.to_thread(self._database.check)
        await asyncio.to_thread(
            self._dispatcher.start, self.queues, self.shutdown_graceful_timeout, self._lease
        )
        watch = partial(self._watch, asyncio.get_running_loop())
        watcher = threading.Thread(target=watch, name="taskferry-watch", daemon=True)
        watcher.start()
        try:
            await super().run()  # type: ignore[no-untyped-call]
        finally:
            self._ended.set()
            await asyncio.to_thread(self._dispatcher.stop)
            await asyncio.to_thread(watcher.join)
            self.threads.shutdown(wait=False)
            self._database.close()

    def stop(self) -> None:
        self._dispatcher.wind_down()
        super().stop()  # type: ignore[no-untyped-call]

    async def _claim(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        """One round trip, where Procrastinate's takes four. This is what sets a worker's pace."""
        found = await self._ask(rows.CLAIM, queues=None if queues is None else list(queues))
        return Job.from_row(dict(zip(rows.CLAIMED, found[0], strict=True))) if found else None

    def _process_job(self, context: JobContext) -> Any:
        job, context = context.job, context.evolve(app=self._app)
        if job.task_name == rows.TASK_NAME:
            visit = context.additional_context[_VISIT] = Visit(self, job.id, dict(job.task_kwargs))
            # Procrastinate logs whatever is left here.
            for name in visit.args.keys() - {"task", "key"}:
                del job.task_kwargs[name]
        return super()._process_job(context)

    def _log_job_outcome(self, **outcome: Any) -> None:  # type: ignore[override]
        # The dispatcher has logged the failure. A second error would reach reporters too.
        if not (visit_of(outcome["context"]) and isinstance(outcome["exc_info"], JobFailed)):
            super()._log_job_outcome(**outcome)

    async def _persist_job_status(self, **outcome: Any) -> None:  # type: ignore[override]
        visit = visit_of(outcome["context"])
        persist = partial(super()._persist_job_status, **outcome)
        if visit is None:
            await self._persevere(persist)
        elif outcome["status"] is Status.SUCCEEDED and not visit.changes:
            # One round trip, where Procrastinate's takes four and would accept a superseded run.
            delete = self.delete_jobs is not DeleteJobCondition.NEVER
            await self.write(rows.SUCCEED, id=visit.number, delete=delete)
            self._job_ids_to_abort.pop(outcome["job"].id, None)
        elif await visit.amend(visit.changes):
            await self._persevere(persist)
            # Procrastinate would notice the retry only at its next poll.
            if visit.retry_in is not None and visit.retry_in < self.fetch_job_polling_interval:
                asyncio.get_running_loop().call_later(visit.retry_in, self._new_job_event.set)

    async def write(self, query: str, **values: object) -> Rows:
        """Run a statement for this worker, however long the database is away."""
        return await self._persevere(partial(self._ask, query, **values))

    def _ask(self, query: str, **values: object) -> Awaitable[Rows]:
        # A slot that runs no job leaves a thread free.
        run = partial(self._database.run, query, {"worker": self.worker_id, **values})
        return asyncio.get_running_loop().run_in_executor(self.threads, run)

    async def _persevere(self, write: Callable[[], Awaitable[T]]) -> T:
        """Wait out an outage: a job left `doing` under a live worker would stay so for ever."""
        while True:
            try:
                return await write()
            except (ConnectorException, BackendError) as error:
                if _is_fault(error) or self._stop_event.is_set():
                    raise
            await asyncio.sleep(_RECONNECT_PAUSE)

    async def _fetch_and_process_jobs(self) -> None:
        while True:
            try:
                await super()._fetch_and_process_jobs()  # type: ignore[no-untyped-call]
                return
            except BackendError as error:
                if _is_fault(error):
                    raise
            await asyncio.sleep(_RECONNECT_PAUSE)
            # The fetch may have claimed a job, and only its answer been lost.
            running = [context.job.id for context in self._running_jobs.values()]
            await self.write(rows.RELEASE, running=running)

    async def _monitor_side_tasks(self, side_tasks: list[asyncio.Task[Any]]) -> None:
        """Restart the listener and the rest after an outage. Procrastinate would stop instead."""
        while True:
            done, _ = await asyncio.wait(side_tasks, return_when=asyncio.FIRST_EXCEPTION)
            if faulty := [task for task in done if _is_fault(task.exception())]:
                await super()._monitor_side_tasks(faulty)
                return
            # The watch reports the outage, once.
            await cancel_and_capture_errors([task for task in side_tasks if not task.done()])
            side_tasks.clear()
            await asyncio.sleep(_RECONNECT_PAUSE)
            side_tasks += self._start_side_tasks()
            self._new_job_event.set()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """Show that this worker lives, and requeue the jobs of those that do not.

        Procrastinate's own heartbeat stops while the loop is blocked, and during a shutdown.
        """
        wary_until = 0.0
        while not self._ended.wait(self._lease / _BEATS_PER_LEASE):
            try:
                self._database.run(rows.HEARTBEAT, {"worker": self.worker_id})
                if time.monotonic() >= wary_until and self._recover():
                    loop.call_soon_threadsafe(self._new_job_event.set)
            except TaskferryError as error:
                if time.monotonic() >= wary_until:
                    log.error("This worker has lost its database, and will keep trying. %s", error)
                # The outage has silenced every worker, so let the others speak up first.
                wary_until = time.monotonic() + self._lease

    def _recover(self) -> bool:
        values = {"lease": self._lease, "last_chance": LAST_CHANCE}
        stalled = self._database.run(rows.RECOVER, values)
        for number, key, task in stalled:
            log.warning("Job %s (%s) has lost its worker.", rows.job_id(number, key), task)
        return bool(stalled)
