"""The thread that does a supervisor's store I/O, so that a slow database delays nothing else."""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from msgspec import Struct

from taskferry.model.claim import Incident, Report
from taskferry.run.middleware import Middleware, announce
from taskferry.store import chores, queues, settle, workers
from taskferry.store.claims import Appetite, Haul
from taskferry.store.dialect import Listener, Session
from taskferry.store.store import Store
from taskferry.store.workers import Badge
from taskferry.worker.housekeeper import Housekeeper
from taskferry.worker.membership import Membership


class Errand(Struct, kw_only=True):
    """One trip to the store. The clerk fills in the last four fields."""

    report: Report
    appetite: Appetite | None = None
    slots: int
    # After a failure: the claims that the worker knows of. Any others are put back.
    known: list[tuple[int, int]] | None = None
    check_drained: bool = False
    leave: bool = False

    badge: Badge | None = None
    haul: Haul | None = None
    drained: bool = False
    error: Exception | None = None


class Clerk:
    """Runs one errand at a time, and hands each to `done` on its own thread."""

    def __init__(
        self,
        store: Store,
        membership: Membership,
        housekeeper: Housekeeper,
        listener: Listener,
        middleware: Sequence[Middleware],
        done: Callable[[Errand], None],
    ) -> None:
        self.errands: SimpleQueue[Errand | None] = SimpleQueue()
        self._store = store
        self._membership = membership
        self._housekeeper = housekeeper
        self._listener = listener
        self._middleware = middleware
        self._done = done
        threading.Thread(target=self._work, name="taskferry-clerk", daemon=True).start()

    def _work(self) -> None:
        while errand := self.errands.get():
            try:
                self._run(errand)
            except Exception as error:
                errand.error = error
            self._done(errand)
            del errand
        self._listener.close()

    def _run(self, errand: Errand) -> None:
        if errand.leave and not self._membership.badge:
            self._membership.leave()
            return
        errand.badge = self._membership.badge or self._membership.join(errand.slots)
        incidents, errand.haul = self._store.write(self._exchange, errand.badge, errand)
        if errand.leave:
            incidents += self._membership.leave()
        for incident in incidents:
            announce(incident, self._middleware)
        if errand.check_drained and errand.haul and not errand.haul.claims:
            errand.drained = self._housekeeper.looked.is_set() and self._store.read(
                self._is_drained, errand.badge
            )

    def _exchange(
        self, db: Session, badge: Badge, errand: Errand
    ) -> tuple[list[Incident], Haul | None]:
        if errand.known is not None:
            settle.reconcile(db, badge.id, errand.known)
        incidents, haul = workers.exchange(db, badge, errand.report, errand.appetite)
        if haul and errand.appetite and (haul.dry or errand.appetite.overtaking):
            self._listener.arm()
        return incidents, haul

    def _is_drained(self, db: Session, badge: Badge) -> bool:
        now = db.now()
        times = chores.due_times(db, self._housekeeper.chores)
        return all(due is None or due > now for due in times) and queues.drained(db, badge.queues)
