"""Pools that run jobs in the worker's own process."""

from collections.abc import Callable
from time import monotonic, sleep

from taskferry.worker.crew import Crew, Lane, ThreadCrew
from taskferry.worker.executor import Inbox
from taskferry.worker.floor import COURTESY, Floor
from taskferry.worker.pool import Pool
from taskferry.worker.setup import Settings, Setup

# How long an engine's thread runs jobs for one ticket, before its other work gets a turn.
_SLICE = 1.0


class ThreadPool(Pool):
    """Starts its own threads, and replaces any that a timed-out job will not give back."""

    def __init__(
        self, setup: Setup, settings: Settings, floor: Floor, ring: Callable[[], None]
    ) -> None:
        super().__init__(settings, floor)
        self._runner = setup.runner
        self._runner.start()
        self.crew = ThreadCrew(setup, ring)
        self.crews = [self.crew]

    def tend(self, *, wanted: bool, stopping: bool) -> None:
        self.floor.enforce()
        lanes = list(self.crew.lanes.values())
        for lane in lanes:
            if lane.abandoned and not lane.batch:
                self.crew.dismiss(lane)
        for _ in range(self.slots - sum(not lane.abandoned for lane in lanes)):
            self.crew.start_lane()

    def free_lanes(self) -> list[tuple[Crew, Lane]]:
        return self.open_lanes(self.crew)

    def suspects_welcome(self) -> int:
        # A thread cannot be isolated, but one suspect can be kept from taking others with it.
        return 0 if self.crew.has_suspect else 1

    def suspects_take_turns(self) -> bool:
        return self.crew.has_suspect

    def halt(self) -> None:
        self.floor.interrupt(self.crew)

    def close(self) -> None:
        lanes = self.crew.lanes.values()
        # A thread goes on with its batch until the deadline, so none of it can go back sooner.
        self._watch_while(lambda: any(len(lane.batch) > lane.position + 1 for lane in lanes))
        self.halt()
        # Cancelled coroutines need their loop to clean up.
        self._watch_while(lambda: bool(self.crew.detached))
        self.floor.write_off(self.crew, None)
        for lane in list(lanes):
            self.crew.dismiss(lane)
        self.crew.executor.close()
        self._runner.stop()

    def _watch_while(self, busy: Callable[[], bool]) -> None:
        give_up = monotonic() + COURTESY
        self.floor.absorb(self.crew)
        while busy() and monotonic() < give_up:
            sleep(0.002)
            self.floor.absorb(self.crew)

    def memory(self) -> int:
        return 0


class BorrowedPool(ThreadPool):
    """Has only the threads that an engine's worker lends it, each for a short slice of time."""

    def __init__(
        self, setup: Setup, settings: Settings, floor: Floor, ring: Callable[[], None]
    ) -> None:
        super().__init__(setup, settings, floor, ring)
        self._returns_at: dict[int, float] = {}
        self._most_lent = 0

    @property
    def slots(self) -> int:
        """The engine does not say how many threads it has, so count those seen at once."""
        return max(self._most_lent, 1)

    @property
    def has_spare_thread(self) -> bool:
        return len(self.crew.lanes) < self.slots

    def borrow(self, number: int, inbox: Inbox) -> None:
        self.crew.admit(number, inbox)
        self._returns_at[number] = monotonic() + _SLICE
        self._most_lent = max(self._most_lent, len(self.crew.lanes))

    def tend(self, *, wanted: bool, stopping: bool) -> None:
        self.floor.enforce()
        now = monotonic()
        for lane in list(self.crew.lanes.values()):
            if not lane.batch and (stopping or not wanted or now > self._returns_at[lane.number]):
                del self._returns_at[lane.number]
                self.crew.dismiss(lane)
