"""An application with all three reporters, and logging that would report everything again."""

import asyncio
import json
import logging
import os
import sys
import time
import urllib.request
from unittest import mock

import rollbar
import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from rollbar.logger import RollbarHandler
from sentry_sdk.integrations.logging import LoggingIntegration
from taskferry import Retry, Taskferry, Workflow, current_job, task

SINK, BACKEND, SERVER = (os.environ[name] for name in ("SINK", "BACKEND", "SERVER"))
# In pieces, since reports quote the lines around an error.
CARD = "-".join(["4111", "2222"])
PASSWORD = "hunter" + "2"


class Exporter(SpanExporter):
    def export(self, spans):
        body = json.dumps([json.loads(span.to_json()) for span in spans]).encode()
        urllib.request.urlopen(f"{SINK}/otel", body, timeout=30).close()
        return SpanExportResult.SUCCESS


integrations = [LoggingIntegration(level=None, event_level=logging.ERROR)]
if BACKEND == "dramatiq":
    from sentry_sdk.integrations.dramatiq import DramatiqIntegration

    integrations.append(DramatiqIntegration())
elif BACKEND == "celery":
    from sentry_sdk.integrations.celery import CeleryIntegration

    integrations.append(CeleryIntegration())
sentry_sdk.init(
    os.environ["SENTRY_DSN"],
    traces_sample_rate=1.0,
    integrations=integrations,
    auto_enabling_integrations=False,
    shutdown_timeout=30,
)
provider = TracerProvider()
# Nothing goes out unless it is flushed.
provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=600_000))
trace.set_tracer_provider(provider)

ENTRIES = {
    "sqlite": {"path": "jobs.db"},
    "postgres": {"url": SERVER},
    "inline": {},
    "dramatiq": {"actor": f"{__name__}:actor"},
    "procrastinate": {"app": f"{__name__}:app"},
    "celery": {"app": f"{__name__}:app"},
}
runtime = Taskferry.from_mapping(
    {
        "backends": {"main": {"factory": BACKEND, **ENTRIES[BACKEND]}},
        "middleware": [
            "taskferry.integrations.sentry:SentryMiddleware",
            "taskferry.integrations.rollbar:RollbarMiddleware",
            "taskferry.integrations.opentelemetry:OpenTelemetryMiddleware",
        ],
    }
)
# After the runtime is built, which is the harder order: `init` forgets earlier handlers.
rollbar.init("dummy", endpoint=f"{SINK}/rollbar/", timeout=30)
logging.getLogger().addHandler(RollbarHandler(level=logging.ERROR))

if BACKEND == "dramatiq":
    from taskferry_dramatiq import build_dispatch_actor

    actor = build_dispatch_actor(runtime=runtime, broker=SERVER)
    broker = actor.broker
elif BACKEND == "procrastinate":
    import procrastinate
    import taskferry_procrastinate

    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=SERVER))
    taskferry_procrastinate.build_dispatch_task(app, runtime=runtime)
elif BACKEND == "celery":
    import celery
    import taskferry_celery

    app = celery.Celery(broker=SERVER)
    taskferry_celery.build_dispatch_task(app, runtime=runtime)


@task
def fine():
    with trace.get_tracer("app").start_as_current_span("inner"):
        return 1


@task
def fine_too(number):
    return number


@task(max_attempts=2, retry=Retry(delay=0))
def charge(card):
    copy = card
    try:
        {}[len(copy)]
    except KeyError as error:
        raise ValueError(f"cannot reach postgresql://shop:{PASSWORD}@db/shop") from error


@task(max_attempts=1)
async def acharge(card):
    await asyncio.sleep(0)
    raise LookupError(len(card))


@task
def misfit(card):
    return card


@task
def unsendable():
    return object()


@task(max_attempts=1, timeout=0.1)
def hang():
    time.sleep(600)


@task(max_attempts=1, timeout=0.1)
async def ahang():
    await asyncio.sleep(600)


@task(max_attempts=1)
def die():
    os._exit(9)


@task
async def cancelled():
    await runtime.get(current_job().id).acancel()
    await asyncio.sleep(600)


def submit():
    """Submit the jobs that every backend can run, and print their ids."""
    runtime.migrate()
    handles = {
        "fine": fine.submit(runtime),
        "charge": charge.using(queue="billing").submit(runtime, CARD),
        "acharge": asyncio.run(acharge.asubmit(runtime, card=CARD)),
        "unsendable": unsendable.submit(runtime),
    }
    if BACKEND in ("sqlite", "postgres"):
        # As a producer would that still had an older signature.
        with mock.patch.object(misfit.target, "check_arguments"):
            handles["misfit"] = misfit.submit(runtime)
        runtime.tasks.map(fine_too, [1, 2])
        Workflow.chain(fine_too, fine_too, args=[1], name="pair").submit_all(runtime)
    print(json.dumps({name: handle.id for name, handle in handles.items()}), flush=True)


def work():
    """Run the backend's own worker. Those of Dramatiq and Celery go on until they are stopped."""
    # Or forked children would send the submits' spans again.
    provider.force_flush()
    sentry_sdk.flush()
    if BACKEND == "dramatiq":
        # Afresh, since Dramatiq's broker must be made after its fork.
        options = [f"{__name__}:broker", "-p", "1", "-t", "1"]
        os.execv(sys.executable, [sys.executable, "-m", "dramatiq", *options])
    elif BACKEND == "celery":
        app.worker_main(["worker", "-c", "1", "--without-mingle", "--without-gossip"])
    elif BACKEND == "procrastinate":
        app.run_worker(wait=False)
    elif BACKEND != "inline":
        runtime.worker(processes=int(BACKEND == "sqlite")).run(burst=True)


def suffer():
    """Run jobs that time out, die or are cancelled, and print their ids."""
    ids = {each.__name__: each.submit(runtime).id for each in (ahang, cancelled)}
    # First, since async jobs would share a process with the one that dies.
    runtime.worker().run(burst=True)
    ids |= {each.__name__: each.submit(runtime).id for each in (hang, die)}
    runtime.worker(processes=1).run(burst=True)
    print(json.dumps(ids))
