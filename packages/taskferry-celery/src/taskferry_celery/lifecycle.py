"""Starting and stopping the dispatcher with a worker, whichever pool it uses."""

# mypy: disable-error-code="import-untyped"

import logging
import threading
import time
from typing import Any

from celery import bootsteps, current_app, signals
from celery.concurrency import prefork
from celery.worker import state

from taskferry_celery.request import JobRequest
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
            if app.connection_for_read().transport.driver_type == "redis":
                threading.Thread(target=_renew, args=[app], name="taskferry", daemon=True).start()

    app.steps["worker"].add(Taskferry)
    signals.celeryd_init.connect(declare_queues, weak=False)
    signals.worker_process_init.connect(start_child, weak=False)
    signals.worker_shutting_down.connect(lambda **_: dispatcher.wind_down(), weak=False)
    for ending in (signals.worker_process_shutdown, signals.worker_shutdown):
        ending.connect(lambda **_: dispatcher.stop(), weak=False)


def _renew(app: Any) -> None:
    """Keep Redis from handing a live worker's messages to others after `visibility_timeout`."""
    connection = app.connection_for_read()
    options, defaults = connection.transport_options, connection.transport.Channel
    period = float(options.get("visibility_timeout") or defaults.visibility_timeout) / 4
    while True:
        time.sleep(period)
        held = [each for each in state.requests.copy().values() if isinstance(each, JobRequest)]
        if not held:
            continue
        try:
            connection.ensure_connection(max_retries=0)
            channel = connection.default_channel
            stamps = dict.fromkeys((each.message.delivery_tag for each in held), time.time())
            channel.client.zadd(channel.unacked_index_key, stamps, xx=True)
        except Exception as error:
            log.warning("Cannot tell Redis which jobs this worker holds: %s", type(error).__name__)
