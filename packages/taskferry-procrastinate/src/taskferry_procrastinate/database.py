"""Connections to an app's database, made with its connector's settings.

The app's own pool is no use here: it must be opened by hand, is bound to one event loop once
opened for async use, does not survive a fork, and takes 30 s to report a server that is down.
"""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import psycopg
from procrastinate import App, PsycopgConnector, SyncPsycopgConnector
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import tuple_row
from psycopg.types.json import set_json_loads
from taskferry import BackendError, ConfigError, InvalidOption, SchemaError
from taskferry.backend import calling_loop
from taskferry.model.text import redact
from taskferry.system import PerProcess

Rows = list[tuple[Any, ...]]
Connection = psycopg.Connection[Any]

_MOST_CONNECTIONS = 8
_CONNECT_TIMEOUT = 5


class Database:
    def __init__(self, app: App) -> None:
        self._app = app
        self._idle = PerProcess(list[Connection])
        self._slots = PerProcess(lambda: threading.Semaphore(_MOST_CONNECTIONS))

    def run(self, query: str, values: Mapping[str, Any], connection: object = None) -> Rows:
        """Run one statement: in the transaction of `connection`, or else in one of its own."""
        try:
            if connection is None:
                with self._borrow() as own:
                    return _fetch(own, query, values)
            return _fetch_through(connection, query, values)
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedFunction) as error:
            raise SchemaError(
                f"Procrastinate's schema is missing or outdated ({error.diag.message_primary}). "
                "Run `procrastinate --app APP schema --apply`, or its migrations."
            ) from None
        except psycopg.Error as error:
            # The details of a server's error may quote a job's arguments.
            cause = redact(error.diag.message_primary or str(error)).strip()
            raise BackendError(f"Cannot use Procrastinate's database: {cause}") from None

    def check(self) -> None:
        """Raise unless the server answers and has the schema."""
        self.run("SELECT FROM procrastinate_workers LIMIT 0", {})

    def close(self) -> None:
        while connection := self._reuse():
            connection.close()

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        with self._slots.get():
            connection = self._reuse() or _connect(worker_connector(self._app))
            try:
                yield connection
            finally:
                if connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                    self._idle.get().append(connection)
                else:
                    connection.close()

    def _reuse(self) -> Connection | None:
        while True:
            try:
                connection = self._idle.get().pop()
            except IndexError:
                return None
            try:
                # With no round trip: read the server's farewell, if any, and then its hang-up.
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
            except psycopg.OperationalError:
                connection.close()
            else:
                return connection


def worker_connector(app: App) -> Any:
    """The app's connector, or for Django's, the psycopg one that it stands for."""
    connector = app.connector
    return getattr(connector, "get_worker_connector", lambda: connector)()


def _fetch(connection: Connection, query: str, values: Mapping[str, Any]) -> Rows:
    with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
        return cursor.execute(query, values).fetchall()


def _fetch_through(connection: object, query: str, values: Mapping[str, Any]) -> Rows:
    if isinstance(connection, psycopg.Connection):
        return _fetch(connection, query, values)
    if not isinstance(connection, psycopg.AsyncConnection):
        raise InvalidOption(
            "On Procrastinate, connection= takes a psycopg 3 Connection or AsyncConnection to the "
            f"app's database, not a {type(connection).__name__}."
        )
    if (loop := calling_loop.get()) is None:
        raise InvalidOption("An async connection= needs `await asubmit(...)` or `await amap(...)`.")

    async def fetch() -> Rows:
        async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
            return await (await cursor.execute(query, values)).fetchall()

    return asyncio.run_coroutine_threadsafe(fetch(), loop).result()


def _connect(connector: Any) -> Connection:
    settings = _pool_settings(connector)
    conninfo, kwargs = (_resolve(settings.get(name)) for name in ("conninfo", "kwargs"))
    try:
        given = conninfo_to_dict(conninfo or "")
    except psycopg.ProgrammingError:
        # The parser's message quotes the text, password and all.
        raise ConfigError(
            "The Procrastinate app's conninfo is neither a postgresql:// URL nor key=value pairs."
        ) from None
    options = {"connect_timeout": _CONNECT_TIMEOUT, **given, **(kwargs or {}), "autocommit": True}
    connection = psycopg.Connection.connect(**options)
    if connector._json_loads:
        set_json_loads(connector._json_loads, connection)
    if configure := settings.get("configure"):
        is_async = inspect.iscoroutinefunction(configure)
        _call(configure, psycopg.AsyncConnection(connection.pgconn) if is_async else connection)
        # An open transaction would swallow the jobs sent next.
        connection.commit()
    return connection


def _pool_settings(connector: Any) -> Mapping[str, Any]:
    if not isinstance(connector, PsycopgConnector | SyncPsycopgConnector):
        raise ConfigError(
            f"The Procrastinate app uses {type(connector).__name__}, and Taskferry needs "
            "PsycopgConnector, SyncPsycopgConnector or the Django integration."
        )
    for each in (connector, getattr(connector, "_sync_connector", None)):
        # An open pool may be the application's own, with settings that the connector never saw.
        if pool := getattr(each, "_async_pool", None) or getattr(each, "_pool", None):
            return {"conninfo": pool.conninfo, "kwargs": pool.kwargs, "configure": pool._configure}
    return connector._pool_args


def _resolve(setting: Any) -> Any:
    """Pools take functions in place of settings, for credentials that rotate."""
    return _call(setting) if callable(setting) else setting


def _call(function: Callable[..., Any], *args: object) -> Any:
    value = function(*args)
    if not inspect.iscoroutine(value):
        return value
    # This thread may be running a loop already.
    with ThreadPoolExecutor(1) as helper:
        return helper.submit(asyncio.run, value).result()
