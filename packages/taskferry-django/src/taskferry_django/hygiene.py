"""Doing for each job what Django does for each request: leaving no stale connection behind."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from asgiref.sync import SyncToAsync
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

# Whether jobs run within their caller, whose connections they must leave open.
inline = ContextVar("taskferry_inline", default=False)


class _Thread(threading.local):
    # Asking Django for a thread's connections costs more than the rest of a small job.
    may_be_connected = False


_thread = _Thread()


@contextmanager
def suspended() -> Iterator[None]:
    token = inline.set(True)
    try:
        yield
    finally:
        inline.reset(token)


def note_connection() -> None:
    """Called on each thread that opens a connection."""
    _thread.may_be_connected = True


def _kept() -> list[BaseDatabaseWrapper]:
    opened = [each for each in connections.all(initialized_only=True) if each.connection]
    _thread.may_be_connected = bool(opened)
    # An open transaction is a test's or a caller's, with the job running inside it.
    return [each for each in opened if not each.in_atomic_block]


def check_pools() -> None:
    """A pool keeps connections where `check_connections` cannot see them, so it must test them."""
    for entry in connections.settings.values():
        if entry["OPTIONS"].get("pool"):
            entry["CONN_HEALTH_CHECKS"] = True


def check_connections() -> None:
    """Have each kept connection tested when next used, so that an idle worker's is replaced."""
    if _thread.may_be_connected:
        for wrapper in _kept():
            wrapper.health_check_enabled, wrapper.health_check_done = True, False


def release_connections() -> None:
    """Close the connections that are broken or past `CONN_MAX_AGE`."""
    if _thread.may_be_connected and not inline.get():
        for wrapper in _kept():
            wrapper.queries_log.clear()
            wrapper.close_if_unusable_or_obsolete()


class AsyncJobs:
    """The ORM calls of all async jobs share one thread, and so one set of connections."""

    def __init__(self) -> None:
        self._running = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            self._running += 1
            SyncToAsync.single_thread_executor.submit(check_connections)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                SyncToAsync.single_thread_executor.submit(release_connections)


class SyncJobs:
    """Their connections were checked before their arguments were fetched."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        release_connections()
