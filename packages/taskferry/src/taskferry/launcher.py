"""Running a worker's command so that no process of it is ever left behind."""

import contextlib
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from typing import TypeVar

from taskferry import system

T = TypeVar("T")

_STOP_SIGNALS = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]


def supervise(command: Callable[[T], int], argument: T) -> int:
    """Call `command` as `started` does, pass on requests to stop, and return its exit code."""
    asked = threading.Event()

    def ask_to_stop(*_: object) -> None:
        asked.set()
        child.terminate()

    with started(command, argument) as child, on_stop_signals(ask_to_stop):
        child.join()
    code = child.exitcode or 0
    if code < 0:
        # A request that comes while the command is still starting simply ends it.
        return 0 if asked.is_set() and code == -signal.SIGTERM else 128 - code
    return code


@contextlib.contextmanager
def started(command: Callable[[T], int], argument: T) -> Iterator[BaseProcess]:
    """A fresh process that calls `command`. Nothing in its process group outlives the block.

    The argument travels through a pipe, where no listing of processes shows it.
    """
    child = multiprocessing.get_context("spawn").Process(target=_lead, args=(command, argument))
    child.start()
    assert child.pid is not None
    try:
        yield child
    finally:
        system.kill_process_group(child.pid)


@contextlib.contextmanager
def on_stop_signals(handler: Callable[..., None]) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                # Under `nohup`, a hang-up is meant to change nothing.
                if number.name != "SIGHUP" or signal.getsignal(number) is not signal.SIG_IGN:
                    restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _lead(command: Callable[[T], int], argument: T) -> None:
    system.lead_process_group()
    # Being spawned is no reason for the engine to spawn its own processes.
    multiprocessing.set_start_method(None, force=True)
    sys.exit(command(argument))
