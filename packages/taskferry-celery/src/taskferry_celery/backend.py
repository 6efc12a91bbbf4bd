"""The producer's side."""

# mypy: disable-error-code="import-untyped"

import time
from functools import cached_property

from celery import Celery
from taskferry import Backend, ConfigError, InvalidOption, Parcel, UnsupportedCapability
from taskferry.backend import Launch
from taskferry.model.errors import suggestion
from taskferry.model.names import import_object

from taskferry_celery.sender import TASK_NAME, Message
from taskferry_celery.station import Station

# With quorum queues, each delayed message takes up one of a worker's few prefetch slots.
_LONGEST_QUORUM_DELAY = 60


class CeleryBackend(Backend):
    """`app` is a Celery app that has a dispatch task, or its import path."""

    def __init__(self, app: Celery | str) -> None:
        self._given = app

    @cached_property
    def _station(self) -> Station:
        app = import_object(self._given)
        if not isinstance(app, Celery):
            raise ConfigError(
                f"The 'app' of a celery backend is a {type(app).__name__}. "
                "Give the path of a Celery app, as 'module:app'."
            )
        if TASK_NAME not in app.tasks:
            raise ConfigError(
                "The Celery app cannot run Taskferry jobs. "
                "Call build_dispatch_task(app, ...) in the module that defines the app."
            )
        station: Station = app.tasks[TASK_NAME].station
        return station

    def check_queue(self, queue: str) -> None:
        if (known := self._station.queues) and queue not in known:
            raise InvalidOption(
                f"No Celery worker would receive from queue {queue!r}, which is not among the "
                f"queues= of build_dispatch_task. {suggestion(queue, known)}"
            )

    def dispatcher(self) -> object:
        return self._station.dispatcher

    def send(self, parcel: Parcel) -> None:
        self.check_queue(parcel.queue)
        station = self._station
        queue = parcel.queue if station.queues else station.carriers[0]
        if parcel.delay > _LONGEST_QUORUM_DELAY and station.sender.uses_quorum(queue):
            raise UnsupportedCapability(
                f"With quorum queues, a delay above {_LONGEST_QUORUM_DELAY} s would block Celery's "
                "workers. Give the backend a 'store' to hold the job."
            )
        due = time.time() + parcel.delay if parcel.delay else 0.0
        pairs = zip(parcel.ids, parcel.bodies, strict=True)
        station.sender.send([Message(id, parcel.task, queue, body, due) for id, body in pairs])

    def launch(self, request: Launch) -> int:
        station = self._station
        if request.grace is not None:
            raise ConfigError("A Celery worker waits for its running jobs, so it has no --grace.")
        if request.threads and (request.processes or 1) > 1:
            raise ConfigError("A Celery worker takes --processes or --threads, but not both.")
        if request.queues and not station.queues:
            raise ConfigError(
                "All jobs share one Celery queue, so --queue cannot choose among them. "
                "List the queues with build_dispatch_task(queues=...)."
            )
        for queue in request.queues or ():
            self.check_queue(queue)
        pool = "threads" if request.threads or request.processes == 0 else None
        worker = station.app.Worker(
            queues=request.queues, pool_cls=pool, concurrency=request.threads or request.processes
        )
        worker.start()
        return int(worker.exitcode or 0)

    def close(self) -> None:
        if "_station" in vars(self):
            self._station.sender.close()
