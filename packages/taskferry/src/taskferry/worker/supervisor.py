"""The loop at the heart of a worker: it feeds the pool from the store, and the store from it."""

import contextlib
import logging
import math
import selectors
import socket
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from taskferry.model.claim import Claim, Report
from taskferry.model.errors import BackendError
from taskferry.store.claims import BATCH, Appetite
from taskferry.store.dialect import Topic
from taskferry.store.store import Store
from taskferry.store.workers import Badge, Evicted
from taskferry.worker.clerk import Clerk, Errand
from taskferry.worker.floor import OVERSTAY, Floor
from taskferry.worker.housekeeper import POLL, Housekeeper
from taskferry.worker.membership import Membership
from taskferry.worker.outage import Outage
from taskferry.worker.pool import Pool
from taskferry.worker.processes import ProcessPool
from taskferry.worker.setup import Settings, Setup
from taskferry.worker.threads import BorrowedPool, ThreadPool

log = logging.getLogger("taskferry.worker")

# Batches kept ready for each lane of quick jobs, to last while the clerk fetches more.
_AHEAD = 2
# When jobs arrive during a trip that emptied the queues, let more gather before the next. Taking
# them one by one would cost producers most of their turns.
_GATHER = 0.008
# How long a stopping worker waits for the store to take its last report.
_LAST_WORD = 3.0


class Supervisor:
    """All its state belongs to the thread in `run`. Other threads reach it through `post`."""

    def __init__(
        self, setup: Setup, store: Store, settings: Settings, *, borrow: bool = False
    ) -> None:
        self.queues = settings.queues
        self.has_jobs = False
        self._setup = setup
        self._store = store
        self._settings = settings
        self._selector = selectors.DefaultSelector()
        self._bell, self._clapper = socket.socketpair()
        for end in (self._bell, self._clapper):
            end.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ, partial(self._bell.recv, 4096))
        self._inbox: deque[Callable[[], object]] = deque()
        self._floor = Floor(store.now, settings.grace)
        self.pool: Pool
        if settings.processes:
            self.pool = ProcessPool(settings, self._floor, self._selector)
        else:
            kind = BorrowedPool if borrow else ThreadPool
            self.pool = kind(setup, settings, self._floor, self.wake)
        self._membership = Membership(store, settings)
        self._outage = Outage("the store")
        # Claimed jobs that no lane has taken yet, and when that last changed.
        self._waiting: deque[Claim] = deque()
        self._moved_at = 0.0
        self._errand: Errand | None = None
        self._retry_at = self._turned_at = 0.0
        self._doubtful = False
        # Whether the queues were last seen empty, or their next job found no room here.
        self._dry = self._stuck = False
        self._after = ""
        self._halt_at = math.inf
        self._drain_check_at = math.inf
        self._once = False

    def wake(self) -> None:
        with contextlib.suppress(OSError):
            self._clapper.send(b"!")

    def post(self, action: Callable[[], object]) -> None:
        """Have the supervisor's thread call `action`. Safe in a signal handler too."""
        self._inbox.append(action)
        self.wake()

    def stop(self, grace: float) -> None:
        self.post(partial(self._stop, monotonic() + grace))

    def work_may_be_ready(self) -> None:
        self.post(self.hope)

    def cancel_requested(self, jobs: list[int]) -> None:
        self.post(partial(self._floor.cancel, self.pool.crews, set(jobs)))

    def evicted(self, badge: Badge) -> None:
        self.post(partial(self._start_over, badge))

    def hope(self) -> None:
        self._dry = self._stuck = False

    def _stop(self, halt_at: float) -> None:
        self._halt_at = min(self._halt_at, halt_at)

    @property
    def _stopping(self) -> bool:
        return self._halt_at < math.inf

    def run(self, *, burst: bool = False, once: bool = False) -> None:
        """Work until stopped, or with `burst` until the queues are drained."""
        self._drain_check_at = 0.0 if burst or once else math.inf
        self._once = once
        setup, store = self._setup, self._store
        housekeeper = Housekeeper(
            setup, store, self._settings, self._membership, self.pool, self, self._outage
        )
        self._clerk = Clerk(
            store,
            self._membership,
            housekeeper,
            store.dialect.listen(Topic.WORK, self.work_may_be_ready),
            setup.runner.middleware,
            lambda errand: self.post(partial(self._receive, errand)),
        )
        housekeeper.start()
        try:
            while self._turn():
                self._wait(self._patience())
        finally:
            self._finish(housekeeper)
        if self.pool.error:
            raise self.pool.error

    def _wait(self, seconds: float) -> None:
        for key, _ in self._selector.select(max(seconds, 0)):
            key.data()
        while self._inbox:
            self._inbox.popleft()()

    def _patience(self) -> float:
        now = monotonic()
        # Running jobs write their journals without ringing, and children can die unheard.
        until = now + (1.0 if self.pool.settled and not self._waiting else OVERSTAY / 2)
        for moment in (self._retry_at, self._drain_check_at, self.pool.next_ending()):
            # One that has passed since the turn has yet to be acted on.
            until = min(until, moment) if moment > self._turned_at else until
        return min(until, self._halt_at, self._floor.next_deadline()) - now

    def _turn(self) -> bool:
        """Deal with all that has happened, and return whether to go on."""
        pool, floor = self.pool, self._floor
        for crew in pool.crews:
            floor.absorb(crew)
        if pool.error:
            self._stop(monotonic() + self._settings.grace)
        if floor.stirred:
            floor.stirred = self._stuck = False
        hopeful = not (self._dry or self._stuck or self._doubtful)
        fetching = self._errand is not None and self._errand.appetite is not None
        pool.tend(wanted=hopeful or fetching or bool(self._waiting), stopping=self._stopping)
        now = self._turned_at = monotonic()
        report = floor.report
        if self._once and (report.successes or report.setbacks or report.overruns):
            self._stop(now)
        if not self._stopping and (pool.place(self._waiting) or pool.growing):
            self._moved_at = now
        if self._stopping or now > self._moved_at + OVERSTAY:
            report.unstarted += self._waiting
            self._waiting.clear()
        self.has_jobs = not pool.idle
        if self._stopping and (not self.has_jobs or now >= self._halt_at):
            return False
        if self._errand is None and now >= self._retry_at:
            self._send_clerk(now)
        return True

    def _send_clerk(self, now: float) -> None:
        check_drained = now >= self._drain_check_at and self.pool.idle and not self._waiting
        due = bool(self._floor.report) or self._doubtful or self._membership.badge is None
        if not (due or check_drained or not (self._dry or self._stuck)):
            return
        appetite = None if self._stopping else self._appetite()
        if due or appetite:
            self._dry |= appetite is not None
            self._dispatch(appetite=appetite, check_drained=check_drained)

    def _dispatch(self, **purpose: Any) -> None:
        errand = Errand(report=self._floor.take_report(), slots=self.pool.slots, **purpose)
        if self._doubtful:
            errand.known = [(claim.id, claim.attempt) for claim in self._claims_held(errand.report)]
        self._errand = errand
        self._clerk.errands.put(errand)

    def _claims_held(self, report: Report) -> list[Claim]:
        held = [*self._waiting, *report.claims()]
        for crew in self.pool.crews:
            held += crew.detached.values()
            held += [claim for lane in crew.lanes.values() for claim in lane.batch]
        return held

    def _appetite(self) -> Appetite | None:
        pool, pace = self.pool, self._floor.pace
        if self._once and (self._waiting or not pool.idle):
            return None
        slots = 0 if self._waiting else len(pool.free_lanes())
        soon = max(pool.ending_lanes() - len(self._waiting), 0)
        seconds = (slots + pool.quick_lanes()) * _AHEAD * BATCH
        seconds -= sum([claim.cost for claim in self._waiting])
        if not slots and not soon and seconds < BATCH / 2:
            return None
        return Appetite(
            slots=slots,
            soon=soon,
            seconds=seconds,
            count=1 if self._once else max(slots + soon, pace.jobs_in(seconds), 1),
            costs=pace.costs,
            suspects=min(slots, pool.suspects_welcome()),
            overtaking=pool.suspects_take_turns(),
            queues=self.queues,
            after=self._after,
            default_attempts=self._settings.default_attempts,
        )

    def _receive(self, errand: Errand) -> None:
        self._errand, now = None, monotonic()
        if isinstance(errand.error, Evicted):
            assert errand.badge is not None
            self._start_over(errand.badge)
            return
        if errand.error is not None:
            if not isinstance(errand.error, BackendError):
                raise errand.error
            self._outage.failed("clerk", errand.error)
            # The commit may have gone through unheard. Saying it all again is harmless.
            errand.report.add(self._floor.report)
            self._floor.report = errand.report
            self._doubtful, self._retry_at = True, now + POLL
            self.hope()
            return
        self._outage.worked("clerk")
        self._doubtful = False
        if (haul := errand.haul) and errand.badge is self._membership.badge:
            self._moved_at = self._moved_at if self._waiting else now
            self._waiting += haul.claims
            self._after = haul.after
            # Links and policies may have other jobs waiting on the report.
            if haul.dry and not (self._dry or any(c.links or c.policy for c in haul.claims)):
                self._retry_at = now + _GATHER
            self._dry &= haul.dry
            self._stuck = haul.full and not haul.claims and not self._may_have_room(errand)
        if errand.drained:
            self._stop(now + self._settings.grace)
        elif errand.check_drained:
            self._drain_check_at = now + OVERSTAY

    def _may_have_room(self, errand: Errand) -> bool:
        """Whether room has opened since the errand left."""
        before, now = errand.appetite, self._appetite()
        return bool(before and now and (now.slots > before.slots or now.suspects > before.suspects))

    def _start_over(self, badge: Badge) -> None:
        """Others have taken this worker's jobs back, so stop running them and join anew."""
        if self._membership.badge is badge:
            log.warning("Worker %s was presumed dead. It gives up its jobs and rejoins.", badge.id)
            self._membership.badge = None
            self._waiting.clear()
            self.pool.halt()
        self.hope()

    def _finish(self, housekeeper: Housekeeper) -> None:
        self._stop(0.0)
        try:
            self.pool.halt()
            self.pool.close()
            self._say_last_word()
        finally:
            housekeeper.stop(1.0)
            self._clerk.errands.put(None)
            for resource in (self._selector, self._bell, self._clapper):
                resource.close()

    def _say_last_word(self) -> None:
        give_up = monotonic() + _LAST_WORD
        while self._errand or self._membership.badge:
            if monotonic() > give_up:
                log.error(
                    "The store did not take the last report. Other workers will recover the jobs."
                )
                return
            if self._errand is None and monotonic() >= self._retry_at:
                self._floor.report.unstarted += self._waiting
                self._waiting.clear()
                self._dispatch(leave=True)
            self._wait(OVERSTAY)
