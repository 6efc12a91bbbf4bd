"""Working within the transaction of a caller's `connection=`."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from taskferry.backend import calling_loop
from taskferry.model.errors import InvalidOption
from taskferry.store.dialect import Work

from taskferry_postgres.links import AsyncLink, SyncLink
from taskferry_postgres.session import Link, PostgresSession, notify

T = TypeVar("T")
Connection = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]

# To begin, to keep, and to undo.
_OWN = "BEGIN ISOLATION LEVEL READ COMMITTED", "COMMIT", "ROLLBACK"
_NESTED = "SAVEPOINT taskferry", "RELEASE taskferry", "ROLLBACK TO taskferry; RELEASE taskferry"


def usable(connection: object) -> Connection:
    if not isinstance(connection, psycopg.Connection | psycopg.AsyncConnection):
        kind = type(connection)
        raise InvalidOption(
            "connection= must be a psycopg 3 Connection or AsyncConnection, "
            f"not a {kind.__module__}.{kind.__name__}."
        )
    if connection.closed:
        raise InvalidOption("connection= is closed. Pass an open one.")
    if connection.pgconn.pipeline_status:
        raise InvalidOption("connection= is in pipeline mode. Submit outside the pipeline block.")
    return connection


def link_to(connection: Connection) -> Link:
    if isinstance(connection, psycopg.Connection):
        return SyncLink(connection)
    if (loop := calling_loop.get()) is None:
        raise InvalidOption("connection= is an AsyncConnection. Use it with asubmit() or amap().")
    return AsyncLink(connection, loop)


def join(connection: Connection, link: Link, work: Work[T], now: Callable[[], float]) -> T:
    """Do all of the work or none, and leave the transaction usable either way."""
    idle = connection.pgconn.transaction_status == TransactionStatus.IDLE
    begin, keep, undo = _OWN if idle and connection.autocommit else _NESTED
    db = PostgresSession(link, now, begin)
    try:
        result = work(db)
        if db.begun:
            # Only the server knows when the caller commits, so these cannot be left for later.
            link.run(f"SELECT {notify(db.topics)}; {keep}" if db.topics else keep)
    except BaseException:
        if db.begun:
            with contextlib.suppress(psycopg.Error):
                link.run(undo)
        raise
    return result
