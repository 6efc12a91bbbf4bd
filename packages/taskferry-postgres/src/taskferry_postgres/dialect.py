"""Transactions on one PostgreSQL database."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TypeVar

import psycopg
from taskferry.model.errors import BackendError, InvalidOption
from taskferry.store.dialect import Dialect, Listener, Session, Topic, Work
from taskferry.system import around_fork

from taskferry_postgres import borrowed
from taskferry_postgres.address import Address
from taskferry_postgres.pool import Line, Pool
from taskferry_postgres.session import Link, OneInsert, PostgresSession, notify
from taskferry_postgres.wakeups import Debouncer, Receiver

T = TypeVar("T")

_CLOCK_LIFE = 60.0
_IN_DOUBT = (
    "The connection was lost during the commit, so the change may or may not have been made. "
    "Check before repeating it."
)


class Postgres(Dialect):
    """The `postgres` backend. `url` is a URL or a libpq connection string."""

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self.location = self._address.location
        self.clock = self._clock = _ServerClock()
        self._start_afresh()
        _instances.add(self)

    def _start_afresh(self) -> None:
        self._pool = Pool(self._address)
        self._receiver = Receiver(self._address)
        self._debouncer = Debouncer(self._notify)
        # Callers' connections that are known to lead here. Each takes one piece of work at a time.
        self._turns: weakref.WeakKeyDictionary[borrowed.Connection, threading.RLock]
        self._turns = weakref.WeakKeyDictionary()

    def read(self, work: Work[T], connection: object = None) -> T:
        if connection is None:
            return self._on_a_line(partial(self._read, work))
        with self._borrow(borrowed.usable(connection)) as link:
            return work(PostgresSession(link, self.clock))

    def write(self, work: Work[T], connection: object = None, *, single: bool = False) -> T:
        if connection is not None:
            theirs = borrowed.usable(connection)
            with self._borrow(theirs) as link:
                return borrowed.join(theirs, link, work, self.clock)
        return self._insert(work) if single else self._on_a_line(partial(self._write, work))

    def _on_a_line(self, use: Callable[[Line], T]) -> T:
        """Should the line prove dead, `use` is repeated once on a new one."""
        fresh = False
        while True:
            line = None
            try:
                line = self._pool.take()
                if self._clock.is_stale():
                    self._clock.set_by(line)
                return use(line)
            except psycopg.Error as error:
                if fresh or (line and not line.lost):
                    raise self._address.explain(error) from error
                # Whatever ended this line has probably ended the idle ones.
                self._pool.close()
                fresh = True
            finally:
                if line:
                    self._pool.give_back(line)

    def _read(self, work: Work[T], line: Line) -> T:
        db = PostgresSession(line, self.clock, line.begin_read)
        result = _or_roll_back(work, db, line)
        if db.begun:
            line.run("COMMIT")
        return result

    def _write(self, work: Work[T], line: Line) -> T:
        db = PostgresSession(line, self.clock, line.begin_write)
        result = _or_roll_back(work, db, line)
        now = self._debouncer.leading(db.topics) if db.begun else set()
        try:
            if db.begun:
                line.run(f"SELECT {notify(now)}; COMMIT" if now else "COMMIT")
        except psycopg.Error as error:
            if line.lost:
                raise self._address.explain(error, _IN_DOUBT) from error
            raise
        self._debouncer.trailing(db.topics - now)
        return result

    def _insert(self, work: Work[T]) -> T:
        """One row in one round trip.

        If the answer is lost, the very same row is offered again, and its key keeps it single.
        """
        sent: list[tuple[T, OneInsert, Line]] = []

        def send(line: Line) -> T:
            if not line.durable_alone:
                return self._write(work, line)
            if not (again := bool(sent)):
                db = OneInsert(line, self.clock)
                sent.append((work(db), db, line))
            result, db, _ = sent[0]
            sql, parameters = db.statement
            sql += " ON CONFLICT DO NOTHING" if again else ""
            now = self._debouncer.leading(db.topics)
            line.run(f"{sql} RETURNING {notify(now)}" if now else sql, parameters)
            self._debouncer.trailing(db.topics - now)
            return result

        try:
            return self._on_a_line(send)
        except BackendError as error:
            if sent and sent[0][2].lost:
                raise BackendError(f"{error} {_IN_DOUBT}") from error
            raise

    @contextlib.contextmanager
    def _borrow(self, connection: borrowed.Connection) -> Iterator[Link]:
        link = borrowed.link_to(connection)
        try:
            if connection not in self._turns and not self._address.is_reached_by(connection.info):
                self._compare(link, connection.info.dbname)
            with self._turns.setdefault(connection, threading.RLock()):
                if self._clock.is_stale():
                    self._clock.set_by(link)
                yield link
        except psycopg.Error as error:
            raise self._address.explain(error) from error

    def _compare(self, link: Link, name: str) -> None:
        if _identity(PostgresSession(link, self.clock)) != self.read(_identity):
            raise InvalidOption(
                f"connection= is open on database {name!r} and does not see the jobs in "
                f"{self.location}. It must use the same database and search_path."
            )

    def _notify(self, topics: Collection[Topic]) -> None:
        self._on_a_line(lambda line: line.run(f"SELECT {notify(topics)}"))

    def listen(self, topic: Topic, callback: Callable[[], None]) -> Listener:
        return self._receiver.subscribe(topic, callback)

    def sync_clock(self) -> None:
        self._on_a_line(self._clock.set_by)

    def close(self) -> None:
        self._debouncer.finish()
        self._pool.close()


class _ServerClock:
    """This machine's clock, corrected by as little as the server's answers demand."""

    def __init__(self) -> None:
        self._offset = 0.0
        self._set_at = -_CLOCK_LIFE

    def __call__(self) -> float:
        return time.time() + self._offset

    def is_stale(self) -> bool:
        return abs(time.time() - self._set_at) >= _CLOCK_LIFE

    def set_by(self, link: Link) -> None:
        before = time.time()
        ((server,),) = link.rows("SELECT date_part('epoch', clock_timestamp())")
        self._set_at = after = time.time()
        self._offset = min(max(self._offset, server - after), server - before)


def _or_roll_back(work: Work[T], db: PostgresSession, line: Line) -> T:
    try:
        return work(db)
    except Exception:
        if db.begun:
            with contextlib.suppress(psycopg.Error):
                line.run("ROLLBACK")
        raise


def _identity(db: Session) -> object:
    return "taskferry_meta" in db.tables() and db.value("SELECT identity FROM taskferry_meta")


_instances: weakref.WeakSet[Postgres] = weakref.WeakSet()


def _after_fork() -> None:
    for each in _instances:
        each._pool.abandon()
        each._start_afresh()


around_fork(after_in_child=_after_fork)
