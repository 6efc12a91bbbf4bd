"""Taskferry's own worker."""

import contextlib
import logging
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taskferry.model import text
from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import ConfigError, WorkerError
from taskferry.model.options import queue_names
from taskferry.store.store import Store
from taskferry.worker.setup import Settings, Setup
from taskferry.worker.supervisor import Supervisor

log = logging.getLogger("taskferry.worker")

_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


class Worker:
    """Runs a store's jobs. Make one with `runtime.worker()`."""

    def __init__(self, setup: Setup, store: Store, settings: Settings) -> None:
        self._setup = setup
        self._store = store
        self._settings = settings
        self._supervisor: Supervisor | None = None
        self._graces: list[float] = []
        if not settings.processes:
            timed = any("timeout" in each.defaults for each in setup.runner.registry.tasks())
            log.log(
                logging.WARNING if timed else logging.INFO,
                "With processes=0 jobs run in threads, which cannot be killed: a timeout fails a "
                "sync job but does not stop it. Use processes=1 or more to stop it too.",
            )

    def run(self, burst: bool = False, *, once: bool = False) -> None:
        """Work until `stop`, SIGTERM or Ctrl-C. A second signal cuts the grace period short.

        With `burst`, return once nothing is running, due or waiting for a retry. `once` also
        returns after one attempt of one job.
        """
        if self._supervisor:
            raise WorkerError("This worker is already running. Make another with runtime.worker().")
        # A store that cannot be used at all is an error now, not an outage to wait out.
        self._store.read(lambda db: None)
        self._supervisor = supervisor = Supervisor(self._setup, self._store, self._settings)
        try:
            for grace in self._graces:
                supervisor.stop(grace)
            with self._stopping_on_signals():
                supervisor.run(burst=burst, once=once)
        finally:
            self._supervisor = None
            self._graces.clear()

    def stop(self, grace: Duration | None = None) -> None:
        """Ask `run` to return, from any thread.

        Running jobs have `grace` to finish, by default the worker's own, and then go back.
        """
        self._graces.append(self._settings.grace if grace is None else seconds(grace, "grace"))
        if supervisor := self._supervisor:
            supervisor.stop(min(self._graces, default=0))

    @contextlib.contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def handle(*_: Any) -> None:
            self.stop(0 if self._graces else None)
            if len(self._graces) == 1 and self._supervisor:
                grace = self._settings.grace
                message = "Stopping. Running jobs have %g s to finish; signal again to stop now."
                self._supervisor.post(lambda: log.info(message, grace))

        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        before = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)


def check_settings(
    *,
    name: str | None,
    queues: Iterable[str] | str | None,
    processes: int,
    threads: int,
    coroutines: int,
    grace: Duration,
    lease: Duration,
    max_jobs: int | None,
    max_memory: int | str | None,
    load: Callable[[], Setup],
) -> Settings:
    """Check the options of `runtime.worker()`."""
    counts = {"threads": threads, "coroutines": coroutines, "max_jobs": max_jobs}
    for key, value in {"processes": processes, **counts}.items():
        least = int(key in counts)
        if (type(value) is not int or value < least) and (key, value) != ("max_jobs", None):
            raise ConfigError(f"{key}={value!r} must be a whole number, {least} or more.")
    if not processes and (max_jobs or max_memory):
        raise ConfigError(
            "max_jobs and max_memory replace child processes. Set processes=1 or more."
        )
    if seconds(lease, "lease") < 0.1:
        raise ConfigError(f"lease={lease!r} is too short to renew. Give at least 0.1 s.")
    return Settings(
        name=None if name is None else text.name(name, "name").strip(),
        queues=tuple(dict.fromkeys(queue_names(queues))) or None,
        processes=processes,
        threads=threads,
        coroutines=coroutines,
        grace=seconds(grace, "grace"),
        lease=seconds(lease, "lease"),
        max_jobs=max_jobs,
        max_memory=None if max_memory is None else _size(max_memory),
        load=load,
    )


def _size(value: int | str) -> int:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmg])i?)?b?", str(value).strip().lower())
    size = int(float(parts[1]) * _BYTES[parts[2] or ""]) if parts else 0
    if size < _BYTES["m"]:
        raise ConfigError(
            f"max_memory={value!r} must be at least 1 MB: bytes, or text such as '500MB' or '2GB'."
        )
    return size
