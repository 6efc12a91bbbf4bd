"""What the conformance suite needs to know of a backend, and how it watches jobs."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pytest

from taskferry import Capability, Handle, Runtime, system
from taskferry.testing.conformance import tasks

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """A backend under test. It is the runtime's default, and holds no jobs yet.

    `start_worker` starts the real worker command with `start_new_session=True`. That worker allows
    the module `TASKS`, serves `QUEUES`, and runs at least four jobs at once. It is None if jobs run
    at submit. `connect` opens a DB-API connection for `connection=`. `patience` bounds every wait,
    the recovery of a killed worker's job included.
    """

    runtime: Runtime
    start_worker: Callable[[], subprocess.Popen[Any]] | None = None
    connect: Callable[[], Any] | None = None
    patience: float = 90.0


class Stage:
    """A deployment and its one worker, which tests share."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.runtime = deployment.runtime
        self.patience = deployment.patience
        self._worker: subprocess.Popen[Any] | None = None

    def has(self, capability: Capability) -> bool:
        return capability in self.runtime.capabilities()

    def start(self) -> None:
        if self._worker is None and self.deployment.start_worker:
            self._worker = self.deployment.start_worker()

    def kill(self) -> None:
        if self._worker:
            system.kill_process_group(self._worker.pid)
            self._worker.wait()
            self._worker = None

    def until(self, condition: Callable[[], T]) -> T:
        """Wait, with the worker running, for the condition to be true, and return its value."""
        self.start()
        give_up = time.monotonic() + self.patience
        while not (value := condition()):
            if self._worker and self._worker.poll() is not None:
                code, self._worker = self._worker.returncode, None
                pytest.fail(f"The worker exited with code {code}.")
            if time.monotonic() > give_up:
                pytest.fail(f"Still waiting after {self.patience:g} s.")
            time.sleep(0.01)
        return value

    def finished(self, handle: Handle[T]) -> Handle[T]:
        self.until(lambda: handle.status().finished)
        return handle

    def flush(self, log: "Log", delay: float = 0.3) -> None:
        """See a later job through, by which time any job that was going to run has done so."""
        marker = log.beside(f"flush-{time.monotonic_ns()}")
        wait = delay if self.has(Capability.DELAY) else None
        self.runtime.tasks.submit(tasks.echo, marker.path, delay=wait)
        self.until(marker.events)


class Log:
    """The file in which one test's tasks note their runs."""

    def __init__(self, path: str) -> None:
        self.path = path

    def beside(self, suffix: str) -> "Log":
        return Log(f"{self.path}.{suffix}")

    def events(self, kind: str | None = "start", least: int = 1) -> list[dict[str, Any]]:
        """The events of a kind, or none while there are fewer than `least`."""
        path = Path(self.path)
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        found = [event for event in map(json.loads, lines) if kind in (None, event["event"])]
        return found if len(found) >= least else []

    def release(self) -> None:
        """Let `hold` jobs finish."""
        Path(f"{self.path}.go").touch()
