"""What the reporters share: which setbacks count, and that reporting can break nothing."""

import logging
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from types import TracebackType

from taskferry.model.claim import Incident
from taskferry.model.errors import ConfigError, JobExpired
from taskferry.model.failure import Failure
from taskferry.model.job import Outcome
from taskferry.model.text import redact
from taskferry.run.canary import CanaryRetry
from taskferry.run.context import RunningJob
from taskferry.run.middleware import Middleware, Submission
from taskferry.run.runner import failure_of

log = logging.getLogger("taskferry.integrations")

_connecting = threading.RLock()


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an SDK."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"taskferry.integrations.{extra} needs the {extra!r} extra ({error}). "
            f"Install it from Taskferry's checkout: pip install '.[{extra}]'"
        ) from error


def describe(job: RunningJob | Incident) -> dict[str, str | int]:
    """All that a report says about its job."""
    about: dict[str, str | int] = {
        "id": job.id,
        "task": job.task,
        "queue": job.queue,
        "attempt": job.attempt,
    }
    if isinstance(job, Incident):
        about |= {"outcome": job.outcome.value, "will_retry": job.retry_in is not None}
    return about


def command_line() -> list[str]:
    """In place of the one that SDKs send, which may hold a password or a job's arguments."""
    return sys.argv[:1]


def span_attributes(subject: Submission | RunningJob | Incident) -> dict[str, str | int]:
    """The messaging attributes that OpenTelemetry defines and Sentry also reads."""
    attributes: dict[str, str | int] = {
        "messaging.system": "taskferry",
        "messaging.destination.name": subject.queue,
        "taskferry.task": subject.task,
    }
    if not isinstance(subject, Submission):
        attributes |= {"messaging.message.id": subject.id, "taskferry.attempt": subject.attempt}
    elif subject.count != 1:
        attributes["messaging.batch.message_count"] = subject.count
    elif subject.ids:
        attributes["messaging.message.id"] = subject.ids[0]
    return attributes


class Reporter(Middleware, ABC):
    """Reports each failed attempt once. Whatever a subclass raises is logged, and goes no further.

    An instance holds only its settings, so that it can be sent to child processes.
    """

    def __init__(self) -> None:
        self._complaints: set[tuple[str, type]] = set()

    def connect(self) -> None:
        """Set the SDK up, unless the application has. Called before each use."""

    def submitting(self, submission: Submission) -> AbstractContextManager[object]:
        """The SDK's context for a submit."""
        return nullcontext()

    @abstractmethod
    def running(self, job: RunningJob) -> AbstractContextManager[object]:
        """The SDK's context for an attempt. It sees only the errors that are to be reported."""

    @abstractmethod
    def report_error(self, error: BaseException) -> None:
        """Report the task's exception, from within `running`."""

    @abstractmethod
    def report_incident(self, incident: Incident, failure: Failure) -> None:
        """Report a failure that raised nothing in the task."""

    @abstractmethod
    def flush(self) -> None:
        """Wait a short while for pending reports to go out."""

    def around_submit(self, submission: Submission) -> AbstractContextManager[object]:
        return _Shield(self, partial(self.submitting, submission), None)

    def around_run(self, job: RunningJob) -> AbstractContextManager[object]:
        return _Shield(self, partial(self.running, job), job)

    def on_start(self) -> None:
        self._prepare()

    def on_stop(self) -> None:
        with self._guard("send its last reports"):
            self.flush()

    def on_incident(self, incident: Incident) -> None:
        if incident.failure and _is_a_fault(incident, incident.failure):
            self._prepare()
            with self._guard("report an incident"):
                self.report_incident(incident, incident.failure)

    def _prepare(self) -> None:
        with self._guard("start"), _connecting:
            self.connect()

    @contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Once for each kind, since a broken SDK would otherwise complain about every job.
            if (complaint := (action, type(error))) not in self._complaints:
                self._complaints.add(complaint)
                name, why = type(self).__name__, redact(str(Failure.of(error)))
                log.warning("%s could not %s, but jobs go on. %s", name, action, why)


class _Shield:
    """Enters an SDK's context so that it can neither raise an error nor swallow one."""

    def __init__(
        self,
        reporter: Reporter,
        context: Callable[[], AbstractContextManager[object]],
        job: RunningJob | None,
    ) -> None:
        self._reporter = reporter
        self._context = context
        self._job = job
        self._stack = ExitStack()

    def __enter__(self) -> None:
        self._reporter._prepare()
        with self._reporter._guard("begin a trace"):
            self._stack.enter_context(self._context())

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None and self._job is not None:
            with self._reporter._guard("report an error"):
                if _is_the_tasks_fault(error, self._job):
                    self._reporter.report_error(error)
                else:
                    kind = error = trace = None
        with self._reporter._guard("end a trace"):
            self._stack.__exit__(kind, error, trace)


def _is_the_tasks_fault(error: BaseException, job: RunningJob) -> bool:
    # A stopped job raises CancelledError or whatever it likes. If a timeout stopped it, that
    # arrives as an incident, and so do arguments that do not fit.
    if job.stop_requested or job.stop_noticed:
        return False
    if isinstance(error, KeyboardInterrupt | GeneratorExit | CanaryRetry):
        return False
    return not failure_of(error, job).permanent


def _is_a_fault(incident: Incident, failure: Failure) -> bool:
    if incident.outcome is Outcome.INTERRUPTED:
        # A shutdown is routine, unless it cost the job its only attempt.
        return incident.retry_in is None
    return failure.type != JobExpired.__name__
