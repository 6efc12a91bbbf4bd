"""What operators are told about queues and workers."""

from collections import Counter
from datetime import datetime

from msgspec import Struct

from taskferry.model.state import State


class Stats(Struct, frozen=True):
    """Job counts. `stats[State.FAILED]` or `stats["failed"]` sums one state over all queues."""

    queues: dict[str, dict[State, int]]
    paused: tuple[str, ...] = ()

    @property
    def queue_names(self) -> list[str]:
        """Every queue that has jobs or is paused, in order."""
        return sorted({*self.queues, *self.paused})

    @property
    def states(self) -> dict[State, int]:
        """The count in every state, zeros included."""
        totals: Counter[State] = sum(map(Counter, self.queues.values()), Counter())
        return {state: totals[state] for state in State}

    @property
    def total(self) -> int:
        return sum(self.states.values())

    def __getitem__(self, state: State | str) -> int:
        return self.states[State.parse(state)]


class WorkerInfo(Struct, frozen=True, kw_only=True):
    """A worker, as of its last heartbeat.

    `queues` is None if it serves them all. `memory` is in bytes, child processes included.
    `alive` is false once its lease has run out.
    """

    id: str
    host: str
    pid: int
    queues: tuple[str, ...] | None
    slots: int
    running: tuple[str, ...]
    memory: int | None
    started_at: datetime
    heartbeat_at: datetime
    alive: bool

    def serves(self, queue: str) -> bool:
        return self.alive and (self.queues is None or queue in self.queues)


class FailureGroup(Struct, frozen=True, kw_only=True):
    """Failed jobs of one task that ended with one type of error. `message` is the latest."""

    task: str
    type: str
    message: str
    count: int
    latest_id: str
    latest_at: datetime
