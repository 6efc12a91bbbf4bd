"""Quick checks on values that JSON carries unchanged, so that most jobs need no tags."""

from collections.abc import Sequence
from gc import get_referents
from itertools import chain
from math import isfinite
from operator import countOf
from typing import Any

from taskferry.wire.frames import MAX_BYTES, MAX_DEPTH

# Larger integers are tagged: Python limits the length of their decimal form.
INT_BITS = 64

_LONG = 48
_VERY_LONG = 100_000
_SAMPLE = 1024


def is_plain(level: Sequence[Any]) -> bool:
    """Whether these values are surely plain JSON, and not far past the limits.

    Goes level by level, which needs no call per container. Lone surrogates are left for the
    JSON encoder to find.
    """
    size = depth = 0
    while True:
        below: list[Any] = []
        if len(level) > _LONG and countOf(map(type, level), type(level[0])) == len(level):
            size += _measure_alike(level, below)
        else:
            for value in level:
                kind = type(value)
                if kind is str:
                    size += len(value)
                elif kind is int:
                    if value.bit_length() > INT_BITS:
                        return False
                elif kind is dict:
                    for key in value:
                        if type(key) is not str:
                            return False
                        size += len(key) + 4
                    if size > MAX_BYTES:
                        return False
                    below += value.values()
                elif kind is list:
                    size += 2 * len(value)
                    if size > MAX_BYTES:
                        return False
                    below += value
                elif kind is float:
                    if not isfinite(value):
                        return False
                elif value is not None and kind is not bool:
                    return False
        if not below or size > MAX_BYTES:
            return size <= MAX_BYTES
        depth += 1
        if depth == MAX_DEPTH or (len(below) > _VERY_LONG and _repeats_containers(below)):
            return False
        level = below


def _measure_alike(level: Sequence[Any], below: list[Any]) -> int:
    """The least size of values of one type, with every loop in C. Past the limit if not plain."""
    kind, too_large = type(level[0]), MAX_BYTES + 1
    if kind is str:
        return sum(map(len, level))
    if kind is int:
        return 0 if max(map(int.bit_length, level)) <= INT_BITS else too_large
    if kind is float:
        return 0 if isfinite(sum(level)) else too_large
    if kind is not list and kind is not dict:
        return 0 if kind is bool or level[0] is None else too_large
    count = sum(map(len, level))
    size = count * (2 if kind is list else 4)
    if size > MAX_BYTES:
        return size
    if kind is dict:
        keys = list(chain.from_iterable(level))
        if countOf(map(type, keys), str) != count:
            return too_large
        size += sum(map(len, keys))
    below += chain.from_iterable(level if kind is list else map(dict.values, level))
    return size


def _repeats_containers(level: list[Any]) -> bool:
    """Shared containers can multiply at each level. The tagging walk measures each just once."""
    ids = [id(value) for value in level[:_SAMPLE] if type(value) in (list, dict) and value]
    return len(ids) > 2 * len(set(ids))


def is_too_deep(level: list[Any]) -> bool:
    """Whether freshly parsed JSON values nest past the limit."""
    for _ in range(MAX_DEPTH):
        # The contents of all lists and dicts, gathered in C.
        level = get_referents(*level)
        if not level:
            return False
    return any(type(value) in (list, dict) for value in level)
