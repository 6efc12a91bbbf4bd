"""One script of operations, through Python, async, the CLI, Django or MCP.

An interface gives the operations that it has. Python's stand in for the rest, to keep the script
going.
"""

import asyncio
import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from taskferry import Runtime, Workflow

from benchmarks.probes.harness import Worker, run_times, seconds, typical
from benchmarks.tasks import declared

Operations = dict[str, Callable[..., object]]

APP = ["--app", "benchmarks.contenders.taskferry:runtime"]
TASK = "benchmarks.tasks:declared"
CALLS = 50


def python(runtime: Runtime, _: ExitStack) -> Operations:
    def workflow(indexes: range) -> None:
        flow = Workflow("chain")
        for index in indexes:
            flow.add_task(declared, index, depends_on=flow.steps[-1:])
        flow.submit_all(runtime)

    return {
        "submit": lambda index: runtime.tasks.submit(declared, index),
        "map": lambda indexes: runtime.tasks.map(declared, indexes, group="all"),
        "workflow": workflow,
        "status": lambda id: runtime.get(id).status(),
        "list": lambda: runtime.jobs.list(limit=50),
        "cancel": lambda: runtime.jobs.cancel(group="all"),
        "requeue": lambda: runtime.jobs.requeue(state="cancelled"),
        "result": lambda id: runtime.get(id).result(),
        "results": lambda: runtime.group("all").results(),
        "clear": lambda: runtime.jobs.clear(state="succeeded"),
        "schedule": lambda name: runtime.schedules.set(name, declared, 0, cron="0 0 1 1 *"),
        "schedules": runtime.schedules.list,
    }


def asynchronous(runtime: Runtime, stack: ExitStack) -> Operations:
    run = stack.enter_context(asyncio.Runner()).run
    return {
        "submit": lambda index: run(runtime.tasks.asubmit(declared, index)),
        "map": lambda indexes: run(runtime.tasks.amap(declared, indexes, group="all")),
        "status": lambda id: run(runtime.get(id).astatus()),
        "cancel": lambda: run(runtime.group("all").acancel()),
        "result": lambda id: run(runtime.get(id).aresult()),
        "results": lambda: run(runtime.group("all").aresults()),
    }


def cli(*_: object) -> Operations:
    def run(line: str) -> None:
        subprocess.run(["taskferry", *APP, *line.split()], stdout=subprocess.DEVNULL, check=True)

    def from_file(indexes: range) -> None:
        Path("rows.csv").write_text("\n".join(["index", *map(str, indexes)]))
        run(f"submit {TASK} --from rows.csv --group all")

    return {
        "submit": lambda index: run(f"submit {TASK} {index}"),
        "map": from_file,
        "status": lambda id: run(f"status {id}"),
        "list": lambda: run("list"),
        "cancel": lambda: run("cancel --group all --yes"),
        "requeue": lambda: run("requeue --state cancelled --yes"),
        "result": lambda id: run(f"result {id}"),
        "results": lambda: run("result --group all"),
        "clear": lambda: run("clear --yes"),
        "schedule": lambda name: run(f"schedule set {name} {TASK} 0 --cron @yearly"),
        "schedules": lambda: run("schedule list"),
    }


def django(runtime: Runtime, _: ExitStack) -> Operations:
    import taskferry_django as q
    from taskferry_django.models import Queued, Schedule, Success

    return {
        "submit": lambda index: q.async_task(TASK, index),
        "map": lambda indexes: q.runtime.tasks.map(declared, indexes, group="all"),
        "workflow": lambda indexes: q.async_chain([(TASK, (index,)) for index in indexes]),
        "status": q.fetch,
        "list": lambda: list(Queued.objects.order_by("-id")[:50]),
        "result": q.result,
        "results": lambda: q.result_group("all"),
        "clear": lambda: Success.objects.all().delete(),
        "schedule": lambda name: q.schedule(TASK, 0, name=name, schedule_type=Schedule.YEARLY),
        "schedules": lambda: list(Schedule.objects.all()),
    }


def mcp(_: Runtime, stack: ExitStack) -> Operations:
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters, stdio_client

    server = StdioServerParameters(
        command="taskferry-mcp", args=[*APP, "--allow-writes"], env=dict(os.environ)
    )
    portal = stack.enter_context(start_blocking_portal())
    client = stack.enter_context(portal.wrap_async_context_manager(Client(stdio_client(server))))

    def call(tool: str, **arguments: Any) -> None:
        reply = portal.call(client.call_tool, tool, arguments)
        if reply.is_error:
            sys.exit(f"{tool}: {reply.content}")

    def workflow(indexes: range) -> None:
        # The tool takes 200 steps at most.
        for at in range(0, len(indexes), 200):
            steps = [
                {"id": f"{n}", "task": TASK, "args": [index], "depends_on": [f"{n - 1}"] * (n > 0)}
                for n, index in enumerate(indexes[at : at + 200])
            ]
            call("submit_workflow", name="chain", steps=steps)

    call("get_capabilities")
    return {
        "submit": lambda index: call("submit_job", task=TASK, args=[index]),
        "workflow": workflow,
        "status": lambda id: call("get_job", id=id),
        "list": lambda: call("list_jobs", limit=50),
        "cancel": lambda: call("cancel_jobs", where={"group": "all"}, confirm=True),
        "requeue": lambda: call("requeue_jobs", where={"state": "cancelled"}, confirm=True),
        "result": lambda id: call("get_result", id=id),
        "schedules": lambda: call("list_schedules"),
    }


INTERFACES = {"python": python, "async": asynchronous, "cli": cli, "django": django, "mcp": mcp}


def script(contender: ModuleType, interface: str, count: int) -> dict[str, float]:
    """Calls or jobs per second, with `count` jobs, and a fiftieth as many steps and schedules."""
    runtime = (sys.modules["taskferry_django"] if interface == "django" else contender).runtime
    few = max(count // 50, 2)
    rates = {}

    def bulk(name: str, size: int, *args: object, **then: int) -> None:
        rates[name] = size / seconds(operations[name], *args)
        for state, expected in then.items():
            if (found := runtime.jobs.count(state=state)) != expected:
                sys.exit(f"After {name}, {found} jobs are {state}, not {expected}.")

    def single(name: str, arguments: Callable[[], tuple[object, ...]] = tuple) -> None:
        rates[name] = 1 / typical(lambda: operations[name](*arguments()), CALLS, 0.1)

    with ExitStack() as stack:
        plain = python(runtime, stack)
        operations = plain | INTERFACES[interface](runtime, stack)
        plain["submit"](0)
        bulk("map", count, range(1, count + 1), queued=count + 1)
        bulk("workflow", few, range(count + 1, count + 1 + few))
        numbers, job = itertools.count(count + 1 + few), runtime.group("all")[0].id
        single("submit", lambda: (next(numbers),))
        single("status", lambda: (job,))
        single("list")
        bulk("cancel", count, cancelled=count)
        bulk("requeue", count, cancelled=0)
        total = next(numbers)
        with Worker(contender) as worker:
            worker.wait_for(total, contender.stored)
        run_times(total)
        single("result", lambda: (job,))
        bulk("results", count)
        bulk("clear", total, succeeded=0)
        for _ in range(few):
            plain["schedule"](f"schedule{next(numbers)}")
        bulk("schedules", few)
        single("schedule", lambda: (f"schedule{next(numbers)}",))
    return rates
