"""The store's SQL, in SQLite's words."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

import msgspec

from taskferry.store.dialect import Row, Session, Topic, split_update

_TOKENS = {
    "ids": "IN (SELECT value FROM json_each(?))",
    # There is one writer at a time, so rows need no locks.
    "for_update": "",
    "skip_locked": "",
    "for_key_share": "",
    "bigint": "INTEGER",
    "real": "REAL",
    "text": "TEXT",
    "blob": "BLOB",
    "clustered": "WITHOUT ROWID",
}

# Rows per statement. A few sizes cover any count, and keep the statement cache small.
_CHUNKS = (256, 64, 16, 4, 1)
# SQLite writes a whole row again at each change, so larger payloads are kept out of it.
_INLINE = 1024


@lru_cache(maxsize=512)
def _translate(sql: str) -> str:
    return sql.format_map(_TOKENS)


@lru_cache(maxsize=512)
def _insert_sql(table: str, shared: tuple[str, ...], columns: tuple[str, ...], count: int) -> str:
    head = f"INSERT INTO {table} ({', '.join(shared + columns)})"
    if count == 1:
        return f"{head} VALUES ({', '.join('?' * len(shared + columns))})"
    return f"{head} SELECT {'?, ' * len(shared)} * FROM {_values(len(columns), count)}"


@lru_cache(maxsize=512)
def _update_sql(sql: str, width: int, count: int) -> str:
    if count == 1:
        return sql
    change, id, conditions = split_update(sql, width)
    # Once the table is analysed, SQLite reads all of it into a Bloom filter for any condition on
    # that table alone. As one term that names both tables, the conditions give it none.
    where = f"id = {id} AND CASE WHEN {id} NOTNULL {conditions} THEN 1 END"
    return f"{change} FROM {_values(width, count)} AS given WHERE {where}"


def _values(width: int, count: int) -> str:
    row = f"({', '.join('?' * width)})"
    return f"(VALUES {', '.join([row] * count)})"


def _chunks(values: list[object], at: int, width: int) -> Iterator[tuple[int, list[object]]]:
    """The values from `at` on, a statement's worth at a time, and how many rows they make."""
    for count in _CHUNKS:
        while len(values) - at >= count * width:
            yield count, values[at : at + count * width]
            at += count * width


class SQLiteSession(Session):
    """`topics` collects the wake-ups for the dialect to send after the commit."""

    def __init__(self, connection: sqlite3.Connection, now: Callable[[], float]) -> None:
        self.connection = connection
        self.now = now
        self.topics: set[Topic] = set()
        # A plain cursor: the caller's connection may have a row factory of its own.
        self.cursor = sqlite3.Cursor(connection)

    def rows(self, sql: str, *parameters: object) -> Sequence[Row]:
        return self.cursor.execute(_translate(sql), parameters).fetchall()

    def run(self, sql: str, *parameters: object) -> int:
        return self.cursor.execute(_translate(sql), parameters).rowcount

    def insert(
        self, table: str, shared: Mapping[str, object], columns: Mapping[str, Sequence[object]]
    ) -> None:
        names = table, tuple(shared), tuple(columns)
        values = [*shared.values(), *chain.from_iterable(zip(*columns.values(), strict=True))]
        at, width = len(shared), len(columns)
        if len(values) == at + width:
            self.cursor.execute(_insert_sql(*names, 1), values)
            return
        constants = values[:at]
        for count, chunk in _chunks(values, at, width):
            self.cursor.execute(_insert_sql(*names, count), constants + chunk)

    def update(self, sql: str, types: Sequence[type], rows: Sequence[Row], *shared: object) -> None:
        for count, chunk in _chunks(list(chain.from_iterable(rows)), 0, len(types)):
            self.cursor.execute(_update_sql(sql, len(types), count), [*chunk, *shared])

    def keep_apart(self, jobs: Sequence[int], payloads: Sequence[bytes]) -> Sequence[bytes | None]:
        if max(map(len, payloads), default=0) <= _INLINE:
            return payloads
        if not self.connection.in_transaction:
            # A `single` write has begun none.
            self.cursor.execute("BEGIN IMMEDIATE")
        large = [pair for pair in zip(jobs, payloads, strict=True) if len(pair[1]) > _INLINE]
        self.cursor.executemany("INSERT INTO taskferry_payloads VALUES (?, ?)", large)
        return [payload if len(payload) <= _INLINE else None for payload in payloads]

    def ids(self, values: Iterable[int]) -> object:
        return msgspec.json.encode(list(values)).decode()

    def tables(self) -> set[str]:
        return {
            name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
        }

    def lock(self, name: str) -> None:
        pass

    def wake(self, topic: Topic) -> None:
        self.topics.add(topic)
