"""Consuming from RabbitMQ, for jobs of any length.

The server takes back a message that goes unacknowledged for its `consumer_timeout`, and has no way
to extend that. So an old delivery is exchanged for a new one: a copy passes through a queue of the
consumer's own, and the original is acknowledged. If the worker dies, the copy falls back into that
queue, where it has expired, and the server dead-letters it to where it came from.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dramatiq
import pika
from dramatiq.common import q_name

from taskferry_dramatiq.brokers.transport import DAY_MS, log

if TYPE_CHECKING:
    from taskferry_dramatiq.brokers.rabbitmq import RabbitTransport

# Time enough to collect a copy that has just been published.
_COPY_TTL_MS = 5000
_NOTHING = (None, None, None)


@dataclass(slots=True)
class _Delivery:
    """`body` is as it arrived, since a running actor can change the message's arguments."""

    message: Any
    body: bytes
    since: float
    renewed: bool = False


class RabbitConsumer(dramatiq.Consumer):
    """Wraps Dramatiq's consumer, renews its deliveries, and settles only those.

    Delivery tags start again on each connection, so a job that outlived the last one would
    otherwise acknowledge some other message. The server has already requeued that job's own.
    """

    def __init__(
        self, transport: "RabbitTransport", queue_name: str, prefetch: int = 1, timeout: int = 5000
    ) -> None:
        self._transport = transport
        self._queue = queue_name
        self._copies = f"{queue_name}.held.{os.urandom(8).hex()}"
        self._prefetch = prefetch
        self._timeout = timeout / 1000
        self._lock = threading.Lock()
        # By identity, because copies of a message are equal.
        self._held: dict[int, _Delivery] = {}
        self._inner = transport.stock_consume(queue_name, prefetch, timeout)
        self._inner.iterator = self._deliveries()

    def __next__(self) -> dramatiq.MessageProxy | None:
        message: dramatiq.MessageProxy | None = next(self._inner)
        if message is not None:
            vars(message)["consumer"] = self
            with self._lock:
                self._held[id(message)] = _Delivery(message, self._body, time.monotonic())
        return message

    def ack(self, message: dramatiq.MessageProxy) -> None:
        if self._take(message):
            self._inner.ack(message)

    def nack(self, message: dramatiq.MessageProxy) -> None:
        if not (delivery := self._take(message)):
            return
        if delivery.renewed:
            # Rejecting a copy would send it back to be run.
            self._entomb(delivery)
            self._inner.ack(message)
        else:
            self._inner.nack(message)

    def forget(self, message: dramatiq.MessageProxy) -> bool:
        """Acknowledge the message, and return whether the server is known to have heard."""
        channel, heard = self._inner.channel, threading.Event()
        if not (channel.is_open and (delivery := self._take(message))):
            return False

        def round_trip() -> None:
            channel.basic_qos(prefetch_count=self._prefetch)
            heard.set()

        with contextlib.suppress(*self._transport.failures):
            self._inner.ack(message)
            channel.connection.add_callback_threadsafe(round_trip)
            while channel.is_open and not heard.wait(self._timeout):
                pass
        if not heard.is_set():
            log.error("Message %s may never run, so it is a dead letter.", message.message_id)
            self._entomb(delivery)
            return False
        return True

    def _entomb(self, delivery: _Delivery) -> None:
        transport = self._transport
        transport.persist("A dead letter", lambda: transport.entomb(self._queue, delivery.body))

    def _take(self, message: dramatiq.MessageProxy) -> _Delivery | None:
        with self._lock:
            return self._held.pop(id(message), None)

    def close(self) -> None:
        self._inner.close()

    def _deliveries(self) -> Iterator[tuple[Any, Any, Any]]:
        """Feeds the inner consumer, which turns any error here into a new connection."""
        channel, interval = self._inner.channel, self._transport.renew_after / 8
        source = channel.consume(self._queue, inactivity_timeout=self._timeout)
        look_at = time.monotonic() + interval
        while arrival := next(source, None):
            self._body = arrival[2]
            yield arrival
            if time.monotonic() >= look_at:
                if overdue := self._overdue():
                    if channel.consumer_tags:
                        channel.cancel()
                    self._renew(overdue)
                    source = self._resume()
                look_at = time.monotonic() + interval

    def _resume(self) -> Iterator[tuple[Any, Any, Any]]:
        """Wait for room first, since the server's prefetch limit does not count copies."""
        while len(self._held) >= self._prefetch:
            self._inner.connection.process_data_events(self._timeout)
            yield _NOTHING
        yield from self._inner.channel.consume(self._queue, inactivity_timeout=self._timeout)

    def _overdue(self) -> list[_Delivery]:
        # Delivering a delayed message again does no harm.
        if self._queue != q_name(self._queue):
            return []
        oldest = time.monotonic() - self._transport.renew_after
        with self._lock:
            return [each for each in self._held.values() if each.since < oldest]

    def _renew(self, overdue: list[_Delivery]) -> None:
        arguments = {
            "x-message-ttl": _COPY_TTL_MS,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": self._queue,
            "x-expires": DAY_MS,
        }
        # Without the original's headers: the server drops a message whose history shows a cycle.
        persistent = pika.BasicProperties(delivery_mode=2)
        try:
            # On a connection of its own, as a server short of memory blocks any that publishes.
            with pika.BlockingConnection(self._transport.publishing_servers()) as connection:
                channel = connection.channel()
                channel.confirm_delivery()
                channel.queue_declare(self._copies, durable=True, arguments=arguments)
                for delivery in overdue:
                    channel.basic_publish("", self._copies, delivery.body, persistent, True)
                    with self._lock:
                        self._exchange(delivery)
        except self._transport.failures as error:
            cause = self._transport.describe(error)
            log.warning("Could not renew messages on %r yet: %s", self._queue, cause)

    def _exchange(self, delivery: _Delivery) -> None:
        channel, tags, message = self._inner.channel, self._inner.known_tags, delivery.message
        while (copy := channel.basic_get(self._copies)) != _NOTHING:
            method, _, body = copy
            if body != delivery.body or id(message) not in self._held:
                # Its original was settled meanwhile, or kept by a renewal that failed halfway.
                channel.basic_ack(method.delivery_tag)
                continue
            channel.basic_ack(message._tag)
            tags.remove(message._tag)
            tags.add(method.delivery_tag)
            message._tag = method.delivery_tag
            delivery.since, delivery.renewed = time.monotonic(), True
            return
