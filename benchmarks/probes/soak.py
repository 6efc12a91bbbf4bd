"""A producer and a worker at full speed for minutes, with `keep` deleting behind them."""

import sys
import time
from pathlib import Path
from types import ModuleType

from benchmarks.job import LEDGER
from benchmarks.probes.harness import MB, Worker, jobs_run, sql
from benchmarks.setting import FOLDER, URL

BATCH = 2_000
BACKLOG = 10_000


def soak(contender: ModuleType, _: str, duration: int) -> dict[str, object]:
    """A reading each minute, or three in all if that would be fewer."""
    interval = min(60, duration / 3)
    readings, sent = [], 1
    contender.loop([0])
    with Worker(contender) as worker:
        worker.wait_for(1)
        start = time.monotonic()
        for number in range(1, round(duration / interval) + 1):
            began, before = time.monotonic(), jobs_run()
            while time.monotonic() < start + number * interval:
                contender.bulk(range(sent, sent + BATCH))
                sent += BATCH
                worker.wait_for(sent - BACKLOG)
            rate = (jobs_run() - before) / max(time.monotonic() - began, interval)
            supervisor, *children = worker.megabytes()
            readings.append(
                {
                    "Minute": number * interval / 60,
                    "Jobs/s": rate,
                    "Supervisor MB": supervisor,
                    "Child MB": max(children, default=0),
                    "Store MB": _store_bytes() / MB,
                    "Jobs stored": contender.runtime.jobs.count(),
                }
            )
        worker.wait_for(sent)
    # Too many to check one by one, so check how many there are and what they add up to.
    indexes = memoryview(Path(LEDGER).read_bytes()).cast("q")[1::2]
    if (len(indexes), sum(indexes)) != (sent, sent * (sent - 1) // 2):
        sys.exit(f"Expected {sent} jobs once each, but saw {len(indexes)} runs.")
    return {"readings": readings}


def _store_bytes() -> int:
    if URL:
        return int(sql(URL, "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"))
    return sum(path.stat().st_size for path in Path(FOLDER).glob("jobs.db*"))
