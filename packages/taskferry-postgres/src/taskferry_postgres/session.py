"""The store's SQL, in PostgreSQL's words."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Protocol

from taskferry.store.dialect import Row, Session, Topic, split_update

from taskferry_postgres import extras
from taskferry_postgres.arrays import SQL_TYPES, Array, kind_of

CHANNEL = "taskferry"

_TOKENS = {
    "ids": "= ANY(?)",
    "for_update": "FOR UPDATE",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
    "for_key_share": "FOR KEY SHARE",
    "bigint": "bigint",
    "real": "float8",
    "text": "text",
    "blob": "bytea",
    "clustered": "",
}
# Byte order is the quickest, and is SQLite's.
_DEFINITION_TOKENS = _TOKENS | {"text": 'text COLLATE "C"'}

# The first half of every advisory lock's key, which keeps clear of the application's.
_LOCK_SPACE = 0x7461736B

# The most that one statement carries.
_CHUNK_ROWS = 10_000
_CHUNK_BYTES = 32 << 20


class Link(Protocol):
    """A connection of any kind, reduced to what a session needs."""

    encoding: str

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Row]: ...
    def run(self, sql: str, parameters: Sequence[object] = ()) -> int: ...


def notify(topics: Iterable[Topic]) -> str:
    """A select list that sends wake-ups."""
    return ", ".join(f"pg_notify('{CHANNEL}', '{topic}')" for topic in sorted(topics))


@lru_cache(maxsize=512)
def _translate(sql: str) -> str:
    defines = sql.lstrip().startswith(("CREATE", "ALTER"))
    sql, numbers = sql.format_map(_DEFINITION_TOKENS if defines else _TOKENS), count(1)
    return re.sub(r"'[^']*'|\?", lambda m: f"${next(numbers)}" if m[0] == "?" else m[0], sql)


@lru_cache(maxsize=512)
def _insert_sql(table: str, names: tuple[str, ...], kinds: tuple[type, ...] = ()) -> str:
    """The last columns come from arrays of these kinds, and the others from plain values."""
    plain = len(names) - len(kinds)
    values = [f"${at + 1}" for at in range(plain)]
    values += [f"unnest(${at}::{SQL_TYPES[kind]})" for at, kind in enumerate(kinds, plain + 1)]
    source = "SELECT {}" if kinds else "VALUES ({})"
    return f"INSERT INTO {table} ({', '.join(names)}) {source.format(', '.join(values))}"


@lru_cache(maxsize=512)
def _update_sql(sql: str, kinds: tuple[type, ...]) -> str:
    change, id, conditions = split_update(sql, len(kinds))
    given = (f"unnest(?::{SQL_TYPES[kind]}) AS column{at}" for at, kind in enumerate(kinds, 1))
    # With "=", the planner could join by reading the whole table, if it believed that small.
    join = f"FROM (SELECT {', '.join(given)}) AS given WHERE id BETWEEN {id} AND {id}"
    return _translate(change + join + conditions)


class PostgresSession(Session):
    """`begin` is sent before the first statement. `topics` collects the wake-ups."""

    add_extras, drop_extras, counts = extras.ADD, extras.DROP, extras.COUNTS
    indexes_tasks = True

    def __init__(self, link: Link, now: Callable[[], float], begin: str = "") -> None:
        self.now = now
        self.topics: set[Topic] = set()
        self.begun = False
        self._link = link
        self._begin = begin
        self._locks: set[str] = set()

    def _ready(self) -> Link:
        if self._begin and not self.begun:
            self._link.run(self._begin)
            self.begun = True
        return self._link

    def _send(self, sql: str, parameters: Sequence[object]) -> None:
        self._ready().run(sql, parameters)

    def rows(self, sql: str, *parameters: object) -> Sequence[Row]:
        return self._ready().rows(_translate(sql), parameters)

    def run(self, sql: str, *parameters: object) -> int:
        return self._ready().run(_translate(sql), parameters)

    def insert(
        self, table: str, shared: Mapping[str, object], columns: Mapping[str, Sequence[object]]
    ) -> None:
        if len(next(iter(columns.values()))) == 1:
            values = [*shared.values(), *[column[0] for column in columns.values()]]
            self._send(_insert_sql(table, (*shared, *columns)), values)
            return
        kinds = {name: kind for name, column in columns.items() if (kind := kind_of(column))}
        shared = {**shared, **{name: None for name in columns if name not in kinds}}
        sql = _insert_sql(table, (*shared, *kinds), tuple(kinds.values()))
        for arrays in self._arrays(list(kinds.values()), [columns[name] for name in kinds]):
            self._send(sql, [*shared.values(), *arrays])

    def update(self, sql: str, types: Sequence[type], rows: Sequence[Row], *shared: object) -> None:
        for arrays in self._arrays(types, list(zip(*rows, strict=True))):
            self._send(_update_sql(sql, tuple(types)), [*arrays, *shared])

    def _arrays(
        self, kinds: Sequence[type], columns: Sequence[Sequence[Any]]
    ) -> Iterator[list[Array]]:
        """The columns as parameters, in as many parts as their size calls for."""
        start, total = 0, len(columns[0]) if columns else 0
        while start < total:
            step = min(_CHUNK_ROWS, total - start)
            while step > 1 and _weight(kinds, columns, start, start + step) > _CHUNK_BYTES:
                step //= 2
            yield [
                Array(kind, column[start : start + step], self._link.encoding)
                for kind, column in zip(kinds, columns, strict=True)
            ]
            start += step

    def ids(self, values: Iterable[Any]) -> object:
        keys = list(values)
        return Array(kind_of(keys[:1]) or int, keys, self._link.encoding)

    def tables(self) -> set[str]:
        rows = self.rows(
            """SELECT CAST(relname AS text) FROM pg_class WHERE relkind = 'r' AND relnamespace IN
            (SELECT oid FROM pg_namespace WHERE nspname = ANY(current_schemas(false)))"""
        )
        return {name for (name,) in rows}

    def lock(self, name: str) -> None:
        if name not in self._locks:
            key = zlib.crc32(name.encode()) >> 1
            self.run(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, ?)", key)
            self._locks.add(name)

    def wake(self, topic: Topic) -> None:
        self.topics.add(topic)


class OneInsert(PostgresSession):
    """Keeps the insert of a `single` write, for the dialect to send along with its wake-ups."""

    statement: tuple[str, Sequence[object]]

    def _send(self, sql: str, parameters: Sequence[object]) -> None:
        assert not hasattr(self, "statement"), "A single write is one row."
        self.statement = sql, parameters


def _weight(kinds: Sequence[type], columns: Sequence[Sequence[Any]], start: int, stop: int) -> int:
    return sum(
        sum(map(len, filter(None, column[start:stop])))
        for kind, column in zip(kinds, columns, strict=True)
        if kind in (str, bytes)
    )
