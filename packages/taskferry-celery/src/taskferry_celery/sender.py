"""Publishing messages for the dispatch task, from producers and workers alike."""

# mypy: disable-error-code="import-untyped"

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Final

from celery import Celery
from celery.utils.quorum_queues import detect_quorum_queues
from msgspec import Struct
from msgspec.structs import astuple
from taskferry import BackendError
from taskferry.model.text import redact
from taskferry.system import PerProcess

TASK_NAME: Final = "taskferry_execute"

_MOST_CONNECTIONS = 8
_BATCH = 500
# Well inside RabbitMQ's consumer_timeout and SQS's visibility timeout, of 30 minutes each.
_LONGEST_HOP = 600.0
# By default a submit would wait for ever on a broker that has gone silent.
_TIMEOUTS = {
    "redis": {"socket_connect_timeout": 5, "socket_timeout": 30},
    "amqp": {"read_timeout": 30, "write_timeout": 30},
}


class Message(Struct, frozen=True):
    """The arguments of the dispatch task. A broker cannot amend one, so a change is sent anew."""

    id: str
    task: str
    queue: str
    body: str
    due: float = 0.0
    attempt: int = 1
    # Runs known to have ended with their process.
    losses: int = 0
    # Returns from a worker that went away, which may or may not have started it.
    redeliveries: int = 0


class Sender:
    """Has connections of its own, because the app's do not wait for RabbitMQ to confirm."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._idle = PerProcess(list[Any])
        self._slots = PerProcess(lambda: threading.Semaphore(_MOST_CONNECTIONS))

    @cached_property
    def _hop(self) -> float:
        """How long a worker may hold a delayed message before the broker wants it back."""
        visibility = self._app.conf.broker_transport_options.get("visibility_timeout")
        return min(_LONGEST_HOP, float(visibility) / 2) if visibility else _LONGEST_HOP

    def queue(self, name: str) -> Any:
        """The app's definition of a queue, or else the one that its settings imply."""
        known = self._app.amqp.queues
        try:
            return known[name]
        except KeyError:
            return known.add(known.new_missing(name))

    def uses_quorum(self, name: str) -> bool:
        """Whether a worker of this queue would find any quorum queue among the app's."""
        self.queue(name)
        driver = self._app.connection_for_write().get_transport_cls().driver_type
        return bool(detect_quorum_queues(self._app, driver)[0])

    def send(self, messages: Sequence[Message]) -> None:
        """Return once the broker has them all. They are for one queue."""
        idle = self._idle.get()
        with self._slots.get():
            for sent in range(0, len(messages), _BATCH):
                try:
                    self._send_batch(idle, messages[sent : sent + _BATCH])
                except Exception as error:
                    # Each transport has errors of its own, and no base class covers them.
                    before = f" The first {sent} of {len(messages)} were sent." if sent else ""
                    cause = redact(f"{type(error).__name__}: {error}").rstrip(".")
                    raise BackendError(
                        f"Cannot send to Celery's broker: {cause}.{before}"
                    ) from None

    def close(self) -> None:
        idle = self._idle.get()
        while idle:
            _discard(idle.pop().connection)

    def _send_batch(self, idle: list[Any], messages: Sequence[Message]) -> None:
        # An idle connection may have gone stale, so its failure proves nothing.
        with contextlib.suppress(Exception):
            idle.append(self._publish(idle.pop(), messages))
            return
        idle.append(self._publish(self._connect(), messages))

    def _connect(self) -> Any:
        connection = self._app.connection_for_write()
        driver = connection.get_transport_cls().driver_type
        options = _TIMEOUTS.get(driver, {}) | connection.transport_options
        if driver == "amqp":
            # A transaction confirms a whole batch in one round trip, and excludes confirms.
            options["confirm_publish"] = False
        connection.transport_options = options
        try:
            # Each failover URL gets one try.
            connection.ensure_connection(max_retries=max(len(connection.alt) - 1, 0))
            channel = connection.default_channel
            if driver == "amqp":
                channel.tx_select()
        except BaseException:
            _discard(connection)
            raise
        return self._app.amqp.Producer(channel, auto_declare=False)

    def _publish(self, producer: Any, messages: Sequence[Message]) -> Any:
        amqp, queue = self._app.amqp, self.queue(messages[0].queue)
        events = self._app.conf.task_send_sent_event
        with _as_one(producer, len(messages)):
            for message in messages:
                built = amqp.as_task_v2(
                    message.id,
                    TASK_NAME,
                    astuple(message),
                    eta=self._eta(message.due),
                    retries=message.attempt - 1,
                    shadow=message.task,
                    ignore_result=True,
                    create_sent_event=events,
                    # What logs and monitors show in place of the arguments.
                    argsrepr="(...)",
                    kwargsrepr="{}",
                )
                amqp.send_task_message(
                    producer, TASK_NAME, built, queue=queue, retry=False, mandatory=True
                )
        return producer

    def _eta(self, due: float) -> datetime | None:
        return datetime.fromtimestamp(min(due, time.time() + self._hop), UTC) if due else None


@contextlib.contextmanager
def _as_one(producer: Any, count: int) -> Iterator[None]:
    try:
        if producer.connection.transport.driver_type == "amqp":
            yield
            producer.channel.tx_commit()
        else:
            with producer.batch() if count > 1 else contextlib.nullcontext():
                yield
    except BaseException:
        _discard(producer.connection)
        raise


def _discard(connection: Any) -> None:
    with contextlib.suppress(Exception):
        connection.collect(socket_timeout=1)
