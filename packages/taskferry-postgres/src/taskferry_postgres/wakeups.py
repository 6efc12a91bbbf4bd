"""Wake-ups over NOTIFY and LISTEN."""

import contextlib
import selectors
import socket
import threading
from collections.abc import Callable, Collection
from time import monotonic

import psycopg
from taskferry.model.errors import BackendError
from taskferry.store.dialect import Listener, Topic

from taskferry_postgres.address import Address
from taskferry_postgres.pool import Line
from taskferry_postgres.session import CHANNEL

# Commits that notify queue behind one lock in the server, so a process sends few of them.
_QUIET = 0.02
_RECONNECT = 0.5


class Debouncer:
    """The first wake-up after a quiet spell rides its own commit. One more follows the others."""

    def __init__(self, send: Callable[[Collection[Topic]], None]) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._quiet_until = dict.fromkeys(Topic, 0.0)
        self._owed: set[Topic] = set()
        self._timer: threading.Timer | None = None

    def leading(self, topics: set[Topic]) -> set[Topic]:
        """Those of the topics to send within the transaction."""
        now = monotonic()
        due = {t for t in topics if now >= self._quiet_until[t] and t not in self._owed}
        for topic in due:
            self._quiet_until[topic] = now + _QUIET
        return due

    def trailing(self, topics: set[Topic]) -> None:
        """Send these soon. Their transaction has committed."""
        if not topics:
            return
        with self._lock:
            self._owed |= topics
            if self._timer is None:
                timer = threading.Timer(_QUIET, self._flush)
                timer.name = "taskferry-notify"
                # Python refuses new threads while it exits.
                with contextlib.suppress(RuntimeError):
                    timer.start()
                    self._timer = timer

    def _flush(self) -> None:
        with self._lock:
            owed, self._owed = self._owed, set()
            self._quiet_until.update(dict.fromkeys(owed, monotonic() + _QUIET))
            self._timer = None
        with contextlib.suppress(BackendError):
            self._send(owed)

    def finish(self) -> None:
        """Wait for what is owed to be sent."""
        if timer := self._timer:
            timer.join()


class Subscription(Listener):
    def __init__(self, receiver: "Receiver", topic: Topic, callback: Callable[[], None]) -> None:
        self.topic = topic
        self.callback = callback
        self._receiver = receiver

    def arm(self) -> None:
        """Every wake-up is passed on, since their senders keep them few."""

    def close(self) -> None:
        self._receiver.unsubscribe(self)


class Receiver:
    """One thread and one connection, for as long as anyone is subscribed."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._subscriptions: list[Subscription] = []
        self._stop: socket.socket | None = None

    def subscribe(self, topic: Topic, callback: Callable[[], None]) -> Listener:
        subscription = Subscription(self, topic, callback)
        with self._lock:
            self._subscriptions.append(subscription)
            if self._stop is None:
                self._stop, stopped = socket.socketpair()
                threading.Thread(
                    target=self._run, args=(stopped,), name="taskferry-listen", daemon=True
                ).start()
        return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        with self._lock:
            self._subscriptions = [each for each in self._subscriptions if each is not subscription]
            if self._stop and not self._subscriptions:
                # Closing alone would go unheard if a forked child held a copy.
                with self._stop, contextlib.suppress(OSError):
                    self._stop.shutdown(socket.SHUT_WR)
                self._stop = None

    def _run(self, stopped: socket.socket) -> None:
        with stopped, selectors.DefaultSelector() as selector:
            selector.register(stopped, selectors.EVENT_READ)
            while True:
                with contextlib.suppress(BackendError, psycopg.Error):
                    self._listen(stopped)
                    return
                if selector.select(_RECONNECT):
                    return

    def _listen(self, stopped: socket.socket) -> None:
        line = Line(self._address)
        with contextlib.closing(line.connection), selectors.DefaultSelector() as selector:
            # A pooler would leave the LISTEN in a session that it then lends to others.
            if line.shared:
                return
            pgconn = line.connection.pgconn
            line.run(f"LISTEN {CHANNEL}")
            selector.register(stopped, selectors.EVENT_READ)
            selector.register(pgconn.socket, selectors.EVENT_READ)
            # Anything may have happened while nobody was listening.
            self._tell(set(Topic))
            while all(key.fileobj is not stopped for key, _ in selector.select()):
                pgconn.consume_input()
                self._tell({each.extra.decode() for each in iter(pgconn.notifies, None)})

    def _tell(self, topics: Collection[str]) -> None:
        for subscription in self._subscriptions:
            if subscription.topic in topics:
                subscription.callback()
