"""Errors for Rollbar."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from taskferry.integrations.reporter import Reporter, command_line, describe, needs_extra
from taskferry.model.claim import Incident
from taskferry.model.errors import ConfigError
from taskferry.model.failure import Failure
from taskferry.model.text import redact
from taskferry.run.context import RunningJob
from taskferry.run.middleware import job_log

with needs_extra("rollbar"):
    import rollbar
    from rollbar.lib import events

# The job that reports are about, and whether they may hold local variables.
_subject: ContextVar[tuple[RunningJob | Incident, bool]] = ContextVar("taskferry_rollbar")


class RollbarMiddleware(Reporter):
    """Reports failed attempts to Rollbar.

    Where the application has not called `rollbar.init`, this does, with `options` and
    `ROLLBAR_ACCESS_TOKEN`. `include_locals` sends local variables, and with them the job's
    arguments.
    """

    def __init__(self, *, include_locals: bool = False, **options: Any) -> None:
        super().__init__()
        self._include_locals = include_locals
        self._options = options
        job_log.addFilter(_watch_payloads)

    def connect(self) -> None:
        if rollbar._initialized:
            return
        options: dict[str, Any] = {
            "access_token": os.environ.get("ROLLBAR_ACCESS_TOKEN", "").strip(),
            "allow_logging_basic_config": False,
            **self._options,
        }
        if not options["access_token"]:
            raise ConfigError(
                "Set ROLLBAR_ACCESS_TOKEN, give the access_token option, "
                "or call rollbar.init() on import."
            )
        rollbar.init(**options)

    @contextmanager
    def running(self, job: RunningJob | Incident) -> Iterator[None]:
        _watch_payloads()
        token = _subject.set((job, self._include_locals))
        try:
            yield
        finally:
            _subject.reset(token)

    def report_error(self, error: BaseException) -> None:
        rollbar.report_exc_info((type(error), error, error.__traceback__))

    def report_incident(self, incident: Incident, failure: Failure) -> None:
        with self.running(incident):
            rollbar.report_message(
                redact(str(failure)),
                payload_data={"fingerprint": f"{incident.task} {failure.type}"},
            )

    def flush(self) -> None:
        _wait()


# Rollbar sends on threads that are daemons whenever the reporting thread is one, as a worker's are.
@atexit.register
def _wait() -> None:
    if rollbar._initialized:
        rollbar.wait()  # type: ignore[no-untyped-call]


def _watch_payloads(_record: logging.LogRecord | None = None) -> bool:
    """`rollbar.init` forgets its handlers, so this runs ahead of each job and each log line."""
    events.add_payload_handler(_edit)
    return True


def _edit(payload: dict[str, Any], **_: object) -> dict[str, Any] | bool:
    data = payload["data"]
    custom = data.get("custom") or {}
    # The worker logs each failure too, which a RollbarHandler would make a second item.
    if isinstance(record := custom.get("record"), dict) and record.get("name") == job_log.name:
        return False
    if (subject := _subject.get(None)) is None:
        return payload
    job, include_locals = subject
    data["custom"] = {**custom, "job": describe(job)}
    data["context"] = job.task
    data["server"]["argv"] = command_line()
    body = data["body"]
    for trace in [body["trace"]] if "trace" in body else body.get("trace_chain", ()):
        trace["exception"]["message"] = redact(trace["exception"]["message"])
        for frame in () if include_locals else trace["frames"]:
            for key in ("locals", "argspec", "varargspec", "keywordspec"):
                frame.pop(key, None)
    return payload
