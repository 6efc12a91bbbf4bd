from collections.abc import Iterable

from flexiq import Queue

from benchmarks.job import append
from benchmarks.setting import DATABASE

queue = Queue(db_path=DATABASE, scheduler_batch_size=100, scheduler_poll_interval_ms=1, workers=8)
task = queue.task(name="append")(append)

WORKER = ["flexiq", "worker", "--app", f"{__name__}:queue"]


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        task.delay(index)


def bulk(indexes: range) -> None:
    queue.enqueue_many("append", [(index,) for index in indexes])
