"""Running a store's jobs on the threads of an engine's worker."""

import contextlib
import math
import threading
from functools import partial
from time import monotonic

from taskferry.backend import Backend
from taskferry.model.errors import BackendError
from taskferry.store import tickets
from taskferry.store.dialect import Topic
from taskferry.store.store import Store
from taskferry.wire.envelope import Ticket
from taskferry.worker.executor import Inbox
from taskferry.worker.housekeeper import POLL
from taskferry.worker.outage import Outage
from taskferry.worker.setup import Settings, Setup
from taskferry.worker.supervisor import Supervisor
from taskferry.worker.threads import BorrowedPool
from taskferry.worker.ticketing import send_tickets

# However many jobs arrive, count tickets at most this often.
_REST = 0.02
# The engine decides how long its threads may finish their jobs. Until then their leases are kept.
_UNTIL_TOLD = 1e9


class Lodger:
    """Taskferry's supervisor and housekeeper, living inside an engine's worker process."""

    def __init__(self, setup: Setup, store: Store, engine: Backend, settings: Settings) -> None:
        self._store = store
        self._engine = engine
        self._settings = settings
        self._halt_at = math.inf
        self._supervisor = Supervisor(setup, store, settings, borrow=True)
        assert isinstance(self._supervisor.pool, BorrowedPool)
        self._pool = self._supervisor.pool
        # A ticket is the proof that this worker is meant to serve its queue.
        self._supervisor.queues = ()
        self._stirred = threading.Event()
        self._stopped = threading.Event()
        self._door = threading.Lock()
        self._guests: dict[int, Inbox] = {}
        self._threads = [
            threading.Thread(target=self._supervise, name="taskferry-supervisor", daemon=True),
            threading.Thread(target=self._issue, name="taskferry-tickets", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def redeem(self, ticket: Ticket) -> None:
        """Run the queue's jobs on this thread, for a short slice of time."""
        # The count is only a bound, and heals by itself.
        with contextlib.suppress(BackendError):
            self._store.write(tickets.redeem, ticket.queue, ticket.number)
        self._stirred.set()
        number, inbox = self._pool.crew.new_lane()
        with self._door:
            if self.stopped:
                return
            self._guests[number] = inbox
        self._supervisor.post(partial(self._borrow, ticket.queue, number, inbox))
        try:
            self._pool.crew.executor.serve(number, inbox)
        finally:
            del self._guests[number]

    def _borrow(self, queue: str, number: int, inbox: Inbox) -> None:
        self._supervisor.queues = tuple({*(self._supervisor.queues or ()), queue})
        self._pool.borrow(number, inbox)
        self._supervisor.hope()

    def _supervise(self) -> None:
        try:
            self._supervisor.run()
        finally:
            with self._door:
                self._stopped.set()
            self._stirred.set()
            for inbox in list(self._guests.values()):
                inbox.put(None)

    def _issue(self) -> None:
        outage = Outage("the engine to send tickets")
        listener = self._store.dialect.listen(Topic.WORK, self._stirred.set)
        fresh = True
        while not self._stopped.wait(_REST):
            self._stirred.clear()
            try:
                listener.arm()
                if fresh:
                    self._store.write(tickets.forget, self._settings.queues)
                    fresh = False
                idle = self._supervisor.queues if self._pool.has_spare_thread else ()
                send_tickets(self._store, self._engine, None, idle or ())
                outage.worked("tickets")
            except Exception as error:
                outage.failed("tickets", error)
                self._stopped.wait(4 * POLL)
            self._stirred.wait(POLL)
        listener.close()

    def wind_down(self) -> None:
        """Start no more jobs."""
        self._halt_at = min(self._halt_at, monotonic() + self._settings.grace)
        self._supervisor.stop(_UNTIL_TOLD)

    def stop(self) -> None:
        """Give running jobs what is left of the grace period, and the rest back to the store."""
        self.wind_down()
        self._supervisor.stop(self._halt_at - monotonic())
        self._threads[0].join()
        self._threads[1].join(1.0)
