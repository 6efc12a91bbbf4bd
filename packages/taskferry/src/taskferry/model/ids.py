"""Ids of stored jobs: 63-bit integers in order of submission, shown as 16 hex digits.

The high bits count microseconds and the low bits tell processes apart, so an id needs no round
trip and the primary key needs no second index. Should two ever meet, the database refuses the
second, which draws again.
"""

import os
import re
import threading
import time

from taskferry.system import around_fork

_NODE_BITS = 11
STRIDE = 1 << _NODE_BITS
LARGEST = 2**63 - 1

MAP = "m"
WORKFLOW = "w"


class _Source:
    def __init__(self) -> None:
        self.next_tick = 0
        self.restart()

    def restart(self) -> None:
        self.lock = threading.Lock()
        self.redraw()

    def redraw(self) -> None:
        self.node = int.from_bytes(os.urandom(2)) % STRIDE

    def take(self, count: int) -> range:
        with self.lock:
            tick = max(time.time_ns() // 1000, self.next_tick)
            self.next_tick = tick + count
        first = tick << _NODE_BITS | self.node
        return range(first, first + count * STRIDE, STRIDE)


_source = _Source()
take = _source.take
redraw = _source.redraw
around_fork(after_in_child=_source.restart)

show = "{:016x}".format


def parse(id: str) -> int | None:
    """The reverse of `show`, or None if no stored job could have this id."""
    return int(id, 16) if re.fullmatch("[0-7][0-9a-f]{15}", id) else None


def with_prefix(prefix: str) -> range:
    """Every id that starts with these digits."""
    low, high = parse(prefix.ljust(16, "0")), parse(prefix.ljust(16, "f"))
    return range(0) if low is None or high is None else range(low, high + 1)


def batch_id(kind: str, members: range) -> str:
    """The id of a map or workflow. It spells out the members' ids, which saves an index."""
    return f"{kind}{show(members.start)}{len(members):x}"


def batch_members(id: str) -> range | None:
    """The reverse of `batch_id`."""
    if not re.fullmatch(f"[{MAP}{WORKFLOW}][0-6][0-9a-f]{{16,23}}", id):
        return None
    first = int(id[1:17], 16)
    return range(first, first + int(id[17:], 16) * STRIDE, STRIDE)
