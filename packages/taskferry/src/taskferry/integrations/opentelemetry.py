"""Traces for OpenTelemetry."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from taskferry.integrations.reporter import Reporter, describe, needs_extra, span_attributes
from taskferry.model.claim import Incident
from taskferry.model.failure import Failure
from taskferry.model.text import redact
from taskferry.run.context import RunningJob
from taskferry.run.middleware import Submission

with needs_extra("opentelemetry"):
    from opentelemetry import context, propagate, trace
    from opentelemetry.trace import Span, SpanKind, StatusCode

_FLUSH_MS = 2000

# A proxy until the application sets its provider.
_tracer = trace.get_tracer("taskferry")


class OpenTelemetryMiddleware(Reporter):
    """One trace from submit to run, through the global tracer provider and propagator."""

    @contextmanager
    def submitting(self, submission: Submission) -> Iterator[None]:
        with _span("send", SpanKind.PRODUCER, submission) as span:
            propagate.inject(submission.headers)
            try:
                yield
            except Exception as error:
                self.report_error(error)
                raise
            span.set_attributes(span_attributes(submission))

    @contextmanager
    def running(self, job: RunningJob) -> Iterator[None]:
        with _continuing(job.headers), _span("process", SpanKind.CONSUMER, job) as span:
            yield
            if job.stop_requested or job.stop_noticed:
                span.set_attribute("taskferry.stopped", True)

    def report_error(self, error: BaseException) -> None:
        _mark(trace.get_current_span(), Failure.of(error))

    def report_incident(self, incident: Incident, failure: Failure) -> None:
        with _continuing({}), _span("settle", SpanKind.INTERNAL, incident) as span:
            about = describe(incident)
            for name in ("outcome", "will_retry"):
                span.set_attribute(f"taskferry.{name}", about[name])
            _mark(span, failure)

    def flush(self) -> None:
        # Only an SDK's provider has anything to flush.
        if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            force_flush(_FLUSH_MS)


@contextmanager
def _continuing(headers: dict[str, str]) -> Iterator[None]:
    """Take the trace and baggage from `headers` alone, whatever this thread was doing."""
    token = context.attach(propagate.extract(headers, context.Context()))
    try:
        yield
    finally:
        context.detach(token)


def _span(
    operation: str, kind: SpanKind, subject: Submission | RunningJob | Incident
) -> AbstractContextManager[Span]:
    return _tracer.start_as_current_span(
        f"{operation} {subject.task}",
        kind=kind,
        attributes={
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
            **span_attributes(subject),
        },
        record_exception=False,
        set_status_on_exception=False,
    )


def _mark(span: Span, failure: Failure) -> None:
    span.set_status(StatusCode.ERROR, redact(str(failure)))
    span.set_attribute("error.type", failure.type)
    details = {"type": failure.type, "message": failure.message, "stacktrace": failure.traceback}
    span.add_event(
        "exception", {f"exception.{name}": redact(text) for name, text in details.items() if text}
    )
