"""The base for engines that lend a message for a time: SQS, MongoDB and IronMQ."""

from abc import abstractmethod
from collections.abc import Sequence

import dramatiq
from dramatiq.common import current_millis

from taskferry_dramatiq.brokers.consumer import DUE, Lease, LeasingConsumer
from taskferry_dramatiq.brokers.transport import Encoded, Message, Transport


class LeasingTransport(Transport):
    """Subclasses give the engine's operations, which ignore a lease that has been lost."""

    lease_seconds: int
    max_claim: int

    @abstractmethod
    def put(self, queue: str, bodies: Sequence[bytes], delay_ms: int) -> None:
        """Store messages. `delay_ms` is at most `max_delay_ms`."""

    @abstractmethod
    def claim(self, queue: str, count: int, wait: float) -> list[Lease]:
        """Lease up to `count` messages, waiting up to `wait` seconds if the engine can."""

    @abstractmethod
    def renew(self, queue: str, leases: Sequence[Lease]) -> None: ...

    @abstractmethod
    def release(self, queue: str, leases: Sequence[Lease]) -> None: ...

    @abstractmethod
    def delete(self, queue: str, leases: Sequence[Lease]) -> None: ...

    def bury(self, queue: str, leases: Sequence[Lease]) -> None:
        """Move messages to the dead letters."""
        for lease in leases:
            self.entomb(queue, lease.body)
        self.delete(queue, leases)

    def forget(self, message: dramatiq.MessageProxy) -> bool:
        message.consumer.forget(message.lease)
        return True

    def consume(
        self, queue_name: str, prefetch: int = 1, timeout: int = 30_000
    ) -> dramatiq.Consumer:
        return LeasingConsumer(self, queue_name, prefetch, timeout / 1000)

    def enqueue(self, message: Message, *, delay: int | None = None) -> Message:
        """Unlike `send` this takes any delay, because a retry's backoff cannot be refused."""
        self._deliver([message], delay, self._capacity)
        return message

    def _harden(self) -> None:
        self._override("consume", self.consume)
        self._keep_retries(self.enqueue)

    def _address(self, message: Message, delay_ms: int | None) -> Message:
        if delay_ms and delay_ms > self.max_delay_ms:
            return message.copy(options={DUE: current_millis() + delay_ms})
        return message

    def _write(self, queue: str, encoded: Sequence[Encoded], delay_ms: int | None) -> None:
        delay_ms = min(max(delay_ms or 0, 0), self.max_delay_ms)
        self.put(queue, [body for _, body in encoded], delay_ms)


class LeasingBroker(dramatiq.Broker):
    """A Dramatiq broker whose transport, once hardened, consumes and enqueues for it."""

    taskferry_transport: LeasingTransport

    def declare_queue(self, queue_name: str) -> None:
        if queue_name not in self.queues:
            self.emit_before("declare_queue", queue_name)
            self.queues[queue_name] = None
            self.emit_after("declare_queue", queue_name)

    def close(self) -> None:
        self.taskferry_transport.close()
