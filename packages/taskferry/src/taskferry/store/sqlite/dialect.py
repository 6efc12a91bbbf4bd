"""Connections and transactions on one SQLite file."""

import contextlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from taskferry.model.durations import seconds
from taskferry.model.errors import BackendError, ConfigError, InvalidOption
from taskferry.store.dialect import Conflict, Dialect, Listener, Session, Topic, Work
from taskferry.store.sqlite.neighbours import Doorbell, Neighbours
from taskferry.store.sqlite.session import SQLiteSession
from taskferry.system import FileLock, around_fork

T = TypeVar("T")

_SYNCHRONOUS = {"full": "FULL", "process": "NORMAL"}
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: "Point Taskferry at another path.",
    sqlite3.SQLITE_FULL: "Nothing was written. Free some disk space and try again.",
    sqlite3.SQLITE_IOERR: "Nothing was written. Check the disk, and that it has space.",
    sqlite3.SQLITE_CANTOPEN: "Check that its folder exists and that you may write there.",
    sqlite3.SQLITE_READONLY: "Check that you may write to the file and its folder.",
    sqlite3.SQLITE_BUSY: "Another connection has held a transaction open for too long.",
}


class SQLite(Dialect):
    """The `sqlite` backend.

    With `durability="full"` a commit survives power loss, and with "process" a crash of the
    process. A write waits up to `timeout` seconds for other programs' transactions.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = "taskferry.db",
        durability: str = "full",
        timeout: float = 30,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path).strip():
            raise ConfigError(f"The sqlite backend's path must name a file, not {path!r}.")
        if os.fspath(path) == ":memory:":
            raise ConfigError(
                "Jobs in ':memory:' would be lost, and no other process could see them. "
                "Name a file; for tests, use taskferry.testing."
            )
        if sqlite3.sqlite_version_info < (3, 33):
            raise ConfigError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and Taskferry needs 3.33 or "
                "later. Use a newer build of Python, or the postgres backend."
            )
        self._durability = str(durability).strip().lower()
        if self._durability not in _SYNCHRONOUS:
            raise ConfigError(f"durability={durability!r} must be 'full' or 'process'.")
        self.location = self.path = os.path.realpath(os.path.expanduser(path))
        self._timeout = seconds(timeout, "timeout")
        self._badges: set[FileLock] = set()
        self._start_afresh()
        _instances.add(self)

    def _start_afresh(self) -> None:
        # Reads have their own connection, so that they never queue behind a write.
        self._writing, self._reading = threading.RLock(), threading.RLock()
        self._writer: SQLiteSession | None = None
        self._reader: SQLiteSession | None = None
        self._nearby: Neighbours | None = None
        self._wal = False

    def read(self, work: Work[T], connection: object = None) -> T:
        try:
            if connection is not None:
                return work(self._borrow(connection))
            with self._reading:
                self._reader = self._reader or self._connect(self._timeout)
                return work(self._reader)
        except (sqlite3.Error, OSError) as error:
            raise explain(error, self.path) from error

    def write(self, work: Work[T], connection: object = None, *, single: bool = False) -> T:
        try:
            if connection is not None:
                return self._join(self._borrow(connection), work)
            give_up, pause = None, 0.0005
            while True:
                try:
                    return self._write_in_turn(work, single)
                except sqlite3.OperationalError as error:
                    # Someone who takes no turn is writing. Wait without holding the turn: that
                    # someone may need it before they commit.
                    give_up = give_up or time.monotonic() + self._timeout
                    if not is_busy(error) or time.monotonic() > give_up:
                        raise
                time.sleep(pause := min(pause * 2, 0.02))
        except (sqlite3.Error, OSError) as error:
            raise explain(error, self.path) from error

    def _write_in_turn(self, work: Work[T], single: bool) -> T:
        with self._writing:
            nearby = self._nearby or self._neighbours()
            nearby.turn.acquire()
            try:
                db = self._writer or self._open_writer()
                db.topics.clear()
                try:
                    if not (alone := single and self._wal):
                        db.cursor.execute("BEGIN IMMEDIATE")
                    result = work(db)
                    if not alone or db.connection.in_transaction:
                        self._commit(db)
                except BaseException:
                    db.connection.rollback()
                    raise
            finally:
                nearby.turn.release()
            nearby.ring(db.topics)
            return result

    def _commit(self, db: SQLiteSession) -> None:
        # Outside WAL mode a commit must wait for readers. New ones are barred meanwhile, so a
        # short wait succeeds where starting over might never.
        for _ in range(100):
            try:
                db.cursor.execute("COMMIT")
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error):
                    raise
            time.sleep(0.001)
        db.cursor.execute("COMMIT")

    def _join(self, db: SQLiteSession, work: Work[T]) -> T:
        connection = db.connection
        autocommit = (
            connection.isolation_level is None or getattr(connection, "autocommit", 0) is True
        )
        began = not connection.in_transaction
        db.run("BEGIN IMMEDIATE" if began else "SAVEPOINT taskferry")
        try:
            result = work(db)
            if not began:
                db.run("RELEASE taskferry")
            elif autocommit:
                db.run("COMMIT")
                self.wake(*db.topics)
        except BaseException:
            if connection.in_transaction:
                for statement in (
                    ["ROLLBACK"] if began else ["ROLLBACK TO taskferry", "RELEASE taskferry"]
                ):
                    db.run(statement)
            raise
        return result

    def _borrow(self, connection: object) -> SQLiteSession:
        if not isinstance(connection, sqlite3.Connection):
            raise InvalidOption(
                f"connection= must be a sqlite3.Connection, not a {type(connection).__name__}."
            )
        db = SQLiteSession(connection, self._now)
        file = db.rows("PRAGMA database_list")[0][2]
        if file != self.path and not (file and os.path.realpath(file) == self.path):
            raise InvalidOption(
                f"connection= is open on {file or 'a database in memory'}, but the jobs are in "
                f"{self.path}. A transaction can cover only one database."
            )
        return db

    def _connect(self, timeout: float) -> SQLiteSession:
        connection = sqlite3.connect(
            self.path,
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        return SQLiteSession(connection, self._now)

    def _now(self) -> float:
        return self.clock()

    def _open_writer(self) -> SQLiteSession:
        db = self._connect(0)
        try:
            # An application's own database keeps the journal mode that its owner chose.
            if self.may_create_schema(db):
                db.rows("PRAGMA journal_mode = WAL")
            wal = self._wal = db.value("PRAGMA journal_mode") == "wal"
            # Otherwise a commit is the deletion of the journal, which only EXTRA syncs.
            db.run(f"PRAGMA synchronous = {_SYNCHRONOUS[self._durability] if wal else 'EXTRA'}")
            db.run(f"PRAGMA fullfsync = {self._durability == 'full'}")
            db.rows("PRAGMA journal_size_limit = 67108864")
            # Each batch's statement journal would otherwise spill to a temporary file.
            db.run("PRAGMA temp_store = MEMORY")
        except BaseException:
            db.connection.close()
            raise
        self._writer = db
        return db

    def may_create_schema(self, db: Session) -> bool:
        return all(table.startswith("taskferry_") for table in db.tables())

    def _neighbours(self) -> Neighbours:
        if self._nearby is None:
            with self._writing:
                self._nearby = self._nearby or Neighbours(self.path)
        return self._nearby

    def wake(self, *topics: Topic) -> None:
        """Send wake-ups for a transaction that the caller has committed."""
        self._neighbours().ring(topics)

    def listen(self, topic: Topic, callback: Callable[[], None]) -> Listener:
        return Doorbell(self._neighbours, topic, callback)

    def attend(self, worker: str) -> Callable[[], None]:
        try:
            badge = self._neighbours().attend(worker)
        except OSError as error:
            raise explain(error, self.path) from error
        self._badges.add(badge)

        def leave() -> None:
            self._badges.discard(badge)
            badge.close()

        return leave

    def is_attending(self, worker: str) -> bool | None:
        return self._neighbours().is_attending(worker)

    def forget(self, worker: str) -> None:
        self._neighbours().forget(worker)

    def close(self) -> None:
        with self._writing, self._reading:
            for db in (self._reader, self._writer):
                if db:
                    db.connection.close()
            self._reader = self._writer = None

    def __del__(self) -> None:
        if hasattr(self, "_nearby"):
            self.close()
            if self._nearby:
                self._nearby.close()


def explain(error: sqlite3.Error | OSError, location: str) -> BackendError:
    """The error to raise for a fault of the database at `location`."""
    if isinstance(error, sqlite3.IntegrityError) and "UNIQUE" in str(error):
        return Conflict(str(error))
    return BackendError(
        f"Cannot use {location}: {error}. {_REMEDIES.get(_code(error), '')}".strip()
    )


def is_busy(error: BaseException | None) -> bool:
    """Whether the error only says that another connection holds a lock."""
    return _code(error) in _BUSY


def _code(error: BaseException | None) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


# A child must neither use nor close its parent's connections, and SQLite would even lend their
# locks to the child's new ones. So none is open across a fork.
_instances: weakref.WeakSet[SQLite] = weakref.WeakSet()
_forking: list[SQLite] = []
_one_fork = threading.Lock()


def _before_fork() -> None:
    _one_fork.acquire()
    for each in list(_instances):
        each._writing.acquire()
        each._reading.acquire()
        _forking.append(each)
        each.close()


def _after_fork_in_parent() -> None:
    while _forking:
        each = _forking.pop()
        each._reading.release()
        each._writing.release()
    _one_fork.release()


def _after_fork_in_child() -> None:
    while _forking:
        each = _forking.pop()
        # Inherited lock files would share the parent's locks, and keep them alive after it.
        with contextlib.suppress(BufferError):
            for badge in each._badges:
                badge.close()
            if each._nearby:
                each._nearby.close()
        each._badges.clear()
        each._start_afresh()
    _one_fork.release()


around_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
