"""Errors and traces for Sentry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from taskferry.integrations.reporter import (
    Reporter,
    command_line,
    describe,
    needs_extra,
    span_attributes,
)
from taskferry.model.claim import Incident
from taskferry.model.errors import ConfigError
from taskferry.model.failure import Failure
from taskferry.model.text import redact
from taskferry.run.context import RunningJob
from taskferry.run.middleware import Submission, job_log

with needs_extra("sentry"):
    import sentry_sdk
    from sentry_sdk.integrations.logging import ignore_logger_for_events
    from sentry_sdk.traces import Span
    from sentry_sdk.utils import event_from_exception

_TRACE = "sentry-trace"
# Not "baggage", which OpenTelemetry writes too.
_BAGGAGE = "sentry-baggage"
_COMMAND = "process.command_args"
_MECHANISM = {"type": "taskferry", "handled": False}


class SentryMiddleware(Reporter):
    """Reports failed attempts to Sentry, and continues the submit's trace in the job.

    Where the application has not called `sentry_sdk.init`, this does, with `options` and
    `SENTRY_DSN`. `include_locals` sends local variables, and with them the job's arguments.
    """

    def __init__(self, *, include_locals: bool = False, **options: Any) -> None:
        super().__init__()
        self._include_locals = include_locals
        self._options = options
        # The worker logs each failure too, which would make a second event.
        ignore_logger_for_events(job_log.name)

    def connect(self) -> None:
        if sentry_sdk.is_initialized():
            return
        if not (self._options.get("dsn") or os.environ.get("SENTRY_DSN")):
            raise ConfigError("Set SENTRY_DSN, give dsn=, or call sentry_sdk.init() on import.")
        sentry_sdk.init(**self._options)

    @contextmanager
    def submitting(self, submission: Submission) -> Iterator[None]:
        # In a scope of its own, since concurrent coroutines may share their caller's.
        with sentry_sdk.new_scope(), _span("queue.publish", submission) as span:
            headers = {_TRACE: sentry_sdk.get_traceparent(), _BAGGAGE: sentry_sdk.get_baggage()}
            submission.headers |= {name: value for name, value in headers.items() if value}
            yield
            span.set_attributes(dict(span_attributes(submission)))

    @contextmanager
    def running(self, job: RunningJob) -> Iterator[None]:
        with self._scope(job, job.headers), _span("queue.process", job):
            yield

    def report_error(self, error: BaseException) -> None:
        sentry_sdk.capture_event(*event_from_exception(error, mechanism=dict(_MECHANISM)))

    def report_incident(self, incident: Incident, failure: Failure) -> None:
        value = {"type": failure.type, "value": failure.message, "mechanism": dict(_MECHANISM)}
        with self._scope(incident, {}):
            sentry_sdk.capture_event(
                {
                    "level": "error",
                    "exception": {"values": [value]},
                    # There is no stack to group by.
                    "fingerprint": ["taskferry", incident.task, failure.type],
                }
            )

    def flush(self) -> None:
        sentry_sdk.flush()

    @contextmanager
    def _scope(self, job: RunningJob | Incident, headers: dict[str, str]) -> Iterator[None]:
        with sentry_sdk.isolation_scope() as scope:
            scope.clear_breadcrumbs()
            scope.add_event_processor(self._scrub)
            scope.set_context("job", describe(job))
            scope.set_tags({"task": job.task, "queue": job.queue, "job_id": job.id})
            # Whatever span is open here belongs to the engine, or to an inline job's submit.
            current = sentry_sdk.get_current_scope()
            current.span = None
            current.set_transaction_name(job.task, "task")
            sentry_sdk.continue_trace(
                {_TRACE: headers.get(_TRACE), "baggage": headers.get(_BAGGAGE)}
            )
            yield

    def _scrub(self, event: Any, _hint: object) -> Any:
        extra = event.get("extra", {})
        if "sys.argv" in extra:
            extra["sys.argv"] = command_line()
        errors = event.get("exception", {}).get("values", [])
        for error in errors:
            error["value"] = redact(error.get("value") or "")
        if not self._include_locals:
            for each in errors + event.get("threads", {}).get("values", []):
                for frame in (each.get("stacktrace") or {}).get("frames", []):
                    frame.pop("vars", None)
            # Sentry's own integrations attach the engine's message, which holds the arguments.
            extra.pop("celery-job", None)
            event.get("contexts", {}).pop("dramatiq", None)
        return event


def _span(operation: str, subject: Submission | RunningJob) -> Span:
    attributes = {"sentry.op": operation, **span_attributes(subject)}
    span: Span = sentry_sdk.start_span(name=subject.task, attributes=attributes)
    if _COMMAND in span.get_attributes():
        span.set_attribute(_COMMAND, command_line())
    return span
