"""The suite's tasks. Each notes its runs in a file, so no check takes the backend's word."""

import json
import os
import time
from typing import Any

from taskferry import Job, Retry, UnsupportedCapability, current_job, task

_LONGEST_WAIT = 120


def note(log: str, event: str = "start", **facts: object) -> int:
    """Append an event, and return the number of this attempt."""
    job = current_job()
    entry = {"event": event, "at": time.time(), "id": job.id, "queue": job.queue, **facts}
    with open(log, "a") as file:
        file.write(json.dumps({"attempt": job.attempt, **entry}) + "\n")
    return job.attempt


def echo(log: str, value: Any = None, pause: float = 0) -> Any:
    note(log, value=repr(value))
    if pause:
        time.sleep(pause)
        note(log, "end")
    return value


def keywords(log: str, /, **given: Any) -> None:
    note(log, value=given)


async def echo_async(log: str, value: Any = None) -> Any:
    import asyncio

    await asyncio.sleep(0)
    note(log, value=repr(value))
    return value


def fail(log: str, times: int = 1000) -> str:
    if note(log) <= times:
        raise ConnectionResetError("out of order")
    return "recovered"


def leave(log: str) -> None:
    note(log)
    raise SystemExit(3)


@task(max_attempts=2, retry=Retry(delay=0))
def fail_twice(log: str) -> None:
    fail(log)


def hold(log: str) -> str:
    """Run until the job is cancelled, or a file named like the log with ".go" appears."""
    note(log)
    give_up = time.monotonic() + _LONGEST_WAIT
    while not os.path.exists(f"{log}.go") and time.monotonic() < give_up:
        if current_job().cancelled:
            break
        time.sleep(0.02)
    note(log, "end")
    return "released"


def tick(log: str) -> None:
    """Run for a long time, deaf to requests, and keep showing it."""
    for _ in range(_LONGEST_WAIT * 20):
        note(log, "tick")
        time.sleep(0.05)


def report(log: str) -> None:
    try:
        current_job().progress(1, 4, "started")
    except UnsupportedCapability:
        note(log, "refused")
    else:
        hold(log)


def total(log: str, parent_results: dict[str, int]) -> int:
    note(log, value=parent_results)
    return sum(parent_results.values())


def on_finish(job: Job) -> None:
    note(f"{job.args[0]}.hook", subject=job.id, state=job.state, result=job.result)


def scheduled(log: str) -> None:
    due = current_job().scheduled_for
    note(log, due=due and due.timestamp())
