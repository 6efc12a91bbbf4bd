"""Fuzz the decoder: it may raise only DecodeError, and previews stay short and printable.

uv run --with atheris python benchmarks/fuzz_decoder.py -max_total_time=45
"""

import sys
import tempfile
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntFlag
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import atheris

with atheris.instrument_imports(include=["taskferry"]):
    import taskferry.wire.preview  # noqa: F401
    from taskferry import register_type
    from taskferry.model.errors import DecodeError
    from taskferry.wire.sealer import Sealer


class Colour(Enum):
    RED = 1


class Access(IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclass(frozen=True, slots=True)
class Order:
    id: int
    lines: list[Point] = field(default_factory=list)


class Step:
    def __taskferry_parent__(self) -> int:
        return 0


SEEDS: list[object] = [
    {"a": [1, 2.5, None, True, "é"]},
    ((), {1}, frozenset("a"), {1: 2}, OrderedDict(a=1)),
    [b"a", bytearray(b"b"), "\ud800", 2**70, float("nan")],
    [date.min, time(1, fold=1), timedelta(1), datetime(2020, 1, 1, tzinfo=UTC)],
    [ZoneInfo("Europe/Paris"), timezone(timedelta(hours=1), "CET")],
    [Decimal("1.10"), UUID(int=1), Path("a"), PureWindowsPath("c:/a")],
    [Colour.RED, Access(3), Order(1, [Point(1)]), 1j],
    ["long enough to compress" * 30],
]

plain = Sealer(compress=True)
signed = Sealer(keys=["key"])


def check(data: bytes) -> None:
    with suppress(DecodeError):
        args, kwargs, headers = plain.unpack_call(data, ["parent"])
        assert (type(args), type(kwargs), type(headers)) == (list, dict, dict)
    with suppress(DecodeError):
        plain.unpack_value(data)
    with suppress(DecodeError):
        assert signed.sign(signed.verify(data, "id"), "id") == data
    text = plain.preview(data, 200)
    assert len(text) <= 200 and text.isprintable()


def main() -> None:
    register_type(complex, encode=lambda z: (z.real, z.imag), decode=lambda pair: complex(*pair))
    bodies = [plain.pack_value(seed) for seed in SEEDS]
    bodies += [plain.pack_call([seed], {"k": 1}, {"h": "v"}) for seed in [*SEEDS, Step()]]
    bodies.append(signed.sign(bodies[0], "id"))
    with tempfile.TemporaryDirectory() as corpus:
        for index, body in enumerate(bodies):
            Path(corpus, str(index)).write_bytes(body)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
