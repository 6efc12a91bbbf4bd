"""When a failed job runs again."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from taskferry.model.durations import Duration, seconds
from taskferry.model.errors import InvalidOption
from taskferry.model.failure import Failure
from taskferry.model.names import qualified_name

_Kind = type[BaseException] | str
_JITTER = 1.25
# Independent of `random.seed`, and different in each forked process.
_random = random.SystemRandom()


@dataclass(frozen=True, init=False)
class Retry:
    """Exponential backoff: `delay`, then `factor` times longer each time, up to `max_delay`.

    `max_delay` defaults to ten minutes, or to `delay` if that is longer. `jitter` adds up to a
    quarter at random. With `on`, only those exceptions and their subclasses are retried; those in
    `unless` never are. Either takes classes or their names.
    """

    delay: float
    factor: float
    max_delay: float
    jitter: bool
    on: tuple[str, ...]
    unless: tuple[str, ...]

    def __init__(
        self,
        delay: Duration = 1,
        factor: float = 2,
        max_delay: Duration | None = None,
        jitter: bool = True,
        on: Iterable[_Kind] | _Kind = (),
        unless: Iterable[_Kind] | _Kind = (),
    ) -> None:
        if not isinstance(factor, int | float) or not 1 <= factor <= 1000:
            raise InvalidOption(f"Retry(factor={factor!r}) must be a number from 1 to 1000.")
        first = seconds(delay, "delay")
        vars(self).update(
            delay=first,
            factor=float(factor),
            max_delay=max(first, 600.0) if max_delay is None else seconds(max_delay, "max_delay"),
            jitter=bool(jitter),
            on=_names(on, "on"),
            unless=_names(unless, "unless"),
        )

    def covers(self, failure: Failure) -> bool:
        """Whether this kind of failure may be retried."""
        known = {
            spelling
            for kind in failure.kinds
            for spelling in (kind, kind.replace(":", "."), kind.partition(":")[2])
        }
        if failure.permanent or not known.isdisjoint(self.unless):
            return False
        return not self.on or not known.isdisjoint(self.on)

    def backoff(self, failures: int) -> float:
        """Seconds to wait after this many failed attempts."""
        try:
            wait = self.delay * self.factor ** (failures - 1)
        except OverflowError:
            wait = self.max_delay if self.delay else 0.0
        if not self.jitter:
            return min(wait, self.max_delay)
        # Jobs at the cap still spread out, but none comes back sooner than `delay`.
        least = max(self.delay, min(wait, self.max_delay / _JITTER))
        return min(least * _random.uniform(1, _JITTER), self.max_delay)


def _names(kinds: Iterable[_Kind] | _Kind, what: str) -> tuple[str, ...]:
    names = []
    for kind in kinds if isinstance(kinds, Iterable) and not isinstance(kinds, str) else [kinds]:
        if isinstance(kind, str):
            names.append(kind.strip())
        elif isinstance(kind, type) and issubclass(kind, BaseException):
            names.append(qualified_name(kind))
        else:
            raise InvalidOption(f"Retry({what}=...) takes exception classes, not {kind!r}.")
    return tuple(names)
