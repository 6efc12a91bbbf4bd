"""A dialect that follows a database alias, and joins the transactions that Django opens on it."""

import weakref
from collections.abc import Callable
from functools import partial
from threading import current_thread, main_thread
from typing import TypeVar

from django.core import mail
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.connection import ConnectionProxy
from taskferry import ConfigError
from taskferry.model.errors import suggestion
from taskferry.store.dialect import Dialect, Listener, Session, Topic, Work

from taskferry_django.database.sqlite import ProjectFile
from taskferry_django.database.vendors import dialect_for

T = TypeVar("T")

instances: "weakref.WeakSet[DjangoDialect]" = weakref.WeakSet()


def under_test() -> bool:
    """Whether a test runner has called Django's `setup_test_environment`."""
    return hasattr(mail, "outbox")


class DjangoDialect(Dialect):
    """Inside `atomic` it uses Django's connection, and elsewhere the vendor dialect's own."""

    migrate_hint = "Run `python manage.py migrate`."

    def __init__(self, alias: str) -> None:
        if alias not in list(connections):
            raise ConfigError(f"DATABASES has no alias {alias!r}. {suggestion(alias, connections)}")
        self.alias = alias
        self.location = f"Django's {alias!r} database"
        if alias != DEFAULT_DB_ALIAS:
            self.migrate_hint = f"Run `python manage.py migrate --database {alias}`."
        self._settings = connections.settings[alias]
        self._by_name: dict[object, Dialect] = {}
        self.clock = lambda: self.vendor.clock()
        instances.add(self)

    @property
    def vendor(self) -> Dialect:
        """The dialect of the database that the alias names now. Test runners rename it."""
        name = self._settings["NAME"]
        found = self._by_name.get(name)
        return found or self._by_name.setdefault(name, dialect_for(connections[self.alias]))

    def ambient_connection(self) -> object:
        wrapper = connections[self.alias]
        if wrapper.in_atomic_block or (wrapper.connection is not None and not wrapper.autocommit):
            return wrapper
        return None

    def read(self, work: Work[T], connection: object = None) -> T:
        return self.vendor.read(partial(self._timed, work), _native(self._choose(connection)))

    def write(self, work: Work[T], connection: object = None, *, single: bool = False) -> T:
        vendor, connection = self.vendor, self._choose(connection)
        result = vendor.write(partial(self._timed, work), _native(connection), single=single)
        # PostgreSQL holds its own wake-ups until the commit.
        if (
            isinstance(connection, BaseDatabaseWrapper)
            and isinstance(vendor, ProjectFile)
            and connection.in_atomic_block
        ):
            connection.on_commit(partial(vendor.wake, *Topic), robust=True)
        return result

    def _timed(self, work: Work[T], db: Session) -> T:
        # A test may have replaced this dialect's clock.
        db.now = self.clock
        return work(db)

    def _choose(self, connection: object) -> object:
        if isinstance(connection, ConnectionProxy):
            return connections[DEFAULT_DB_ALIAS]
        if connection is None:
            connection = self.ambient_connection()
        if connection is None and under_test() and current_thread() is main_thread():
            # Let the test runner object: without a test database, this would reach the real one.
            connections[self.alias].cursor().close()
        return connection

    def is_test_database(self) -> bool:
        return under_test()

    def listen(self, topic: Topic, callback: Callable[[], None]) -> Listener:
        return self.vendor.listen(topic, callback)

    def sync_clock(self) -> None:
        self.vendor.sync_clock()

    def attend(self, worker: str) -> Callable[[], None]:
        return self.vendor.attend(worker)

    def is_attending(self, worker: str) -> bool | None:
        return self.vendor.is_attending(worker)

    def forget(self, worker: str) -> None:
        self.vendor.forget(worker)

    def close(self) -> None:
        for vendor in list(self._by_name.values()):
            vendor.close()


def _native(connection: object) -> object:
    """The driver's connection, if this is one of Django's."""
    if not isinstance(connection, BaseDatabaseWrapper):
        return connection
    connection.validate_no_broken_transaction()
    connection.ensure_connection()
    return connection.connection
