"""One measurement, in a process of its own: submit, run the real worker, check the ledger.

Usage: python -m benchmarks.trial MODULE LOAD COUNT. The figures go to figures.json.
"""

import importlib
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from benchmarks.job import LEDGER, RECORD
from benchmarks.setting import FOLDER

THREADS = 16
PATIENCE = 30


@contextmanager
def working(contender: ModuleType) -> Iterator[Callable[[int], None]]:
    """Run the worker, and yield a function that waits until so many jobs have run."""
    worker = subprocess.Popen(contender.WORKER, start_new_session=True)

    def wait_for(count: int) -> None:
        done, progressed = 0, time.monotonic()
        while (now := os.path.getsize(LEDGER) // RECORD.size) < count:
            if now > done:
                done, progressed = now, time.monotonic()
            if worker.poll() is not None or time.monotonic() - progressed > PATIENCE:
                sys.exit(f"The worker stopped after {done} of {count} jobs.")
            time.sleep(0.02)

    try:
        yield wait_for
    finally:
        # The storage is thrown away, so a graceful stop would only cost time.
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()


def run_times(count: int) -> list[float]:
    """When each job ran, by index, having checked that each ran exactly once."""
    records = sorted(RECORD.iter_unpack(Path(LEDGER).read_bytes()), key=lambda record: record[1])
    if [index for _, index in records] != list(range(count)):
        distinct = len({index for _, index in records})
        sys.exit(f"Expected {count} jobs once each, but saw {len(records)} runs of {distinct}.")
    return [stamp for stamp, _ in records]


def saving_until(contender: ModuleType, count: int) -> float:
    """Wait for the results to be stored, and return the last time that some were still missing."""
    began, missing = time.monotonic(), 0.0
    while hasattr(contender, "stored"):
        asked = time.monotonic()
        if (stored := contender.stored()) >= count:
            break
        if asked - began > PATIENCE + count / 50:
            sys.exit(f"The worker stored only {stored} of {count} results.")
        missing = asked
        time.sleep(0.02)
    return missing


def backlog(contender: ModuleType, load: str, count: int) -> dict[str, float]:
    """Jobs per second going in with no worker running, then coming out, first to last."""
    indexes = range(1, count + 1)
    began = time.monotonic()
    if load == "threads":
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(contender.loop, (indexes[n::THREADS] for n in range(THREADS))))
    else:
        getattr(contender, load)(indexes)
    submitting = time.monotonic() - began

    with working(contender) as wait_for:
        wait_for(count + 1)
        last_saved = saving_until(contender, count + 1)
    times = run_times(count + 1)
    if load == "workflow" and (times[1], times[-1]) != (min(times[1:]), max(times[1:])):
        sys.exit("The workflow's steps ran out of order.")
    draining = max(*times, last_saved) - min(times)
    return {
        "submit": count / submitting,
        "drain": count / draining,
        "total": count / (submitting + draining),
    }


def wake(contender: ModuleType, count: int) -> dict[str, float]:
    """Median milliseconds from the call to submit until an idle worker starts the job."""
    pauses = random.Random(0)
    sent = []
    with working(contender) as wait_for:
        wait_for(1)
        for index in range(1, count + 1):
            # Uneven pauses, so that submits do not fall into step with a polling worker.
            time.sleep(pauses.uniform(0.05, 0.2))
            sent.append(time.monotonic())
            contender.loop([index])
            wait_for(index + 1)
    delays = (ran - at for at, ran in zip(sent, run_times(count + 1)[1:], strict=True))
    return {"wake": 1000 * statistics.median(delays)}


def main(module: str, load: str, count: int) -> None:
    Path(LEDGER).touch()
    contender = importlib.import_module(f"benchmarks.contenders.{module}")
    if hasattr(contender, "prepare"):
        contender.prepare()
    # Job 0 pays for connecting and for lazy imports before the clock starts.
    contender.loop([0])
    figures = wake(contender, count) if load == "wake" else backlog(contender, load, count)
    Path(FOLDER, "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
