"""The thread that keeps a worker's lease and does the store's chores.

Every worker has one, and there is no leader: each step is one guarded transaction.
"""

import logging
import threading
from collections.abc import Iterator
from time import monotonic
from typing import Protocol

from taskferry.model.errors import BackendError
from taskferry.run.middleware import announce
from taskferry.store import chores, queues, workers
from taskferry.store.dialect import Topic
from taskferry.store.store import Store
from taskferry.store.workers import Badge, Evicted
from taskferry.worker.membership import Membership
from taskferry.worker.outage import Outage
from taskferry.worker.pool import Pool
from taskferry.worker.setup import Settings, Setup

log = logging.getLogger("taskferry.worker")

# Wake-ups are only hints, so look this often regardless.
POLL = 0.25
# However many wake-ups come, rest this long between looks.
_REST = 0.005
_REAP_EVERY = 0.7
_PRUNE_EVERY = 1.0


class Ear(Protocol):
    """Whom the housekeeper tells. Its methods are called on the housekeeper's thread."""

    has_jobs: bool

    def work_may_be_ready(self) -> None: ...
    def cancel_requested(self, jobs: list[int]) -> None: ...
    def evicted(self, badge: Badge) -> None: ...


class Housekeeper:
    """`looked` is set once it has been through everything once."""

    def __init__(
        self,
        setup: Setup,
        store: Store,
        settings: Settings,
        membership: Membership,
        pool: Pool,
        ear: Ear,
        outage: Outage,
    ) -> None:
        self.chores = chores.timed_chores(setup.runner.sealer)
        self.looked = threading.Event()
        self._setup = setup
        self._store = store
        self._settings = settings
        self._membership = membership
        self._pool = pool
        self._ear = ear
        self._outage = outage
        self._stirred = threading.Event()
        self._stopped = threading.Event()
        self._renew_at = self._poll_at = self._reap_at = self._prune_at = self._in_vain = 0.0
        self._pruning: Iterator[int] | None = None
        self._thread = threading.Thread(target=self._run, name="taskferry-housekeeper", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float) -> None:
        self._stopped.set()
        self._stirred.set()
        self._thread.join(patience)

    def _run(self) -> None:
        news = self._store.dialect.listen(Topic.NEWS, self._stirred.set)
        while not self._stopped.is_set():
            self._stirred.clear()
            try:
                news.arm()
                pause = self._look()
                self._outage.worked("housekeeper")
            except BackendError as error:
                self._outage.failed("housekeeper", error)
                self._membership.doubt_leases()
                pause = POLL
            except Exception:
                # The lease must be kept whatever else goes wrong.
                log.exception("The housekeeper failed, and will try again.")
                pause = 4 * POLL
            self._stopped.wait(min(pause, _REST))
            self._stirred.wait(pause - _REST)
        news.close()

    def _look(self) -> float:
        """Do what is due, and return how long until the next look."""
        store, badge = self._store, self._membership.badge
        if badge:
            self._keep_lease(badge)
            if self._ear.has_jobs and (requests := store.read(workers.cancel_requests, badge.id)):
                self._ear.cancel_requested(requests)
        times, any_queued = store.read(chores.glance, self.chores)
        due = chores.do_due(store, self.chores, times)
        if monotonic() >= self._reap_at:
            self._reap_at = monotonic() + _REAP_EVERY
            for incident in self._membership.reap():
                announce(incident, self._setup.runner.middleware)
        if monotonic() >= self._poll_at:
            self._poll_at = monotonic() + POLL
            if any_queued and store.read(queues.with_queued_jobs, self._settings.queues):
                self._ear.work_may_be_ready()
        self.looked.set()
        until = min(self._poll_at, self._renew_at) if badge else self._poll_at
        pause = _REST if self._prune() else until - monotonic()
        return max(pause if due is None else min(pause, due - store.now()), 0.001)

    def _keep_lease(self, badge: Badge) -> None:
        if monotonic() >= self._renew_at:
            try:
                self._membership.renew(badge, self._pool.slots, self._pool.memory())
            except Evicted:
                self._ear.evicted(badge)
            self._renew_at = monotonic() + badge.lease / 5

    def _prune(self) -> bool:
        """Take one small step, and return whether there are more."""
        began = monotonic()
        if self._pruning is None:
            if began < self._prune_at:
                return False
            self._pruning, self._in_vain = chores.prune(self._store, self._setup.keep), 0.0
        deleted = next(self._pruning, None)
        if not deleted:
            self._in_vain += monotonic() - began
        if deleted is None:
            # A pass that must step over many kept jobs is repeated less often.
            self._pruning = None
            self._prune_at = monotonic() + min(_PRUNE_EVERY + 50 * self._in_vain, 60)
        return deleted is not None
