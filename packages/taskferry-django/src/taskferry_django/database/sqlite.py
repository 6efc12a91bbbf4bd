"""Sharing a SQLite database with the project's own queries."""

import sqlite3
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.db import Error, OperationalError, connections, transaction
from taskferry import BackendError
from taskferry.model.durations import moment
from taskferry.store.dialect import Dialect, Session, Work
from taskferry.store.sqlite import SQLite
from taskferry.store.sqlite.dialect import explain, is_busy
from taskferry.store.sqlite.session import SQLiteSession

from taskferry_django.times import project_time

T = TypeVar("T")

# SQLite's own waiting backs off to ten tries a second, which a busy worker can outlast.
# Starting it over this often, in milliseconds, keeps it to hundreds.
_SLICE = 10


class ProjectFile(SQLite):
    """A file that belongs to the project, even while it is empty."""

    def may_create_schema(self, db: Session) -> bool:
        return False


class InMemory(Dialect):
    """A test database, which only Django's connections can reach. Workers find jobs by polling."""

    def __init__(self, alias: str) -> None:
        self.location = f"the in-memory {alias!r} database"
        self._alias = alias
        self._turn = threading.RLock()

    def read(self, work: Work[T], connection: object = None) -> T:
        wrapper = connections[self._alias]
        try:
            with self._turn:
                wrapper.ensure_connection()
                return work(SQLiteSession(wrapper.connection, self.clock))
        except sqlite3.Error as error:
            raise explain(error, self.location) from error

    def write(self, work: Work[T], connection: object = None, *, single: bool = False) -> T:
        try:
            with self._turn, transaction.atomic(self._alias):
                return self.read(work)
        except Error as error:
            raise BackendError(f"Cannot use {self.location}: {error}.") from error

    def close(self) -> None:
        """The connections are Django's, and closing the last would destroy the database."""


def prepare(wrapper: Any) -> None:
    """Set up one of Django's connections to the database that holds the jobs."""

    def as_datetime(stamp: float | None) -> object:
        return wrapper.ops.adapt_datetimefield_value(project_time(moment(stamp)))

    # It stands in for PostgreSQL's function of this name.
    wrapper.connection.create_function("to_timestamp", 1, as_datetime, deterministic=True)
    if wrapper.transaction_mode != "DEFERRED":
        _wait_for_workers(wrapper)


def _wait_for_workers(wrapper: Any) -> None:
    """Make a connection wait for the write lock where SQLite would say "database is locked".

    A connection that already holds a read lock is refused at once, whatever its timeout. So
    transactions take the write lock as they begin, and no half-read cursor stays open.
    """
    wrapper.transaction_mode = wrapper.transaction_mode or "IMMEDIATE"
    wrapper.features.can_use_chunked_reads = False
    if _persist not in wrapper.execute_wrappers:
        # At the front, since `execute_wrapper` blocks pop their own entry from the end.
        wrapper.execute_wrappers.insert(0, _persist)


def _persist(
    execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]
) -> Any:
    wrapper = context["connection"]
    native = wrapper.connection
    # Only a lone statement is safe to repeat, and a PRAGMA may be about the timeout itself.
    if many or native.in_transaction or sql[:6].upper() == "PRAGMA":
        return execute(sql, params, many, context)
    (timeout,) = native.execute("PRAGMA busy_timeout").fetchone()
    give_up = time.monotonic() + timeout / 1000
    native.execute(f"PRAGMA busy_timeout = {min(timeout, _SLICE)}")
    try:
        while True:
            try:
                return execute(sql, params, many, context)
            except OperationalError as error:
                if not is_busy(error.__cause__) or time.monotonic() > give_up:
                    raise
            time.sleep(0.001)
    finally:
        native.execute(f"PRAGMA busy_timeout = {timeout}")
