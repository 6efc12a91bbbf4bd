"""SQLite in memory, for one test."""

import sqlite3
import threading
from typing import TypeVar

from taskferry.model.errors import BackendError
from taskferry.store.dialect import Dialect, Session, Work
from taskferry.store.sqlite.session import SQLiteSession

T = TypeVar("T")


class Memory(Dialect):
    """A caller's `connection` is to some other database, so it is left alone."""

    def __init__(self) -> None:
        self.location = f"a test's database in memory ({id(self):x})"
        self._lock = threading.RLock()
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._db = SQLiteSession(connection, lambda: self.clock())

    def read(self, work: Work[T], connection: object = None) -> T:
        with self._lock:
            try:
                return work(self._db)
            except sqlite3.Error as error:
                raise BackendError(f"Cannot use {self.location}: {error}") from error

    def write(self, work: Work[T], connection: object = None, *, single: bool = False) -> T:
        def in_transaction(db: Session) -> T:
            with self._db.connection:
                db.run("BEGIN")
                return work(db)

        return self.read(in_transaction)

    def may_create_schema(self, db: Session) -> bool:
        return True

    def close(self) -> None:
        """Keep the jobs, as a file would."""

    def __del__(self) -> None:
        self._db.connection.close()
