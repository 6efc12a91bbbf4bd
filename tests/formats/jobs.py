"""The tasks and values in the samples. Renaming one would break them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random
from uuid import UUID

from taskferry import task

KEY = "the key of the samples"


@dataclass
class Parcel:
    weight: Decimal


VALUE = {
    (1, 2): {b"\xff", 2**70},
    "when": [date(2027, 1, 4), datetime(2027, 1, 4, 12, tzinfo=UTC)],
    "what": (Parcel(Decimal("1.50")), UUID(int=7), "né" * 2000),
}

# It does not compress, so SQLite keeps it apart from its job's row.
NOISE = Random(0).randbytes(1500)

seen = []


@task
def echo(value):
    seen.append(value)
    return value


@task(max_attempts=1)
def refuse():
    raise ValueError("no")
