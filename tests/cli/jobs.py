"""Plain functions for the command line to submit."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from time import sleep
from typing import Literal

from taskferry import current_job


@dataclass
class Box:
    width: int


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


def book(start: datetime, alarm: time, length: timedelta, size: Size, mode: Literal["on", "off"]):
    return mode


def echo(value=None):
    return value


def fail(message="out of order", kind="ValueError"):
    clue = message
    raise {"ValueError": ValueError, "KeyError": KeyError}[kind](clue)


def order(name: str, quantity: int, price: float, day: date, rush: bool = False):
    return name


def typed(code: str, amount: Decimal, path: Path, box: Box, count: int | None, queue: str = ""):
    return code


def hold(path):
    current_job().progress(1, 4, "holding")
    while not Path(path).exists():
        sleep(0.01)


def needs(path):
    print("looking")
    return [Path(path).read_text(), current_job().attempt]


async def double(number):
    return 2 * number
