"""Columns of values as PostgreSQL's binary arrays, packed far faster than psycopg packs lists."""

from collections.abc import Sequence
from itertools import repeat
from struct import Struct
from typing import Any

from psycopg.adapt import Dumper
from psycopg.pq import Format

# Dimensions, whether any item is null, the items' type, their count, and the first index.
_HEADER = Struct(">iiiii")
_LENGTH = Struct(">i")
_NULL = _LENGTH.pack(-1)
_NUMBERS = {int: Struct(">iq"), float: Struct(">id")}
_OIDS = {int: 20, float: 701, str: 25, bytes: 17}

SQL_TYPES = {int: "bigint[]", float: "float8[]", str: "text[]", bytes: "bytea[]"}


class Array:
    """A parameter, which the statement must take as a `SQL_TYPES[kind]`."""

    def __init__(self, kind: type, values: Sequence[Any], encoding: str = "utf-8") -> None:
        if kind is str:
            values = [None if value is None else value.encode(encoding) for value in values]
        if number := _NUMBERS.get(kind):
            if None in values:
                items = [_NULL if value is None else number.pack(8, value) for value in values]
            else:
                items = list(map(number.pack, repeat(8), values))
        else:
            length = _LENGTH.pack
            items = [_NULL if value is None else length(len(value)) + value for value in values]
        self.packed = _HEADER.pack(1, 1, _OIDS[kind], len(values), 1) + b"".join(items)


class ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Array) -> bytes:
        return obj.packed


def kind_of(values: Sequence[object]) -> type | None:
    """The type that can hold all the values, or None if they are all null."""
    found = set(map(type, values))
    return next((k for k in (bytes, str, float, int) if any(issubclass(t, k) for t in found)), None)
