from collections.abc import Iterable

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.job import append
from benchmarks.setting import URL

dramatiq.set_broker(RedisBroker(url=URL))


@dramatiq.actor
def task(index: int) -> None:
    # Dramatiq would log a warning for each value returned.
    append(index)


def worker_command(module: str) -> list[str]:
    # With the default prefetch, a worker sleeps between fetches of such short jobs.
    return ["env", "dramatiq_queue_prefetch=256", "dramatiq", module]


WORKER = worker_command(__name__)


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        task.send(index)
