"""Caps on how many jobs run, shared by all workers."""

import re
from dataclasses import dataclass
from functools import cached_property

from taskferry.model import text
from taskferry.model.durations import seconds
from taskferry.model.errors import InvalidOption


@dataclass(frozen=True)
class Limit:
    """Jobs with one `key` run at most `concurrency` at once, and start at most at `rate`.

    A rate such as "100/m" or "5/10s" holds over every window of that length.
    """

    key: str
    concurrency: int | None = None
    rate: str | None = None

    def __post_init__(self) -> None:
        text.name(self.key, "A limit's key")
        if self.concurrency is not None and (
            type(self.concurrency) is not int or self.concurrency < 1
        ):
            raise InvalidOption(
                f"Limit(concurrency={self.concurrency!r}) must be a whole number, 1 or more."
            )
        if self.window is None and self.concurrency is None:
            raise InvalidOption(f"Limit({self.key!r}) limits nothing. Give concurrency= or rate=.")

    @cached_property
    def window(self) -> tuple[int, float] | None:
        """The rate, as a number of starts and a number of seconds."""
        if self.rate is None:
            return None
        parts = re.fullmatch(
            r"(\d{1,9})\s*(?:/|per)\s*([\d.]*)\s*(\w+)", str(self.rate).lower().strip()
        )
        try:
            if parts and int(parts[1]) and (period := seconds(f"{parts[2] or 1}{parts[3]}", "")):
                return int(parts[1]), period
        except InvalidOption:
            pass
        raise InvalidOption(f"Limit(rate={self.rate!r}) is not a rate such as '100/m' or '5/10s'.")
