from collections.abc import Iterable

from celery import Celery

from benchmarks.job import append
from benchmarks.setting import URL, VARIANT

app = Celery(broker=URL, backend=URL if VARIANT == "results" else None)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=64)
task = app.task(name="append")(append)


def worker_command(module: str) -> list[str]:
    quiet = "--loglevel WARNING --without-gossip --without-mingle --without-heartbeat"
    return f"celery --app {module}:app worker {quiet}".split()


WORKER = worker_command(__name__)


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        task.delay(index)


def bulk(indexes: range) -> None:
    with app.producer_or_acquire() as producer:
        for index in indexes:
            task.apply_async((index,), producer=producer)
