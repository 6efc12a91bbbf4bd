"""Waiting on a condition rather than on the clock."""

import inspect
import time


def until(condition, timeout=30):
    """Call `condition` until it returns something truthy, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {value!r} after {timeout} s: {_describe(condition)}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def _describe(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
