"""Code that wraps each submit and each run, on every backend."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext

from msgspec import Struct

from taskferry.model.claim import Incident
from taskferry.model.errors import ConfigError
from taskferry.model.job import Outcome
from taskferry.model.names import import_object
from taskferry.run.context import RunningJob

log = logging.getLogger("taskferry.worker")
# Apart, so that error reporters can ignore what they report themselves.
job_log = logging.getLogger("taskferry.worker.jobs")


class Submission(Struct):
    """One `submit`, `map` or workflow. `headers` reach each of its jobs as `job.headers`.

    For a workflow, `task` is its name and `queue` is that of its first step. `ids` is filled in
    once the jobs are written.
    """

    task: str
    queue: str
    backend: str
    count: int
    headers: dict[str, str] = {}
    ids: Sequence[str] = ()


class Middleware:
    """Override what you need. Being context managers, the wrappers serve sync and async alike."""

    def around_submit(self, submission: Submission) -> AbstractContextManager[object]:
        """Wrap a submit. Raising before it refuses the jobs."""
        return nullcontext()

    def around_run(self, job: RunningJob) -> AbstractContextManager[object]:
        """Wrap an attempt. The task's exception passes through it."""
        return nullcontext()

    def on_start(self) -> None:
        """Called once in each process that runs jobs, before the first."""

    def on_stop(self) -> None:
        """Called after the last job of a process that stops in good order."""

    def before_decode(self) -> None:
        """Called on a job's thread before its arguments are rebuilt."""

    def on_incident(self, incident: Incident) -> None:
        """Called for what `around_run` cannot see: timeouts, lost workers and unreadable jobs."""


_HOOKS = [name for name in vars(Middleware) if not name.startswith("_")]


def load_middleware(entries: Iterable[object]) -> tuple[Middleware, ...]:
    """Accept instances, classes and import paths of either."""
    loaded = []
    for entry in entries:
        found = import_object(entry)
        found = found() if isinstance(found, type) and issubclass(found, Middleware) else found
        if not isinstance(found, Middleware):
            raise ConfigError(
                f"Middleware {entry!r} must subclass taskferry.Middleware "
                f"and override any of: {', '.join(_HOOKS)}."
            )
        loaded.append(found)
    return tuple(loaded)


def nested(
    middleware: Sequence[Middleware], around: Callable[[Middleware], AbstractContextManager[object]]
) -> AbstractContextManager[object]:
    """Each one's context, with the first as the outermost. Use it at once, in a `with`."""
    if len(middleware) == 1:
        return around(middleware[0])
    with ExitStack() as stack:
        for each in middleware:
            stack.enter_context(around(each))
        return stack.pop_all()


def announce(incident: Incident, middleware: Iterable[Middleware]) -> None:
    """Log a setback, and tell middleware of those that no exception showed it."""
    failure = incident.failure
    what = f"Job {incident.id} ({incident.task}), attempt {incident.attempt},"
    if failure is None:
        job_log.info("%s was %s.", what, incident.outcome)
        return
    detail = failure.traceback.rstrip() or str(failure)
    if incident.retry_in is None:
        job_log.error("%s failed and will not run again. %s", what, detail)
    else:
        job_log.warning("%s failed and runs again in %.1f s. %s", what, incident.retry_in, detail)
    if failure.permanent or incident.outcome is not Outcome.FAILED:
        for each in middleware:
            try:
                each.on_incident(incident)
            except Exception:
                log.exception("Middleware %r could not report job %s.", each, incident.id)
