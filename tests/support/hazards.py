"""Tasks that are hard on an engine's worker."""

import asyncio
import os
import signal
import time

from taskferry import current_job, task
from taskferry.testing.conformance.tasks import hold, note


def crash(log):
    note(log)
    os.kill(os.getpid(), signal.SIGKILL)


def crash_later(log):
    """Wait to be released, so that other jobs are running by then."""
    hold(log)
    time.sleep(0.3)
    os.kill(os.getpid(), signal.SIGKILL)


def hold_then_fail_once(log):
    hold(log)
    if current_job().attempt == 1:
        raise ConnectionResetError("out of order")


@task(max_attempts=1)
def hold_once(log):
    hold(log)


async def hold_async(log):
    note(log)
    while not os.path.exists(f"{log}.go"):
        await asyncio.sleep(0.02)


async def block_the_loop(log):
    hold(log)
