"""Plain functions for the command line to submit."""

import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from taskferry import current_job


@dataclass
class Box:
    width: int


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
        time.sleep(0.01)


def needs(path):
    print("looking")
    return [Path(path).read_text(), current_job().attempt]


async def double(number):
    return 2 * number
