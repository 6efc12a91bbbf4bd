"""Submitting, draining and waking, for any contender.

Job 0 pays for connecting and for lazy imports before the clock starts.
"""

import random
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from types import ModuleType

from benchmarks.probes.harness import Worker, run_times, seconds, sql
from benchmarks.setting import URL

THREADS = 16
PRODUCERS = 2
WORKERS = 4


def submit(contender: ModuleType, load: str, indexes: range) -> None:
    """`load` is the name of the contender's function, then any numbers that it takes."""
    if load == "threads":
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(contender.loop, (indexes[n::THREADS] for n in range(THREADS))))
    else:
        name, *numbers = load.split()
        getattr(contender, name)(indexes, *map(int, numbers))


def backlog(
    contender: ModuleType, load: str, count: int, between: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """Jobs per second going in with no worker running, then coming out, first to last."""
    contender.loop([0])
    submitting = seconds(submit, contender, load, range(1, count + 1))
    between()
    with Worker(contender) as worker:
        worker.wait_for(count + 1)
        saved = worker.wait_for(count + 1, contender.stored) if hasattr(contender, "stored") else 0
    times = run_times(count + 1)
    if load == "workflow" and (times[1], times[-1]) != (min(times[1:]), max(times[1:])):
        sys.exit("The workflow's steps ran out of order.")
    draining = max(*times, saved) - min(times)
    return {
        "submit": count / submitting,
        "drain": count / draining,
        "total": count / (submitting + draining),
    }


def analyzed(contender: ModuleType, load: str, count: int) -> dict[str, float]:
    """`backlog`, with PostgreSQL's statistics brought up to date before the drain."""
    return backlog(contender, load, count, lambda: sql(URL, "ANALYZE"))


def wake(contender: ModuleType, load: str, count: int) -> dict[str, float]:
    """Median milliseconds from the call to submit until an idle worker starts the job."""
    pauses = random.Random(0)
    sent = []
    contender.loop([0])
    with Worker(contender) as worker:
        worker.wait_for(1)
        for index in range(1, count + 1):
            # Uneven pauses, so that submits do not fall into step with a polling worker.
            time.sleep(pauses.uniform(0.05, 0.2))
            sent.append(time.monotonic())
            submit(contender, load, range(index, index + 1))
            worker.wait_for(index + 1)
    delays = (ran - at for at, ran in zip(sent, run_times(count + 1)[1:], strict=True))
    return {"wake": 1000 * statistics.median(delays)}


def crowd(contender: ModuleType, load: str, count: int) -> dict[str, float]:
    """Jobs per second from two producer processes through four workers, all at once."""
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(contender, "--processes", "1")) for _ in range(WORKERS)
        ]
        workers[0].wait_for(WORKERS, lambda: len(contender.runtime.workers.list()))
        contender.loop([0])
        workers[0].wait_for(1)
        shares = [range(1 + n, count + 1, PRODUCERS) for n in range(PRODUCERS)]
        with ProcessPoolExecutor(PRODUCERS, get_context("fork")) as pool:
            list(pool.map(getattr(contender, load), shares))
        workers[0].wait_for(count + 1, contender.stored)
    times = run_times(count + 1)[1:]
    return {"total": count / (max(times) - min(times))}
