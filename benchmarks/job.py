"""The job that every contender runs."""

import os
import struct
import time

from benchmarks.setting import FOLDER

LEDGER = os.path.join(FOLDER, "ledger")
RECORD = struct.Struct("dq")


def append(index: int) -> int:
    """Record when this job ran, on a clock that all processes share."""
    descriptor = os.open(LEDGER, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, RECORD.pack(time.monotonic(), index))
    os.close(descriptor)
    return 1
