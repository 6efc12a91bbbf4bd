"""What a worker needs from a runtime, and how it is to behave."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from taskferry.backend import Backend
from taskferry.model.capability import Capability
from taskferry.model.policy import DEFAULT_ATTEMPTS
from taskferry.model.state import State
from taskferry.run.runner import Runner
from taskferry.store.store import Store


class Setup(Struct, frozen=True, kw_only=True):
    """One backend of a runtime. It has a store, an engine, or both."""

    name: str
    capabilities: frozenset[Capability]
    runner: Runner
    store: Store | None = None
    engine: Backend | None = None
    keep: Mapping[State, float] = {}


class Settings(Struct, frozen=True, kw_only=True):
    """Checked worker options. `load` is picklable, and rebuilds the setup in a child process."""

    name: str | None = None
    queues: tuple[str, ...] | None = None
    processes: int = 0
    threads: int = 1
    coroutines: int = 1000
    grace: float = 25.0
    lease: float = 15.0
    max_jobs: int | None = None
    max_memory: int | None = None
    default_attempts: int = DEFAULT_ATTEMPTS
    load: Callable[[], Setup] | None = None
