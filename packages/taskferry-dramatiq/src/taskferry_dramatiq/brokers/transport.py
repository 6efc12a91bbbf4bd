"""What every engine's transport shares: limits, sending, and retries that outlast an outage."""

import logging
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import dramatiq
from dramatiq.common import current_millis, dq_name
from taskferry.model.errors import (
    BackendError,
    InvalidOption,
    PayloadTooLarge,
    UnsupportedCapability,
)

from taskferry_dramatiq.brokers.urls import without_secrets

T = TypeVar("T")
Message: TypeAlias = dramatiq.Message[Any]
Encoded: TypeAlias = tuple[Message, bytes]

MIB = 1024 * 1024
DAY_MS = 86_400_000

# Left free in each message for the counters that a retry adds.
HEADROOM = 1024

log = logging.getLogger("taskferry.dramatiq")


class Transport(ABC):
    """One broker's limits and its way of sending. Safe across threads and forks."""

    engine: str
    max_delay_ms = 7 * DAY_MS
    _capacity = 512 * MIB
    _longest_name = 200
    _errors: tuple[type[Exception], ...] = ()

    def __init__(self, broker: dramatiq.Broker) -> None:
        self.broker = broker
        common = (OSError, dramatiq.BrokerError, BackendError)
        self.failures: tuple[type[Exception], ...] = (*self._errors, *common)
        self._hardened = False
        self._checked_queues: set[str] = set()

    @property
    def max_bytes(self) -> int:
        """The longest `Message.encode()` that `send` accepts."""
        return self._capacity - HEADROOM

    def check_queue(self, name: str) -> None:
        """Raise InvalidOption unless the engine can have a queue of this name."""
        if name not in self._checked_queues:
            if rule := self._broken_rule(name):
                raise InvalidOption(f"{name[:100]!r} cannot name a queue on {self.engine}: {rule}.")
            self._checked_queues.add(name)

    def harden(self) -> None:
        """Make the broker's workers safe. Call it before a worker starts; it opens nothing."""
        if not self._hardened:
            self._hardened = True
            self._harden()

    def send(self, messages: Sequence[Message], delay_ms: int | None = None) -> None:
        """Return once the engine holds every message.

        Names, sizes and the delay are checked before anything is written. After a BackendError,
        some of the messages may have arrived.
        """
        if delay_ms and delay_ms > self.max_delay_ms:
            raise UnsupportedCapability(
                f"{self.engine} cannot safely delay a job by more than "
                f"{self.max_delay_ms // 1000:,} seconds. Give the backend a `store` to hold it."
            )
        for message in messages:
            self.check_queue(message.queue_name)
        self._deliver(messages, delay_ms if delay_ms and delay_ms > 0 else None, self.max_bytes)

    @abstractmethod
    def forget(self, message: dramatiq.MessageProxy) -> bool:
        """Make sure that the engine never delivers this again, before it runs.

        False means that this worker has lost the message, and must not run it. Rejecting a
        forgotten message does nothing: it takes `entomb` to leave a dead letter.
        """

    @abstractmethod
    def entomb(self, queue: str, body: bytes) -> None:
        """Add an encoded message to the queue's dead letters."""

    def persist(self, what: str, action: Callable[[], T]) -> T:
        """Repeat the action until the engine is there to take it."""
        while True:
            try:
                return action()
            except self.failures as error:
                log.warning("%s is waiting for the broker: %s", what, self.describe(error))
                time.sleep(1)

    def close(self) -> None:  # noqa: B027
        """Close the connections that this transport opened. It reopens them if used again."""

    def describe(self, error: Exception) -> str:
        """The engine's own account of an error, without secrets."""
        # Later lines can quote the request, as AWS does, session token included.
        summary = (str(error) or repr(error)).partition("\n")[0]
        return without_secrets(f"{type(error).__name__}: {summary}", self._secrets())

    @abstractmethod
    def _harden(self) -> None: ...

    @abstractmethod
    def _write(self, queue: str, encoded: Sequence[Encoded], delay_ms: int | None) -> None: ...

    def _secrets(self) -> Iterable[str | None]:
        return ()

    def _broken_rule(self, name: str) -> str | None:
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9._-]*", name):
            return "start with a letter or '_', and use only letters, digits, '.', '_' and '-'"
        if name.endswith((".DQ", ".XQ", ".msgs")):
            return "Dramatiq reserves the endings .DQ, .XQ and .msgs"
        if len(name) > self._longest_name:
            return f"use at most {self._longest_name} characters"
        return None

    def _address(self, message: Message, delay_ms: int | None) -> Message:
        """The message as the engine must hold it. Dramatiq's own brokers use a delay queue."""
        if delay_ms is None:
            return message
        eta = current_millis() + delay_ms
        return message.copy(queue_name=dq_name(message.queue_name), options={"eta": eta})

    def _deliver(self, messages: Sequence[Message], delay_ms: int | None, limit: int) -> None:
        queues: dict[str, list[Encoded]] = {}
        for original in messages:
            message = self._address(original, delay_ms)
            self._emit(self.broker.emit_before, message, delay_ms)
            body = message.encode()
            if len(body) > limit:
                raise PayloadTooLarge(
                    f"The message is {len(body):,} bytes, and {self.engine} takes {limit:,}. "
                    "Pass a reference to the data, or give the backend a `store`."
                )
            queues.setdefault(message.queue_name, []).append((message, body))
        for queue, encoded in queues.items():
            try:
                self._write(queue, encoded, delay_ms)
            except self.failures as error:
                raise BackendError(
                    f"Could not send to the queue {queue!r} on {self.engine} "
                    f"({self.describe(error)}). Check that the server is up, that the queue "
                    "exists, and the address and credentials in the broker's settings."
                ) from None
            for message, _ in encoded:
                self._emit(self.broker.emit_after, message, delay_ms)

    def _emit(self, emit: Callable[..., None], message: Message, delay_ms: int | None) -> None:
        emit("enqueue", message, delay_ms)

    def _override(self, method: str, replacement: Callable[..., object]) -> None:
        """Users build their own brokers, so there is no class of ours to put this in."""
        setattr(self.broker, method, replacement)

    def _keep_retries(self, enqueue: Callable[..., Message]) -> None:
        """Dramatiq acknowledges a failed message even if enqueueing its retry raised."""

        def persistent_enqueue(message: Message, *, delay: int | None = None) -> Message:
            if not isinstance(message, dramatiq.MessageProxy):
                return enqueue(message, delay=delay)
            if len(message.encode()) > self.max_bytes:
                message.options.pop("traceback", None)
            try:
                return self.persist("A retry", lambda: enqueue(message, delay=delay))
            except Exception:
                message.fail()  # A dead letter rather than a loss.
                raise

        self._override("enqueue", persistent_enqueue)


class PlainTransport(Transport):
    """For a broker that is known only through Dramatiq's interface."""

    _errors = (Exception,)

    def __init__(self, broker: dramatiq.Broker) -> None:
        super().__init__(broker)
        self.engine = type(broker).__name__

    def forget(self, message: dramatiq.MessageProxy) -> bool:
        """Dramatiq's interface has no way to, so the message is settled after it runs."""
        return True

    def entomb(self, queue: str, body: bytes) -> None:
        """Nothing was forgotten, so rejecting the message does this."""

    def _harden(self) -> None:
        """Nothing is known that could be made safer."""

    def _address(self, message: Message, delay_ms: int | None) -> Message:
        return message

    def _emit(self, emit: Callable[..., None], message: Message, delay_ms: int | None) -> None:
        """The broker's own `enqueue` calls its middleware."""

    def _write(self, queue: str, encoded: Sequence[Encoded], delay_ms: int | None) -> None:
        for message, _ in encoded:
            self.broker.enqueue(message, delay=delay_ms)


def batches(
    items: Iterable[T], count: int, size: int, measure: Callable[[T], int]
) -> Iterator[list[T]]:
    """Runs of at most `count` items and `size` bytes. A larger item travels alone."""
    batch: list[T] = []
    used = 0
    for item in items:
        length = measure(item)
        if batch and (len(batch) == count or used + length > size):
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += length
    if batch:
        yield batch


def encoded_size(item: Encoded) -> int:
    return len(item[1])
