"""Deciding where each batch runs."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from time import monotonic

from taskferry.model.claim import Claim
from taskferry.store.claims import BATCH
from taskferry.worker.crew import Crew, Lane
from taskferry.worker.floor import OVERSTAY, Floor
from taskferry.worker.setup import Settings

# The next job is claimed this long before a slow one is expected to end. After a job longer than
# `_LONG`, the wait for the store is not worth saving.
_LEAD = 0.012
_LONG = 0.5


class Pool(ABC):
    """A worker's crews. `error` is set if it cannot go on."""

    crews: Sequence[Crew]

    def __init__(self, settings: Settings, floor: Floor) -> None:
        self.settings = settings
        self.floor = floor
        self.error: Exception | None = None

    @property
    def slots(self) -> int:
        return max(self.settings.processes, 1) * self.settings.threads

    @property
    def idle(self) -> bool:
        return all(crew.idle for crew in self.crews)

    @property
    def growing(self) -> bool:
        """Whether a process is starting."""
        return not all(crew.ready for crew in self.crews)

    @property
    def settled(self) -> bool:
        """Whether nothing is running, starting or leaving, so that nothing needs watching."""
        crews = self.crews
        steady = all(crew.ready and crew.idle and not crew.retiring for crew in crews)
        return steady and len(crews) >= self.settings.processes

    @abstractmethod
    def tend(self, *, wanted: bool, stopping: bool) -> None:
        """Keep the crews in order. `wanted` says that there may be more work."""

    @abstractmethod
    def free_lanes(self) -> list[tuple[Crew, Lane]]:
        """The lanes that could start a batch now, best first."""

    @abstractmethod
    def suspects_welcome(self) -> int: ...

    def suspects_take_turns(self) -> bool:
        """Whether the next suspect waits only for the last, and not for other jobs to clear."""
        return False

    @abstractmethod
    def halt(self) -> None:
        """Stop every running job now."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def memory(self) -> int:
        """The bytes in use outside the supervisor's process."""

    def needs_process(self, claim: Claim) -> bool:
        """Whether the job must have a process to itself."""
        return False

    def vacant(self) -> tuple[Crew, Lane] | None:
        """A lane in a process that runs nothing else."""
        return None

    def place(self, waiting: deque[Claim]) -> bool:
        """Start batches from the front of `waiting`, and return whether any was started."""
        placed = False
        while waiting and (free := self.free_lanes()):
            exclusive = self.needs_process(waiting[0])
            if not (choice := self.vacant() if exclusive else free[0]):
                break
            crew, lane = choice
            lane.batch = self._cut(waiting, crew, exclusive, len(free))
            lane.exclusive, lane.deadline = exclusive, monotonic() + OVERSTAY
            crew.jobs_given += len(lane.batch)
            crew.retiring |= crew.jobs_given == self.settings.max_jobs
            crew.send(lane)
            placed = True
        return placed

    def _cut(self, waiting: deque[Claim], crew: Crew, exclusive: bool, free: int) -> list[Claim]:
        """Take one batch, leaving a fair share for the other free lanes."""
        most = min(-(-len(waiting) // free), (self.settings.max_jobs or math.inf) - crew.jobs_given)
        async_tasks = self.floor.pace.async_tasks
        room = self._room_on_loop(crew)
        batch: list[Claim] = []
        work = 0.0
        for claim in waiting:
            if batch and (
                claim.cost >= BATCH
                or ((exclusive or claim.policy) and self.needs_process(claim) != exclusive)
            ):
                break
            batch.append(claim)
            work += claim.cost
            if async_tasks:
                room -= claim.task in async_tasks
            if work >= BATCH or len(batch) >= most or room <= 0:
                break
        for _ in batch:
            waiting.popleft()
        return batch

    def quick_lanes(self) -> int:
        """How many lanes are about to finish a batch of quick jobs."""
        now = monotonic()
        return sum(
            1
            for crew in self.crews
            for lane in crew.lanes.values()
            if lane.batch and lane.batch[0].cost < BATCH and now < lane.deadline
        )

    def ending_lanes(self) -> int:
        """How many lanes should be about to finish a slow job."""
        now = monotonic()
        return sum(abs(end - now) <= _LEAD for end in self._expected_ends())

    def next_ending(self) -> float:
        """When `ending_lanes` next grows."""
        now = monotonic()
        moments = (end - _LEAD for end in self._expected_ends())
        return min((moment for moment in moments if moment > now), default=math.inf)

    def _expected_ends(self) -> Iterator[float]:
        lengths = self.floor.pace.lengths
        for crew in self.crews:
            for lane in () if crew.retiring else crew.lanes.values():
                job = lane.batch[0] if lane.batch else None
                if job and job.cost >= BATCH and (length := lengths.get(job.task, _LONG)) < _LONG:
                    yield lane.deadline - OVERSTAY + length

    def open_lanes(self, crew: Crew) -> list[tuple[Crew, Lane]]:
        """The crew's free lanes, each of which may add one more job to its loop."""
        free = [
            (crew, lane) for lane in crew.lanes.values() if not lane.batch and not lane.abandoned
        ]
        return free[: max(self._room_on_loop(crew), 0)] if free else []

    def _room_on_loop(self, crew: Crew) -> int:
        async_tasks = self.floor.pace.async_tasks
        coming = sum(
            claim.task in async_tasks
            for lane in (crew.lanes.values() if async_tasks else ())
            for claim in lane.batch[lane.position :]
        )
        return self.settings.coroutines - len(crew.detached) - coming
