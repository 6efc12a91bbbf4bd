"""Doing for each job what Django does for each request: leaving no stale connection behind."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from asgiref.sync import SyncToAsync
from django.db import connections

_suspended = ContextVar("taskferry_inline", default=False)


@contextmanager
def suspended() -> Iterator[None]:
    """For jobs that run within their caller, whose connections they must leave open."""
    token = _suspended.set(True)
    try:
        yield
    finally:
        _suspended.reset(token)


def check_connections() -> None:
    """Have each kept connection tested when next used, so that an idle worker's is replaced."""
    for wrapper in connections.all(initialized_only=True):
        if wrapper.connection is not None and not wrapper.in_atomic_block:
            wrapper.health_check_enabled, wrapper.health_check_done = True, False


def release_connections() -> None:
    """Close the connections that are broken or past `CONN_MAX_AGE`."""
    if _suspended.get():
        return
    for wrapper in connections.all(initialized_only=True):
        # An open transaction is a test's, with the job running inside it.
        if wrapper.connection is not None and not wrapper.in_atomic_block:
            wrapper.queries_log.clear()
            wrapper.close_if_unusable_or_obsolete()


class AsyncJobs:
    """The ORM calls of all async jobs share one thread, and so one set of connections."""

    def __init__(self) -> None:
        self._running = 0
        self._lock = threading.Lock()

    def enter(self) -> None:
        with self._lock:
            self._running += 1
            SyncToAsync.single_thread_executor.submit(check_connections)

    def leave(self) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                SyncToAsync.single_thread_executor.submit(release_connections)
