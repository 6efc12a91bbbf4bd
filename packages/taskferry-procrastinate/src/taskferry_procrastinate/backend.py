"""The producer's side: sending, finding and cancelling jobs."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
from procrastinate import App, SyncPsycopgConnector
from taskferry import Backend, Capability, ConfigError, InvalidOption, Job, Parcel, State
from taskferry.backend import Launch
from taskferry.model.errors import suggestion
from taskferry.model.names import import_object

from taskferry_procrastinate import rows
from taskferry_procrastinate.database import Database, worker_connector
from taskferry_procrastinate.task import Station, check_length, station_of


class ProcrastinateBackend(Backend):
    """`app` is a Procrastinate `App`, or its import path. It need not be open."""

    capabilities = Backend.capabilities | {
        Capability.PRIORITY,
        Capability.DEDUPLICATION,
        Capability.STATE,
        Capability.CANCEL,
        Capability.TRANSACTION,
    }

    def __init__(self, app: App | str) -> None:
        self._given = app

    @cached_property
    def _app(self) -> App:
        app: App = import_object(self._given)
        # Django's app is a proxy, so its class says nothing.
        if not hasattr(app, "job_manager"):
            raise ConfigError(
                f"The 'app' of a procrastinate backend is a {type(app).__name__}. "
                "Give the path of a procrastinate.App, as 'module:app'."
            )
        return app

    @cached_property
    def _database(self) -> Database:
        return Database(self._app)

    @property
    def _station(self) -> Station | None:
        return station_of(self._app)

    def check_queue(self, queue: str) -> None:
        check_length(queue)
        if (station := self._station) and station.queues and queue not in station.queues:
            raise InvalidOption(
                f"Queue {queue!r} is not among the queues= of build_dispatch_task. "
                f"{suggestion(queue, station.queues)}"
            )

    def dispatcher(self) -> object:
        return self._station and self._station.dispatcher

    def send(self, parcel: Parcel) -> Sequence[str]:
        key = parcel.ids[0]
        shared: dict[str, object] = {"task": parcel.task, "key": key}
        if parcel.expires_at is not None:
            shared["expires_at"] = parcel.expires_at
        values = {
            "queue": parcel.queue,
            "priority": parcel.priority,
            "lock": None,
            "delay": parcel.delay or None,
            "shared": msgspec.json.encode(shared).decode(),
            "bodies": msgspec.json.encode(parcel.bodies).decode(),
        }
        if parcel.dedup_key is not None:
            return [self._send_unless_twin(parcel, values)]
        ((numbers,),) = self._database.run(rows.INSERT, values, parcel.connection)
        return [rows.job_id(number, key) for number in numbers]

    def _send_unless_twin(self, parcel: Parcel, values: dict[str, Any]) -> str:
        # Procrastinate's locks are shared by all tasks, and Taskferry's keys are not.
        digest = hashlib.sha256(f"{parcel.task}\0{parcel.dedup_key}".encode()).hexdigest()
        values["lock"] = f"taskferry:{digest}"
        # A worker may claim the twin between the two statements.
        while True:
            for query in (rows.INSERT_UNLESS_TWIN, rows.FIND_TWIN):
                if found := self._database.run(query, values, parcel.connection):
                    return rows.job_id(*found[0])

    def lookup(self, id: str) -> Job | None:
        if (which := rows.parse_id(id)) and (found := self._database.run(rows.FIND, which)):
            return rows.job_from(id, found[0])
        return None

    def cancel(self, id: str) -> State | None:
        if not (which := rows.parse_id(id)):
            return None
        for (status,) in self._database.run(rows.CANCEL, which):
            return State.RUNNING if status == "doing" else State.CANCELLED
        job = self.lookup(id)
        return job.state if job else None

    def launch(self, request: Launch) -> int:
        self._app.perform_import_paths()  # type: ignore[no-untyped-call]
        if self._station is None:
            raise ConfigError(
                "The Procrastinate app cannot run Taskferry jobs. "
                "Call build_dispatch_task(app, runtime=...) where the app is defined."
            )
        if (request.processes or 1) > 1:
            raise ConfigError(
                "A Procrastinate worker is one process. Start several, or use --threads."
            )
        options = {
            "queues": request.queues and list(request.queues),
            "concurrency": request.threads,
            "shutdown_graceful_timeout": request.grace,
        }
        connector = worker_connector(self._app)
        if isinstance(connector, SyncPsycopgConnector):
            raise ConfigError("A Procrastinate worker is async. Give the app a PsycopgConnector.")
        # The app's pool would take 30 s to give up on a server that is down, and not say why.
        self._database.check()
        with self._app.replace_connector(connector) as app:
            app.run_worker(**{name: value for name, value in options.items() if value is not None})
        return 0

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()
