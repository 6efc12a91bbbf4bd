"""Every call that differs between operating systems, each with a portable path.

What only workers need is imported where it is used, so that producers start sooner.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

T = TypeVar("T")


def around_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there is such a thing."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


class PerProcess(Generic[T]):
    """A value made on first use in each process. A child neither uses nor frees its parent's."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        try:
            return self._values[pid]
        except KeyError:
            return self._values.setdefault(pid, self._make())

    def discard(self, close: Callable[[T], object]) -> None:
        """Close this process's value, if it has one. The next `get` makes another."""
        value = self._values.pop(os.getpid(), None)
        if value is not None:
            close(value)


class FileLock:
    """A lock between processes, which the system frees when its holder dies."""

    def __init__(self, path: str) -> None:
        self.file = open(path, "a+b", buffering=0)  # noqa: SIM115
        self._fd = self.file.fileno()

    def acquire(self) -> None:
        if fcntl:
            fcntl.flock(self._fd, fcntl.LOCK_EX)
            return
        while not self.try_acquire():
            time.sleep(0.001)

    def try_acquire(self) -> bool:
        try:
            if fcntl:
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            else:
                self._lock_byte("LK_NBLCK")
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self) -> None:
        if fcntl:
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        else:
            self._lock_byte("LK_UNLCK")

    def _lock_byte(self, mode: str) -> None:
        if sys.platform == "win32":
            import msvcrt

            # Windows locks bar reading too, so lock a byte far past the file's contents.
            self.file.seek(1 << 30)
            msvcrt.locking(self._fd, getattr(msvcrt, mode), 1)

    def close(self) -> None:
        self.file.close()


class Stream:
    """One end of a one-way byte stream that a selector can watch and a child can be given."""

    def __init__(self, end: Any) -> None:
        self._end = end

    @staticmethod
    def pair() -> tuple["Stream", "Stream"]:
        """A reader and a writer. Pipes are the cheaper, but Windows selects only on sockets."""
        from multiprocessing import Pipe

        ends: Any = Pipe(False) if fcntl else socket.socketpair()
        return Stream(ends[0]), Stream(ends[1])

    def fileno(self) -> int:
        return int(self._end.fileno())

    def prepare(self, *, blocking: bool) -> None:
        """Bind `read` and `write`, in the process that will use them."""
        self.read: Callable[[int], bytes]
        self.write: Callable[[bytes | bytearray | memoryview], int]
        if isinstance(self._end, socket.socket):
            self._end.set_inheritable(False)
            self._end.setblocking(blocking)
            self.read, self.write = self._end.recv, self._end.send
        else:
            os.set_inheritable(self.fileno(), False)
            os.set_blocking(self.fileno(), blocking)
            self.read = partial(os.read, self.fileno())
            self.write = partial(os.write, self.fileno())

    def close(self) -> None:
        self._end.close()


def lead_process_group() -> None:
    """Gather this process and all it starts into a group that dies with its parent."""
    from multiprocessing import parent_process

    parent = parent_process()
    assert parent is not None
    if hasattr(os, "setsid"):
        os.setsid()
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel signals the group when the parent's end of this pipe closes. Unlike the
        # thread below, that works while a task holds the interpreter lock.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        flags = fcntl.fcntl(parent.sentinel, fcntl.F_GETFL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, flags | os.O_ASYNC)

    def follow() -> None:
        # Or a signal that the main thread has put off would land here, and end the process.
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
        deaf.set()
        parent.join()
        kill_process_group(os.getpid())
        os._exit(1)

    deaf = threading.Event()
    threading.Thread(target=follow, name="taskferry-lifeline", daemon=True).start()
    deaf.wait()


def kill_process_group(leader: int) -> None:
    """Kill a process that called `lead_process_group`, and everything it started."""
    if hasattr(os, "killpg") and hasattr(signal, "SIGKILL"):
        # Those that left the group can be found only while their ancestors live.
        strays = _descendants(leader)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
        for pid in strays:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
    elif sys.platform == "win32":
        import subprocess

        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)


def _descendants(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    children = [int(n) for thread in threads for n in _proc(pid, f"task/{thread}/children").split()]
    return children + [pid for child in children for pid in _descendants(child)]


def has_subprocesses() -> bool:
    """Whether this process has children. Where it cannot tell, it assumes so."""
    if not hasattr(os, "waitid"):
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def is_running(pid: int) -> bool:
    """Whether a local process is known to be neither dead nor suspended."""
    return _proc(pid, "stat").rpartition(")")[2].split()[:1] in (["R"], ["S"], ["D"])


def own_memory() -> int | None:
    """This process's resident bytes: now on Linux, at their peak on other Unix systems."""
    if pages := _proc(os.getpid(), "statm").split():
        return int(pages[1]) * os.sysconf("SC_PAGE_SIZE")
    try:
        import resource
    except ImportError:
        return None
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def cpu_count() -> int:
    """The number of CPUs that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _proc(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
