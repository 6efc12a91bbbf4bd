"""The jobs of a chaos run, and their producer. Both testify through a pipe, not the store."""

import asyncio
import contextlib
import functools
import os
import random
import sys
import time

from taskferry import BackendError, Limit, Retry, Taskferry, Workflow, current_job

MODULE = "benchmarks.chaos.workload"


@functools.cache
def _witness():
    return os.open(os.environ["CHAOS_WITNESS"], os.O_WRONLY)


def testify(*words):
    os.write(_witness(), " ".join(map(str, words)).encode() + b"\n")


def quick(value):
    job = current_job()
    testify("started", job.id, job.attempt)
    return value, job.attempt


def slow(value):
    result = quick(value)
    time.sleep(0.1)
    return result


async def suspended(value):
    result = quick(value)
    await asyncio.sleep(0.1)
    return result


def flaky(value):
    result = quick(value)
    if current_job().attempt == 1:
        raise ConnectionError("not yet")
    return result


def join(value, parent_results):
    assert [each for each, _ in parent_results.values()] == [value] * 3
    return quick(value)


_SINGLES = [
    ("quick", {}),
    ("quick", {"queue": "other", "priority": 5}),
    ("quick", {"delay": 0.2}),
    ("quick", {"limit": Limit("few", concurrency=2)}),
    ("slow", {"max_attempts": 1}),
    ("slow", {"timeout": 600}),
    ("suspended", {}),
    ("flaky", {"retry": Retry(delay=0.05)}),
]


def submit_some(runtime, dice, most):
    """Submit one job, a map or a workflow, and return each job's handle and value."""
    value, kind = dice.randrange(10**9), dice.random()
    if kind < 0.15:
        values = range(value, value + dice.randint(1, most))
        return list(zip(runtime.tasks.map(f"{MODULE}:quick", values), values, strict=True))
    if kind < 0.25:
        workflow = Workflow("chaos")
        parents = [workflow.add_task(f"{MODULE}:quick", value) for _ in range(3)]
        workflow.add_task(f"{MODULE}:join", value, depends_on=parents)
        return [(handle, value) for handle in workflow.submit_all(runtime)]
    name, options = dice.choice(_SINGLES)
    return [(runtime.tasks.submit(f"{MODULE}:{name}", value, **options), value)]


def produce(url, seed):
    """For each number on standard input, submit that many jobs."""
    dice = random.Random(seed)
    runtime = Taskferry.from_url(url)
    for wanted in map(int, sys.stdin):
        while wanted > 0:
            with contextlib.suppress(BackendError):
                for handle, value in submit_some(runtime, dice, min(wanted, 200)):
                    testify("acknowledged", handle.id, value)
                    wanted -= 1
            # Spread out, so that faults find producers at work.
            time.sleep(0.005)


if __name__ == "__main__":
    produce(*sys.argv[1:])
