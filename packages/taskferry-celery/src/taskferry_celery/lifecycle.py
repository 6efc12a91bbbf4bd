"""Starting and stopping the dispatcher with a worker, whichever pool it uses."""

# mypy: disable-error-code="import-untyped"

import logging
from typing import Any

from celery import bootsteps, current_app, signals
from celery.concurrency import prefork

from taskferry_celery.holds import keep_holds
from taskferry_celery.station import Station

log = logging.getLogger("taskferry.worker")


def attach(station: Station) -> None:
    app, dispatcher = station.app, station.dispatcher

    def served() -> list[str]:
        consumed = app.amqp.queues.consume_from
        return [name for name in station.carriers if station.sender.queue(name).name in consumed]

    def start() -> None:
        dispatcher.start(served() if station.queues else None)

    def declare_queues(instance: Any, **_: object) -> None:
        # This comes before -Q and -X are applied, so they still choose.
        if instance.app is app:
            for name in station.carriers:
                app.amqp.queues.select_add(station.sender.queue(name))

    def start_child(**_: object) -> None:
        if current_app == app:
            start()

    class Taskferry(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.components:Pool",)

        def create(self, worker: Any) -> None:
            # A wrong runtime= stops the worker here, and not each job later.
            _ = dispatcher.setup
            if not served():
                log.warning(
                    "This worker runs no Taskferry jobs, because it does not consume %s.",
                    ", ".join(station.carriers),
                )

        def start(self, worker: Any) -> None:
            if not isinstance(worker.pool, prefork.TaskPool):
                start()
            keep_holds(station)

    app.steps["worker"].add(Taskferry)
    signals.celeryd_init.connect(declare_queues, weak=False)
    signals.worker_process_init.connect(start_child, weak=False)
    signals.worker_shutting_down.connect(lambda **_: dispatcher.wind_down(), weak=False)
    for ending in (signals.worker_process_shutdown, signals.worker_shutdown):
        ending.connect(lambda **_: dispatcher.stop(), weak=False)
