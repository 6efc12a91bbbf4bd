"""Taskferry with default settings. The variant picks the backend, then "+signed" or "+keep"."""

import asyncio
from collections.abc import Iterable
from functools import partial

from taskferry import Capability, FunctionRegistry, Taskferry, Workflow

from benchmarks import tasks
from benchmarks.job import append
from benchmarks.setting import DATABASE, URL, VARIANT

ALLOWED = [append.__module__, tasks.__name__]
BACKEND, _, EXTRA = VARIANT.partition("+")
EXTRAS = {"": {}, "signed": {"signing_keys": ["k" * 32]}, "keep": {"keep": {"succeeded": "10s"}}}
COROUTINES = 64

registry = FunctionRegistry(allowed_modules=ALLOWED)
WORKER = ["taskferry", "--app", f"{__name__}:runtime", "worker"]

# An adapter runs on its peer's own broker or app, under the same worker command.
match BACKEND:
    case "sqlite":
        backend = {"factory": "sqlite", "path": DATABASE}
    case "sqlite-process":
        backend = {"factory": "sqlite", "path": DATABASE, "durability": "process"}
    case "postgres":
        backend = {"factory": "postgres", "url": URL}
    case "dramatiq" | "dramatiq-store":
        from benchmarks.contenders.dramatiq import worker_command

        backend = {"factory": "dramatiq", "actor": f"{__name__}:dispatch"}
        if BACKEND == "dramatiq-store":
            backend["store"] = f"sqlite:///{DATABASE}"
        WORKER = worker_command(__name__)
    case "procrastinate":
        from taskferry_procrastinate import build_dispatch_task

        from benchmarks.contenders.procrastinate import app, worker_command

        build_dispatch_task(app, registry=registry)
        backend = {"factory": "procrastinate", "app": f"{__name__}:app"}
        WORKER = worker_command(__name__)
    case "celery":
        from taskferry_celery import build_dispatch_task

        from benchmarks.contenders.celery import app, worker_command

        build_dispatch_task(app, registry=registry)
        backend = {"factory": "celery", "app": f"{__name__}:app"}
        WORKER = worker_command(__name__)

runtime = Taskferry.from_mapping(
    {"backends": {"main": backend}, "allowed_modules": ALLOWED, **EXTRAS[EXTRA]}
)

if backend["factory"] == "dramatiq":
    from taskferry_dramatiq import build_dispatch_actor

    dispatch = build_dispatch_actor(runtime=runtime)

if Capability.RESULT in runtime.capabilities():
    stored = partial(runtime.jobs.count, state="succeeded")


def prepare() -> None:
    if BACKEND == "postgres":
        runtime.migrate()
    elif BACKEND == "procrastinate":
        from benchmarks.contenders import procrastinate

        procrastinate.prepare()


def loop(indexes: Iterable[int]) -> None:
    for index in indexes:
        runtime.tasks.submit(append, index)


def bulk(indexes: range) -> None:
    runtime.tasks.map(append, indexes)


def coroutines(indexes: range) -> None:
    async def each(share: range) -> None:
        for index in share:
            await runtime.tasks.asubmit(append, index)

    async def together() -> None:
        await asyncio.gather(*(each(indexes[n::COROUTINES]) for n in range(COROUTINES)))

    asyncio.run(together())


def workflow(indexes: range) -> None:
    flow = Workflow("fan")
    first = flow.add_task(append, indexes[0])
    middle = [flow.add_task(append, index, depends_on=[first]) for index in indexes[1:-1]]
    flow.add_task(append, indexes[-1], depends_on=middle)
    flow.submit_all(runtime)
