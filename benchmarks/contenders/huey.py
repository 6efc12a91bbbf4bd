from collections.abc import Iterable

from huey import SqliteHuey

from benchmarks.job import append
from benchmarks.setting import CPUS, DATABASE, VARIANT

huey = SqliteHuey(filename=DATABASE, fsync=VARIANT != "no-fsync", timeout=60)
task = huey.task()(append)

WORKER = f"huey_consumer {__name__}.huey --quiet --no-periodic -k process -w {CPUS}".split()


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        task(index)
