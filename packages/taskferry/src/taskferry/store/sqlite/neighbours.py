"""How the processes that share one SQLite file take turns, wake each other and notice deaths.

All of it lives in a folder beside the database, which holds no data.
"""

import contextlib
import mmap
import os
import socket
import threading
from collections.abc import Callable, Iterable
from urllib.parse import quote

from taskferry.store.dialect import Listener, Topic
from taskferry.system import FileLock

# Each topic has this many slots, where a sleeping listener leaves the port to wake it on.
_SLOTS = 64
_SILENT = bytes(_SLOTS * 2)
_START = {topic: index * len(_SILENT) for index, topic in enumerate(Topic)}
_SIZE = len(Topic) * len(_SILENT)


class Neighbours:
    """`turn` is held around each write, its checkpoint included."""

    def __init__(self, database: str) -> None:
        self._folder = f"{database}-taskferry"
        os.makedirs(self._folder, exist_ok=True)
        self.turn = FileLock(os.path.join(self._folder, "turn"))
        try:
            if os.fstat(self.turn.file.fileno()).st_size < _SIZE:
                # Written, not truncated: a hole would crash the process once the disk is full.
                self.turn.file.write(bytes(_SIZE))
            self._board = mmap.mmap(self.turn.file.fileno(), _SIZE)
        except (OSError, ValueError):
            self.turn.close()
            raise
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)

    def ring(self, topics: Iterable[Topic]) -> None:
        """Wake whoever sleeps on these topics. It costs no system call if nobody does."""
        for topic in topics:
            start = _START[topic]
            slots = self._board[start : start + len(_SILENT)]
            if slots != _SILENT:
                self._board[start : start + len(_SILENT)] = _SILENT
                for port in set(memoryview(slots).cast("H")) - {0}:
                    with contextlib.suppress(OSError):
                        self._socket.sendto(b"!", ("127.0.0.1", port))

    def sleep_on(self, topic: Topic, port: int) -> None:
        self._swap(topic, port, 0, port)

    def leave(self, topic: Topic, port: int) -> None:
        self._swap(topic, port, port, 0)

    def _swap(self, topic: Topic, port: int, old: int, new: int) -> None:
        # No lock: at worst a wake-up is lost, and polling makes up for it.
        start = _START[topic]
        with memoryview(self._board)[start : start + len(_SILENT)].cast("H") as slots:
            for probe in range(port, port + _SLOTS):
                if slots[probe % _SLOTS] in (old, port):
                    slots[probe % _SLOTS] = new
                    return

    def attend(self, worker: str) -> FileLock:
        """Hold a lock in the worker's name, which the system frees if the process dies."""
        lock = FileLock(self._badge(worker))
        lock.acquire()
        return lock

    def is_attending(self, worker: str) -> bool | None:
        if not os.path.exists(self._badge(worker)):
            return None
        with contextlib.closing(FileLock(self._badge(worker))) as lock:
            return not lock.try_acquire()

    def forget(self, worker: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._badge(worker))

    def _badge(self, worker: str) -> str:
        return os.path.join(self._folder, f"worker-{quote(worker, safe='')}")

    def close(self) -> None:
        self._board.close()
        self._socket.close()
        self.turn.close()


class Doorbell(Listener):
    """Receives datagrams on a loopback port. Their content means nothing."""

    def __init__(
        self, neighbours: Callable[[], Neighbours], topic: Topic, callback: Callable[[], None]
    ) -> None:
        self._neighbours = neighbours
        self._topic = topic
        self._callback = callback
        self._closed = False
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._port = self._socket.getsockname()[1]
        self._thread = threading.Thread(target=self._listen, name="taskferry-doorbell", daemon=True)
        self._thread.start()

    def _listen(self) -> None:
        while not self._closed:
            with contextlib.suppress(OSError):
                self._socket.recv(16)
            self._callback()

    def arm(self) -> None:
        self._neighbours().sleep_on(self._topic, self._port)

    def close(self) -> None:
        self._neighbours().leave(self._topic, self._port)
        self._closed = True
        self._socket.sendto(b"!", ("127.0.0.1", self._port))
        self._thread.join()
        self._socket.close()
