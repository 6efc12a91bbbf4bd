"""Every error Taskferry raises. Each message names the cause, and the remedy if there is one."""

from collections.abc import Iterable


class TaskferryError(Exception):
    """The root of all Taskferry errors."""


class ConfigError(TaskferryError, ValueError):
    """A runtime, backend or worker is configured wrongly."""


class InvalidOption(TaskferryError, ValueError):
    """A job option, schedule or filter has an unknown name or an unusable value."""


class UnsupportedCapability(TaskferryError):
    """The backend cannot do what was asked."""


class BackendError(TaskferryError):
    """The database or broker could not be reached, or refused the operation."""


class SchemaError(BackendError):
    """The database's tables are missing, older or newer than this version expects."""


class WorkerError(TaskferryError):
    """A worker cannot start."""


class BadJob(TaskferryError):
    """The job itself is at fault, so running it again cannot help."""


class TaskNotFound(BadJob):
    """A task name does not lead to a function."""


class TaskNotAllowed(BadJob):
    """A task name leads outside the `@task` functions and `allowed_modules`."""


class InvalidArguments(BadJob, TypeError):
    """The arguments do not fit the task's signature."""


class EncodeError(BadJob):
    """A value would not arrive equal and of the same type."""


class PayloadTooLarge(EncodeError):
    """A job or result is past the size limit."""


class DecodeError(BadJob):
    """Stored or received bytes are not a job or a result."""


class BadSignature(DecodeError):
    """A signature is missing, or matches none of the `signing_keys`."""


class JobNotFound(TaskferryError, LookupError):
    """No job or group has this id."""


class ScheduleNotFound(TaskferryError, LookupError):
    """No schedule has this name."""


class JobFailed(TaskferryError):
    """The job ended in failure. `type`, `message` and `traceback` describe the remote error."""

    def __init__(self, id: str, type: str, message: str, traceback: str = "") -> None:
        super().__init__(id, type, message, traceback)
        self.id = id
        self.type = type
        self.message = message
        self.traceback = traceback

    def __str__(self) -> str:
        summary = f"Job {self.id} failed with {self.type}: {self.message}"
        return f"{summary}\n\n{self.traceback.rstrip()}" if self.traceback else summary


class JobCancelled(TaskferryError):
    """The job was cancelled, so it has no result."""


class JobSkipped(TaskferryError):
    """A parent of the job did not succeed, so it never ran."""


class JobExpired(TaskferryError):
    """The job did not start before its `expires` deadline."""


class WaitTimeout(TaskferryError, TimeoutError):
    """The job had not finished when the wait ended. The job itself is unaffected."""


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or lists them all."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(str(word).strip().lower(), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."
