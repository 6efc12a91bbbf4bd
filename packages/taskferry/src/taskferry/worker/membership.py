"""A worker's standing in the store: joining, renewing its lease, and judging others'."""

import logging
import os
import socket
from collections.abc import Callable
from time import monotonic

from taskferry import system
from taskferry.model.claim import Incident
from taskferry.store import workers
from taskferry.store.store import Store
from taskferry.store.workers import Badge, Lease
from taskferry.worker.setup import Settings

log = logging.getLogger("taskferry.worker")

# After an outage or a suspension every lease has run out. Give the living this long to renew.
_AMNESTY = 2.0


class Membership:
    """`badge` is None until the worker has joined, and again once it is evicted."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.badge: Badge | None = None
        self._store = store
        self._settings = settings
        self._attending: Callable[[], None] = lambda: None
        self._watching_since = self._watched_at = monotonic()

    def join(self, slots: int) -> Badge:
        """Register under a new id, which no earlier claim can bear."""
        settings, dialect = self._settings, self._store.dialect
        host, pid = socket.gethostname(), os.getpid()
        badge = Badge(
            id=f"{(settings.name or host)[:40]}:{pid}:{os.urandom(4).hex()}",
            host=host,
            pid=pid,
            queues=settings.queues,
            in_process=not settings.processes,
            default_attempts=settings.default_attempts,
            lease=settings.lease,
        )
        self._attending()
        dialect.sync_clock()
        self._attending = dialect.attend(badge.id)
        try:
            self._store.write(workers.register, badge, slots)
        except BaseException:
            dialect.forget(badge.id)
            raise
        self.badge = badge
        return badge

    def renew(self, badge: Badge, slots: int, memory: int) -> None:
        self._store.dialect.sync_clock()
        total = memory + (system.own_memory() or 0)
        self._store.write(workers.renew, badge, slots, total or None)

    def leave(self) -> list[Incident]:
        badge, self.badge = self.badge, None
        try:
            return self._evict(badge.id, None, "its worker stopped") if badge else []
        finally:
            self._attending()

    def reap(self) -> list[Incident]:
        """Take back the jobs of workers that are dead, or silent for longer than their lease."""
        leases = self._store.read(workers.leases)
        now = monotonic()
        if now > self._watched_at + _AMNESTY:
            self._watching_since = now
        self._watched_at = now
        trusts_leases = now >= self._watching_since + _AMNESTY
        incidents = []
        for lease in leases:
            if self.badge and lease.worker == self.badge.id:
                continue
            attending = self._store.dialect.is_attending(lease.worker)
            if attending is False:
                how = "its worker died"
            elif trusts_leases and self._has_lapsed(lease, attending):
                how = "its worker's lease ran out"
            else:
                continue
            log.warning("Worker %s is gone. Taking its jobs back.", lease.worker)
            incidents += self._evict(lease.worker, lease.until, how)
        return incidents

    def doubt_leases(self) -> None:
        """Start the amnesty again, because the store was out of reach."""
        self._watched_at = float("-inf")

    def _has_lapsed(self, lease: Lease, attending: bool | None) -> bool:
        if lease.until >= self._store.now():
            return False
        # A job that holds the interpreter lock silences the worker that it shares a process with.
        local = attending and lease.host == socket.gethostname()
        return not (local and lease.in_process and system.is_running(lease.pid))

    def _evict(self, worker: str, until: float | None, how: str) -> list[Incident]:
        incidents = self._store.write(workers.evict, worker, until, how)
        self._store.dialect.forget(worker)
        return incidents
