"""Consuming from an engine that leases its messages."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dramatiq
from dramatiq.common import current_millis

from taskferry_dramatiq.brokers.transport import Message, log

if TYPE_CHECKING:
    from taskferry_dramatiq.brokers.leasing import LeasingTransport

# The option that holds when a message is due, if that is further off than the engine can delay it.
DUE = "taskferry_due"

# Claims double in size while each is worked off within this many seconds.
_QUICK = 0.1
# Claimed messages that found no room in the worker for this long go back for others to run.
_OVERSTAY = 1.0
# Outcomes gather for this long, to be written together.
_LINGER = 0.01
_LONGEST_POLL_PAUSE = 0.2
_ERROR_PAUSE = 1.0
_CLOSE_TIMEOUT = 10.0


@dataclass(eq=False, slots=True)
class Lease:
    """A claimed message. `receipt` is the engine's proof of the claim."""

    id: Any
    receipt: Any
    body: bytes


Operation = Callable[[str, Sequence[Lease]], None]


class _Delivery(dramatiq.MessageProxy):
    def __init__(self, message: Message, lease: Lease, consumer: "LeasingConsumer") -> None:
        super().__init__(message)
        self.lease = lease
        self.consumer = consumer


class LeasingConsumer(dramatiq.Consumer):
    """Claims in batches, and outlasts outages by itself.

    A keeper thread renews the leases and writes outcomes in batches. It runs until the consumer is
    closed and the last lease settled, since a paused worker replaces its consumers mid-job.
    """

    def __init__(
        self, transport: "LeasingTransport", queue: str, prefetch: int, timeout: float
    ) -> None:
        self._transport = transport
        self._queue = queue
        self._prefetch = prefetch
        self._timeout = timeout
        self._claimed: deque[Lease] = deque()
        self._claimed_at = 0.0
        self._claim_size = 0
        self._pause = 0.0
        self._closed = False
        self._stalled = False
        lock = threading.Lock()
        self._room = threading.Condition(lock)
        self._news = threading.Condition(lock)
        self._written = threading.Condition(lock)
        # Guarded by the lock:
        self._held: set[Lease] = set()
        self._in_worker: set[Lease] = set()
        self._outcomes: dict[Operation, list[Lease]] = {}
        self._keeper = threading.Thread(target=self._keep, name=f"leases-{queue}", daemon=True)
        self._keeper.start()

    def __next__(self) -> dramatiq.MessageProxy | None:
        if not self._wait_for_room():
            return None
        if not self._claimed:
            self._claim()
        return self._deliver(self._claimed.popleft()) if self._claimed else None

    def ack(self, message: dramatiq.MessageProxy) -> None:
        message.consumer._finish(message.lease, self._transport.delete)

    def nack(self, message: dramatiq.MessageProxy) -> None:
        message.consumer._finish(message.lease, self._transport.bury)

    def requeue(self, messages: Iterable[dramatiq.MessageProxy]) -> None:
        for message in messages:
            message.consumer._settle(message.lease, self._transport.release)

    def forget(self, lease: Lease) -> None:
        """Wait for the keeper to delete the message: only it knows that a receipt is current."""
        self._settle(lease, self._transport.delete)
        with self._written:
            self._written.wait_for(lambda: lease not in self._held)

    def close(self) -> None:
        self._release_claimed()
        with self._news:
            self._closed = True
            self._news.notify()
        self._keeper.join(_CLOSE_TIMEOUT)

    def _wait_for_room(self) -> bool:
        with self._room:
            room = self._room.wait_for(
                lambda: len(self._in_worker) < self._prefetch, min(self._timeout, _OVERSTAY)
            )
        if time.monotonic() - self._claimed_at > _OVERSTAY:
            self._release_claimed()
        return room

    def _release_claimed(self) -> None:
        while self._claimed:
            self._settle(self._claimed.popleft(), self._transport.release)

    def _claim(self) -> None:
        if self._stalled:
            # Claiming now could take back the very messages that this worker is running.
            time.sleep(_LONGEST_POLL_PAUSE)
            return
        started = time.monotonic()
        room = self._prefetch - len(self._in_worker)
        quick = started - self._claimed_at < _QUICK
        count = min(max(room, self._claim_size * 2 if quick else 0), self._transport.max_claim)
        try:
            leases = self._transport.claim(self._queue, count, self._timeout)
        except Exception as error:
            self._warn("receive from", error)
            time.sleep(_ERROR_PAUSE)
            return
        with self._room:
            self._held.update(leases)
        self._claimed.extend(leases)
        self._claim_size = len(leases)
        self._claimed_at = time.monotonic()
        self._pause = 0 if leases else min(self._pause * 2 + 0.005, _LONGEST_POLL_PAUSE)
        if (rest := started + self._pause - self._claimed_at) > 0:
            time.sleep(rest)

    def _deliver(self, lease: Lease) -> _Delivery | None:
        try:
            message = dramatiq.Message.decode(lease.body)
            early = message.options.get(DUE, 0) > current_millis()
            # The worker looks up both of these, and an odd one would end its thread.
            valid = message.queue_name == self._queue and isinstance(message.actor_name, str)
        except (dramatiq.DecodeError, AttributeError, TypeError):
            valid = False
        if not valid:
            log.error("Moving an unreadable message on %r to the dead letters.", self._queue)
            self._settle(lease, self._transport.bury)
            return None
        if early:
            self._settle(lease, self._postpone)
            return None
        with self._room:
            self._in_worker.add(lease)
        return _Delivery(message, lease, self)

    def _postpone(self, queue: str, leases: Sequence[Lease]) -> None:
        """Send messages that are not yet due on another hop."""
        for lease in leases:
            remaining = dramatiq.Message.decode(lease.body).options[DUE] - current_millis()
            delay_ms = min(max(remaining, 0), self._transport.max_delay_ms)
            self._transport.put(queue, [lease.body], delay_ms)
            self._transport.delete(queue, [lease])

    def _finish(self, lease: Lease, operation: Operation) -> None:
        if lease in self._in_worker:  # Otherwise it has been forgotten.
            self._settle(lease, operation)

    def _settle(self, lease: Lease, operation: Operation) -> None:
        with self._room:
            if not self._outcomes:
                self._news.notify()
            self._outcomes.setdefault(operation, []).append(lease)
            self._in_worker.discard(lease)
            self._room.notify()

    def _keep(self) -> None:
        interval = self._transport.lease_seconds / 4
        renew_at = time.monotonic() + interval
        while True:
            with self._news:
                if self._closed and not self._held:
                    return
                if not self._outcomes:
                    self._news.wait(renew_at - time.monotonic())
            time.sleep(_LINGER)
            failed = self._write_outcomes()
            if (now := time.monotonic()) >= renew_at:
                with self._news:
                    held = list(self._held)
                if self._attempt(self._transport.renew, held):
                    renew_at = now + interval
                else:
                    failed.add(self._transport.renew)
            self._stalled = not failed.isdisjoint([self._transport.renew, self._transport.delete])
            if failed:
                time.sleep(min(interval, _ERROR_PAUSE))

    def _write_outcomes(self) -> set[Operation]:
        """Return the operations that failed, which stay to be tried again."""
        with self._news:
            outcomes, self._outcomes = self._outcomes, {}
        failed = set()
        for operation, leases in outcomes.items():
            written = self._attempt(operation, leases)
            with self._news:
                if written:
                    self._held.difference_update(leases)
                    self._written.notify_all()
                else:
                    failed.add(operation)
                    self._outcomes.setdefault(operation, []).extend(leases)
        return failed

    def _attempt(self, operation: Operation, leases: Sequence[Lease]) -> bool:
        try:
            if leases:
                operation(self._queue, leases)
        except Exception as error:
            self._warn(f"{operation.__name__.lstrip('_')} messages on", error)
            return False
        return True

    def _warn(self, action: str, error: Exception) -> None:
        cause = self._transport.describe(error)
        log.warning("Could not %s %r, and will try again: %s", action, self._queue, cause)
