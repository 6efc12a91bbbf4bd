"""Tasks for the core's tests, beyond those of the conformance suite."""

import asyncio
import contextvars
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from os import system  # noqa: F401 - tests check that it cannot be reached through this module

from taskferry import Limit, Retry, current_job, task
from taskferry.testing.conformance.tasks import echo, fail, hold, note, on_finish

LOCK = threading.Lock()
VARIABLE = contextvars.ContextVar("variable", default="clean")


def add(a, b=0):
    return a + b


def _private():
    return "secret"


def pid(_=None):
    return os.getpid()


def hold_here(log):
    note(log, "pid", pid=os.getpid())
    return hold(log)


def block(log):
    """Read a pipe that nobody writes to."""
    note(log, pid=os.getpid())
    os.read(os.pipe()[0], 1)


def block_with_subprocesses(log):
    sleeper = [sys.executable, "-c", "import time; time.sleep(300)"]
    helpers = [subprocess.Popen(sleeper, start_new_session=own) for own in (False, True)]
    note(log, pids=[os.getpid(), *(helper.pid for helper in helpers)])
    helpers[0].wait()


def deaf_hold(log):
    """Like `hold`, but it ignores requests to stop."""
    note(log, pid=os.getpid())
    while not os.path.exists(f"{log}.go"):
        time.sleep(0.02)
    note(log, "end")
    return "released"


def hog_interpreter(log, seconds):
    note(log, pid=os.getpid())
    ctypes.PyDLL(None).sleep(seconds)
    return "done"


def crash(log):
    note(log)
    os.kill(os.getpid(), signal.SIGKILL)


def maybe_crash(item):
    log, number, fatal = item
    return crash(log) if fatal else note(f"{log}.others", number=number)


def maybe_hold(item):
    log, slow = item
    return hold(log) if slow else "quick"


def large(log, size):
    note(log, pid=os.getpid())
    return "x" * size


def grow(megabytes):
    grow.kept = b"x" * (megabytes << 20)
    return os.getpid()


def needs_lock():
    with LOCK:
        return "got it"


def leak_context(_):
    seen = VARIABLE.get()
    VARIABLE.set("dirty")
    return seen


async def gather_at(log, count):
    """Finish only once `count` of these are running at the same time."""
    gather_at.arrived = getattr(gather_at, "arrived", 0) + 1
    while gather_at.arrived < count:
        await asyncio.sleep(0.05)
    return current_job().id


async def async_hold(log):
    note(log, pid=os.getpid())
    try:
        while not os.path.exists(f"{log}.go"):
            await asyncio.sleep(0.02)
    finally:
        note(log, "end")
    return "released"


async def async_tidy(log):
    note(log)
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0.001)
        note(log, "end")


def stop_the_worker(item):
    """Quick, until the job that stops `stop_the_worker.worker` and those after it."""
    log, number, at = item
    if number == at:
        stop_the_worker.worker.stop(0)
    if number >= at:
        note(log, number=number)
        time.sleep(0.002)


async def async_block_in_thread(log):
    await asyncio.to_thread(block, log)


async def async_block_loop(log):
    block(log)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no")


def _square(number):
    return number * number


def antics(kind):
    match kind:
        case "exit":
            sys.exit(0)
        case "interrupt":
            raise KeyboardInterrupt
        case "unprintable":
            raise Unprintable
        case "odd text":
            raise ValueError("nul \0 surrogate \ud800 " + "long " * 100_000)
        case "group":
            raise ExceptionGroup("several", [ValueError(1), KeyError(2)])
        case "recursion":
            return antics(kind)
        case "object":
            return object()
        case "generator":
            return (n for n in range(3))
        case "huge":
            return "x" * (17 << 20)
        case "pool":
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.map(_square, [1, 2, 3])
        case "fork":
            return "parent" if os.fork() else "child"
        case "signal":
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        case "loop":
            return asyncio.run(asyncio.sleep(0, "slept"))
        case "chdir":
            os.chdir("/")
        case "stdout":
            print("x" * 100_000)
    return None


async def async_antics(kind):
    if kind == "exit":
        sys.exit(0)
    if kind == "cancel":
        raise asyncio.CancelledError
    asyncio.get_running_loop().stop()
    await asyncio.sleep(0)
    return "survived"


@task(max_attempts=2, retry=Retry(delay=0), limit=Limit("declared", concurrency=1), hook=on_finish)
def with_defaults(log):
    return fail(log)


@task
def options_as_parameters(timeout, queue, priority, delay, name, group, hook, func, args, kwargs):
    return [timeout, queue, priority, delay, name, group, hook, func, args, kwargs]


@task
def typed_echo(log, value=None):
    return echo(log, value)
