"""What an adapter implements to put Taskferry jobs on an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from msgspec import Struct

from taskferry.model.capability import Capability
from taskferry.model.errors import UnsupportedCapability
from taskferry.model.job import Job
from taskferry.model.state import State

if TYPE_CHECKING:
    import asyncio

# An async submit does its I/O on another thread. An async `connection=` belongs to this loop.
calling_loop: ContextVar["asyncio.AbstractEventLoop | None"] = ContextVar("loop", default=None)


class Parcel(Struct, frozen=True):
    """Messages to send, all with the same options.

    Each body is ASCII text for the worker to hand to `Dispatcher.dispatch`. An option is set only
    if the backend lists its capability.
    """

    ids: Sequence[str]
    bodies: Sequence[str]
    task: str
    queue: str
    delay: float = 0.0
    priority: int = 0
    dedup_key: str | None = None
    connection: object = None
    expires_at: float | None = None


class Launch(Struct, frozen=True, kw_only=True):
    """A request to start an engine's own worker. None leaves a choice to the engine.

    `bootstrap` is a pickled callable that builds the runtime in any process, and `backend` names
    the entry of that runtime to serve.
    """

    bootstrap: bytes
    backend: str
    queues: tuple[str, ...] | None = None
    processes: int | None = None
    threads: int | None = None
    grace: float | None = None

    def supervise(self, command: "Callable[[Launch], int]") -> int:
        """Call a top-level function with this request in a fresh process, and return its code.

        Signals that ask this process to stop reach it as SIGTERM. Nothing it starts outlives this.
        """
        from taskferry.launcher import supervise

        return supervise(command, self)


class Backend(ABC):
    """An engine, as producers see it.

    The class is called with the options of its `backends` entry, and must connect to nothing
    until it is used. Its methods are called from any thread, and after forks.
    """

    capabilities: frozenset[Capability] = frozenset(
        {Capability.SUBMIT, Capability.DELAY, Capability.RETRY}
    )

    @abstractmethod
    def send(self, parcel: Parcel) -> Sequence[str] | None:
        """Return once the engine has every message, or raise `BackendError`.

        A backend with `STATE` may return ids of its own, to be used in place of the parcel's.
        """

    def check_queue(self, queue: str) -> None:  # noqa: B027
        """Raise `InvalidOption` if no worker could ever receive from this queue."""

    def dispatcher(self) -> object:
        """The worker's `Dispatcher`, if it is in reach, so that their stores can be compared."""
        return None

    def lookup(self, id: str) -> Job | None:
        """With `STATE`: the job, or None if the engine does not know it.

        Give the message's body as its `contents`, and what only the body says is filled in.
        """
        raise UnsupportedCapability(f"{type(self).__name__} does not implement lookup().")

    def cancel(self, id: str) -> State | None:
        """With `CANCEL`: cancel the job or ask it to stop. Return its state, or None if unknown."""
        raise UnsupportedCapability(f"{type(self).__name__} does not implement cancel().")

    def launch(self, request: Launch) -> int:
        """Run the engine's worker until it stops, and return its exit code."""
        raise UnsupportedCapability(
            f"Jobs on backend {request.backend!r} are run by that engine's own worker. "
            "Start it with the engine's command."
        )

    def close(self) -> None:  # noqa: B027
        """Release connections. The backend may be used again afterwards."""
