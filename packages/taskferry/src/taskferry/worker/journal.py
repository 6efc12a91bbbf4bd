"""What the code that runs jobs tells its supervisor.

Each record is written before the next job starts, so the supervisor can always tell which job of
a batch is running, without the help of a process that may be stuck or dead.
"""

import struct

# kind, lane, job id, started, finished, data. Times are monotonic.
Record = tuple[int, int, int, float, float, bytes]

# The outcomes of a job. The lane is NO_LANE if it ran on the event loop.
SUCCEEDED = 0  # data: the sealed result
FAILED = 1  # data: a Failure
STOPPED = 2  # data: not empty if something that the job started may live on
AMENDED = 3  # data: an Amendment
DETACHED = 4  # It has left its lane for the event loop.
# News of a job.
TIMED = 5  # Its timeout counts from `started`.
PROGRESS = 6  # data: JSON
# News of a lane or a process. In place of a job id: the process's memory.
BEGUN = 7
ENDED = 8
READY = 9
BROKEN = 10  # data: why it cannot start

NO_LANE = -1

_HEADER = struct.Struct("<BiqddI")


def frame(kind: int, lane: int, id: int, started: float, finished: float, data: bytes) -> bytes:
    return _HEADER.pack(kind, lane, id, started, finished, len(data)) + data


def unframe(buffer: bytearray) -> list[Record]:
    """Take every whole record off the front of `buffer`."""
    size, unpack = _HEADER.size, _HEADER.unpack_from
    if len(buffer) < size or len(buffer) < size + unpack(buffer)[5]:
        return []
    data = bytes(buffer)
    records = []
    at, end = 0, len(data)
    while at + size <= end:
        kind, lane, id, started, finished, length = unpack(data, at)
        if at + size + length > end:
            break
        at += size + length
        records.append((kind, lane, id, started, finished, data[at - length : at]))
    del buffer[:at]
    return records
