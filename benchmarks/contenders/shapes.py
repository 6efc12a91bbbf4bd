"""Taskferry under loads of other shapes than a backlog of tiny jobs."""

import os
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

from taskferry import Limit, Workflow

from benchmarks import tasks
from benchmarks.contenders.taskferry import WORKER, loop, prepare, runtime, stored
from benchmarks.job import append

__all__ = ["WORKER", "loop", "prepare", "stored"]

TAGGED = {
    "when": datetime(2030, 1, 31, tzinfo=UTC),
    "price": Decimal("19.99"),
    "id": UUID(int=1),
    "tags": {"a", "b"},
    "point": (1.5, 2.5),
    "raw": b"\x00\xff",
}


def payload(indexes: range, size: int) -> None:
    runtime.tasks.map(tasks.echo, indexes, {"payload": os.urandom(size // 2).hex()})


def tagged(indexes: range) -> None:
    runtime.tasks.map(tasks.echo, indexes, {"payload": TAGGED})


def queues(indexes: range, count: int) -> None:
    for number in range(min(count, len(indexes))):
        runtime.tasks.map(append, indexes[number::count], queue=f"queue{number}")


def limit_keys(indexes: range) -> None:
    # Steps with no dependencies: the one way to write jobs with different options in bulk.
    flow = Workflow("keys")
    for index in indexes:
        flow.add_task(append, index, limit=Limit(f"key{index}", concurrency=1, rate="100/s"))
    flow.submit_all(runtime)


def one_limit(indexes: range) -> None:
    runtime.tasks.map(append, indexes, limit=Limit("key", concurrency=2))


def schedules(indexes: range) -> None:
    for index in indexes:
        runtime.schedules.set(f"schedule{index}", append, index, at=datetime.now(UTC))


def chain(indexes: range) -> None:
    flow = Workflow("chain")
    for index in indexes:
        flow.add_task(append, index, depends_on=flow.steps[-1:])
    flow.submit_all(runtime)


def mixed(indexes: range) -> None:
    runtime.tasks.map(tasks.uneven, indexes)


def retries(indexes: range) -> None:
    runtime.tasks.map(tasks.third_time_lucky, indexes)
