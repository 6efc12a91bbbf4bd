"""What `health` and `doctor` look at."""

import socket
from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from taskferry.cli.loading import missing_file, missing_modules
from taskferry.client.destination import Destination
from taskferry.client.runtime import Runtime
from taskferry.model.capability import Capability
from taskferry.model.errors import TaskferryError
from taskferry.model.state import State
from taskferry.model.text import counted
from taskferry.run.target import Target
from taskferry.run.task import Task


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    UNKNOWN = "unknown"


class Finding(Struct, frozen=True):
    verdict: Verdict
    subject: str
    text: str


def store_findings(
    runtime: Runtime, where: Destination, queues: Sequence[str] = (), *, local: bool = False
) -> Iterator[Finding]:
    """Whether the store answers, and whether `queues` and all that have work have a worker.

    With `local`, only that a worker on this host lives, and serves `queues`.
    """
    assert where.setup.store is not None
    subject, location = f"backend {where.name}", where.setup.store.dialect.location
    if missing_file(where):
        yield Finding(Verdict.PROBLEM, subject, f"There is no database at {location}.")
        return
    try:
        stats, workers = runtime.jobs.stats(where.name), runtime.workers.list(where.name)
    except TaskferryError as error:
        yield Finding(Verdict.PROBLEM, subject, str(error))
        return
    yield Finding(Verdict.OK, subject, f"{location} answers, and its schema is current.")
    if local:
        workers = [worker for worker in workers if worker.host == socket.gethostname()]
    if alive := sum(worker.alive for worker in workers):
        yield Finding(Verdict.OK, subject, f"{counted(alive, 'worker')} alive.")
    else:
        verdict = Verdict.PROBLEM if local else Verdict.WARNING
        yield Finding(verdict, subject, f"No worker is alive{' on this host' * local}.")
    for worker in workers:
        if not worker.alive:
            text = "Its lease has run out. A live worker will take its jobs back."
            yield Finding(Verdict.WARNING, f"worker {worker.id}", text)
    for queue in sorted({*queues, *([] if local else stats.queue_names)}):
        counts, subject = stats.queues.get(queue, {}), f"queue {queue}"
        work = sum(counts.get(state, 0) for state in (State.SCHEDULED, State.QUEUED, State.RUNNING))
        paused = queue in stats.paused
        if paused:
            yield Finding(Verdict.WARNING, subject, f"It is paused, with {counted(work)} to do.")
        if (queue in queues or (work and not paused)) and not any(w.serves(queue) for w in workers):
            text = f"No worker serves it, and it has {counted(work)} to do."
            yield Finding(Verdict.PROBLEM, subject, text)
        if failed := counts.get(State.FAILED):
            text = f"{counted(failed)} failed. See `taskferry failures`."
            yield Finding(Verdict.WARNING, subject, text)


def examine(runtime: Runtime, backends: Sequence[Destination]) -> Iterator[Finding]:
    """All that can be learned without sending a job."""
    tasks, modules = runtime.registry.tasks(), runtime.registry.allowed_modules
    if tasks or modules:
        allowed = [counted(len(tasks), "@task function"), *(f"module {name}" for name in modules)]
        yield Finding(Verdict.OK, "config", f"Workers may run {', '.join(allowed)}.")
    else:
        text = "A worker with these options could run no task. Give --app or --allow."
        yield Finding(Verdict.WARNING, "config", text)
    for name in missing_modules(runtime):
        text = "It is allowed, but is not in this folder or on Python's path."
        yield Finding(Verdict.WARNING, f"module {name}", text)
    for target in tasks:
        try:
            route(runtime, target)
        except TaskferryError as error:
            yield Finding(Verdict.PROBLEM, f"task {target.name}", str(error))
    stores_answer = bool(runtime.backends.stored)
    for where in backends:
        if where.setup.engine:
            yield _engine_finding(where)
        elif not where.setup.store:
            yield Finding(Verdict.OK, f"backend {where.name}", "It runs each job at submit.")
        if where.setup.store:
            findings = list(store_findings(runtime, where))
            stores_answer &= findings[0].verdict is Verdict.OK
            yield from findings
    if stores_answer and len(backends) == len(runtime.backends.all):
        for each in runtime.schedules.list():
            if each.paused_reason:
                yield Finding(Verdict.PROBLEM, f"schedule {each.name}", each.paused_reason)


def route(runtime: Runtime, target: Target) -> tuple[str, str]:
    """The backend and queue of a task's jobs. It raises what a submit would, arguments aside."""
    stand_in = Target(target.name.replace(".<locals>", ""), lambda: None, target.defaults)
    order = runtime.tasks.desk.order(Task(stand_in, target.defaults), 0, None, {})
    return order.destination.name, order.plan.queue


def _engine_finding(where: Destination) -> Finding:
    assert where.setup.engine is not None
    subject = f"backend {where.name}"
    try:
        where.setup.engine.dispatcher()
    except TaskferryError as error:
        return Finding(Verdict.PROBLEM, subject, str(error))
    text = "Only --live tests the engine's connection."
    if not where.setup.store:
        lacks = "" if Capability.STATE in where.capabilities else " and lacks the STATE capability"
        text += f" It has no store{lacks}, so its queues and workers cannot be seen."
    return Finding(Verdict.UNKNOWN, subject, text)
