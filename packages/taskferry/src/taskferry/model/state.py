"""Where a job is in its life."""

from enum import StrEnum

from taskferry.model.errors import InvalidOption, suggestion


class State(StrEnum):
    """`WAITING` is for parents, `SCHEDULED` for a delay or backoff, `QUEUED` for a worker."""

    WAITING = "waiting"
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    SKIPPED = "skipped"

    @property
    def finished(self) -> bool:
        """Whether the job stays as it is unless someone requeues it."""
        return self in FINISHED

    @classmethod
    def parse(cls, text: object) -> "State":
        """Read a state's name in any case."""
        name = str(text).strip().lower()
        try:
            return cls("cancelled" if name == "canceled" else name)
        except ValueError:
            known = (state.value for state in cls)
            raise InvalidOption(f"{text!r} is not a job state. {suggestion(name, known)}") from None


UNFINISHED = frozenset({State.WAITING, State.SCHEDULED, State.QUEUED, State.RUNNING})
FINISHED = frozenset(State) - UNFINISHED
REQUEUEABLE = frozenset({State.FAILED, State.CANCELLED, State.EXPIRED})
