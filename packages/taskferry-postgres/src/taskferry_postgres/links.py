"""Running statements on a psycopg connection, sync or async, Taskferry's or the caller's."""

import asyncio
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.rows import tuple_row
from taskferry.store.dialect import Row

from taskferry_postgres.arrays import Array, ArrayDumper


class SyncLink:
    """It has a cursor of its own, since the connection may have any row or cursor factory."""

    def __init__(self, connection: psycopg.Connection[Any], *, prepare: bool = False) -> None:
        self.connection = connection
        self.encoding = connection.info.encoding
        self.prepare = prepare
        self._cursor = psycopg.RawCursor(connection, row_factory=tuple_row)
        self._cursor.adapters.register_dumper(Array, ArrayDumper)

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Row]:
        return self._cursor.execute(sql, parameters, prepare=self.prepare, binary=True).fetchall()

    def run(self, sql: str, parameters: Sequence[object] = ()) -> int:
        # Only without parameters, and unprepared, may `sql` hold several statements.
        prepare = self.prepare and bool(parameters)
        return self._cursor.execute(sql, parameters, prepare=prepare).rowcount


class AsyncLink:
    """For use on a thread other than that of the connection's loop."""

    def __init__(
        self, connection: psycopg.AsyncConnection[Any], loop: asyncio.AbstractEventLoop
    ) -> None:
        self.encoding = connection.info.encoding
        self._loop = loop
        self._cursor = psycopg.AsyncRawCursor(connection, row_factory=tuple_row)
        self._cursor.adapters.register_dumper(Array, ArrayDumper)

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Row]:
        self.run(sql, parameters)
        return asyncio.run_coroutine_threadsafe(self._cursor.fetchall(), self._loop).result()

    def run(self, sql: str, parameters: Sequence[object] = ()) -> int:
        running = self._cursor.execute(sql, parameters, prepare=False)
        return asyncio.run_coroutine_threadsafe(running, self._loop).result().rowcount
