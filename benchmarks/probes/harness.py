"""Running the real worker, and checking the ledger that its jobs write."""

import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Self

import psutil

from benchmarks.job import LEDGER, RECORD

PATIENCE = 30
MB = 1e6


class Worker:
    """The contender's worker command, running for the length of a `with` block."""

    def __init__(self, contender: ModuleType, *options: str) -> None:
        self._process = subprocess.Popen([*contender.WORKER, *options], start_new_session=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # It has no work left, so a graceful stop would only cost time.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def wait_for(self, count: int, measure: Callable[[], int] | None = None) -> float:
        """Wait until so many jobs have run. Return the last time that some were still missing."""
        done, progressed, missing = 0, time.monotonic(), 0.0
        while True:
            asked = time.monotonic()
            if (now := (measure or jobs_run)()) >= count:
                return missing
            if now > done:
                done, progressed = now, asked
            if self._process.poll() is not None or asked - progressed > PATIENCE:
                sys.exit(f"The worker stopped at {done} of {count}.")
            missing = asked
            time.sleep(0.02)

    def processes(self) -> list[psutil.Process]:
        """The supervisor, then its children."""
        supervisor = psutil.Process(self._process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def megabytes(self) -> list[float]:
        return [process.memory_info().rss / MB for process in self.processes()]


def jobs_run() -> int:
    return os.path.getsize(LEDGER) // RECORD.size


def run_times(count: int) -> list[float]:
    """When each job ran, by index, having checked that each ran once. It empties the ledger."""
    data = Path(LEDGER).read_bytes()
    os.truncate(LEDGER, 0)
    stamps = {index: stamp for stamp, index in RECORD.iter_unpack(data)}
    runs = len(data) // RECORD.size
    if runs != count or not all(index in stamps for index in range(count)):
        sys.exit(f"Expected {count} jobs once each, but saw {runs} runs of {len(stamps)}.")
    return [stamps[index] for index in range(count)]


def seconds(work: Callable[..., object], *args: object) -> float:
    began = time.monotonic()
    work(*args)
    return time.monotonic() - began


def typical(work: Callable[[], object], most: int, budget: float = 0.25) -> float:
    """The median seconds of up to `most` calls, stopping early once they have used the budget."""
    samples = [seconds(work)]
    while len(samples) < most and sum(samples) < budget:
        samples.append(seconds(work))
    return statistics.median_low(samples)


def sql(url: str, statement: str) -> object:
    """Run one statement on PostgreSQL, and return its first value."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None
