"""RabbitMQ, through Dramatiq's own broker.

    amqp://USER:PASSWORD@HOST[:PORT][/VHOST][?heartbeat=30]

`amqps://` uses TLS. Options go to pika. A killed worker's messages return at once, and those of a
machine that vanished after a few missed heartbeats.
"""

import contextlib
import copy
import functools
import threading
import time
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dramatiq
import pika
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.common import q_name, xq_name
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPChannelError, AMQPError
from taskferry.system import PerProcess, around_fork

from taskferry_dramatiq.brokers.rabbitmq_consumer import RabbitConsumer
from taskferry_dramatiq.brokers.transport import MIB, Encoded, Transport, batches, encoded_size
from taskferry_dramatiq.brokers.urls import BrokerURL

# Seconds that a sender waits while the server, short of memory or disk, is blocking publishers.
_BLOCKED_TIMEOUT = 15

# An idle connection sends no heartbeats, so after this many seconds it is not trusted.
_LONGEST_IDLE = 20

_MOST_IDLE = 8


def from_url(url: BrokerURL) -> RabbitmqBroker:
    address = url.with_defaults(heartbeat=30, socket_timeout=5, stack_timeout=10)
    return RabbitmqBroker(url=[address])


class RabbitTransport(Transport):
    engine = "RabbitMQ"
    broker: RabbitmqBroker
    # A delayed message waits unacknowledged, which the server allows for 30 minutes by default.
    max_delay_ms = 25 * 60_000
    # Seconds after which a delivery is renewed, in time for a `consumer_timeout` of five minutes.
    renew_after = 240.0
    _capacity = 16 * MIB
    _errors = (AMQPError, AMQPConnectorException)

    def __init__(self, broker: RabbitmqBroker) -> None:
        super().__init__(broker)
        self._idle: PerProcess[deque[_Publisher]] = PerProcess(deque)
        self.stock_consume: Callable[..., Any] = broker.consume

    def publishing_servers(self) -> list[Any]:
        """The broker's servers, with a limit on how long one may block a publisher."""
        servers = [copy.copy(server) for server in _servers(self.broker)]
        for server in servers:
            if server.blocked_connection_timeout is None:
                server.blocked_connection_timeout = _BLOCKED_TIMEOUT
        return servers

    def forget(self, message: dramatiq.MessageProxy) -> bool:
        consumer: RabbitConsumer = message.consumer
        return consumer.forget(message)

    def entomb(self, queue: str, body: bytes) -> None:
        self._write(xq_name(queue), [(dramatiq.Message.decode(body), body)], None)

    def close(self) -> None:
        while publisher := self._take_idle():
            publisher.close()

    def _secrets(self) -> Iterable[str | None]:
        return [getattr(each.credentials, "password", None) for each in _servers(self.broker)]

    def _write(self, queue: str, encoded: Sequence[Encoded], delay_ms: int | None) -> None:
        for batch in batches(encoded, 1000, 4 * MIB, encoded_size):
            if publisher := self._take_idle():
                # It may have gone stale, or its queue been deleted. A new one mends both.
                with contextlib.suppress(*self.failures):
                    self._publish(publisher, queue, batch)
                    continue
            self._publish(_Publisher(self), queue, batch)

    def _take_idle(self) -> "_Publisher | None":
        with contextlib.suppress(IndexError):
            while time.monotonic() - (publisher := self._idle.get().pop()).used > _LONGEST_IDLE:
                publisher.close()
            return publisher
        return None

    def _publish(self, publisher: "_Publisher", queue: str, batch: Sequence[Encoded]) -> None:
        try:
            publisher.publish(queue, batch)
        except BaseException:
            publisher.close()
            raise
        idle = self._idle.get()
        if len(idle) < _MOST_IDLE:
            idle.append(publisher)
        else:
            publisher.close()

    def _harden(self) -> None:
        broker = self.broker
        if not broker.confirm_delivery:
            broker.confirm_delivery = True
            broker.state = threading.local()  # Channels that are already open do not confirm.
        around_fork(after_in_child=functools.partial(_after_fork, weakref.ref(broker)))
        self._override("consume", functools.partial(RabbitConsumer, self))
        self._keep_retries(broker.enqueue)


def _servers(broker: RabbitmqBroker) -> list[Any]:
    return broker.parameters if isinstance(broker.parameters, list) else [broker.parameters]


def _forget_connections(broker: Any, state: object) -> None:
    broker.state, broker.connections, broker.channels = state, set(), set()


def _after_fork(reference: "weakref.ref[RabbitmqBroker]") -> None:
    if broker := reference():
        _forget_connections(broker, threading.local())


class _Publisher:
    """A connection that any one thread at a time may use.

    It commits a transaction for each batch. That promises what publisher confirms do, where
    pika's blocking confirms would cost a round trip and a disk sync for every message.
    """

    def __init__(self, transport: RabbitTransport) -> None:
        # A private copy declares queues exactly as the broker would, unseen by its workers.
        own: Any = copy.copy(transport.broker)
        _forget_connections(own, types.SimpleNamespace())
        own.middleware, own.confirm_delivery = [], False
        own.queues, own.queues_pending, own.delay_queues = set(), set(), set()
        own.parameters = transport.publishing_servers()
        self._broker = own
        self._channel: Any = None
        self._returned = False
        self.used = time.monotonic()

    def publish(self, queue: str, batch: Sequence[Encoded]) -> None:
        if self._channel is None:
            self._channel = self._broker.channel
            self._channel.tx_select()
            self._channel.add_on_return_callback(self._on_return)
        self._broker.declare_queue(q_name(queue), ensure=True)
        for message, body in batch:
            priority = message.options.get("broker_priority")
            properties = pika.BasicProperties(delivery_mode=2, priority=priority)
            self._channel.basic_publish("", queue, body, properties, mandatory=True)
        self._channel.tx_commit()
        self._channel.connection.process_data_events(0)
        if self._returned:
            raise AMQPChannelError("the queue was deleted")
        self.used = time.monotonic()

    def close(self) -> None:
        for connection in self._broker.connections:
            with contextlib.suppress(AMQPError, OSError):
                connection.close()

    def _on_return(self, *details: object) -> None:
        self._returned = True
