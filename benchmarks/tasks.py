"""Jobs of other shapes than `append`, which only Taskferry runs."""

import asyncio
import time

from taskferry import Retry, current_job, task

from benchmarks.job import append


@task
def declared(index: int) -> int:
    return append(index)


def echo(index: int, payload: object) -> object:
    append(index)
    return payload


def nap(index: int, seconds: float) -> int:
    time.sleep(seconds)
    return append(index)


async def doze(index: int) -> int:
    await asyncio.sleep(1)
    return append(index)


def uneven(index: int) -> int:
    return append(index) if index % 100 else nap(index, 0.02)


@task(max_attempts=3, retry=Retry(delay=0.01))
def third_time_lucky(index: int) -> int:
    if current_job().attempt < 3:
        raise ConnectionError("Try again.")
    return append(index)


@task(max_attempts=1)
def fail() -> None:
    raise ValueError("As intended.")
