"""Logging a fault that may last: once when it starts, and once when it is over."""

import logging

log = logging.getLogger("taskferry.worker")


class Outage:
    """Shared by a worker's threads, which all meet the same fault."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._failing: set[str] = set()

    def failed(self, who: str, error: Exception) -> None:
        if not self._failing:
            log.error("Cannot use %s, and will keep trying. %s", self._what, error)
        self._failing.add(who)

    def worked(self, who: str) -> None:
        if who in self._failing:
            self._failing.discard(who)
            if not self._failing:
                log.warning("Using %s again.", self._what)
