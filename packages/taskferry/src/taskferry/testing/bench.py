"""A worker's own parts, turned by hand: one job at a time, on the calling thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from taskferry.model import ids
from taskferry.model.claim import Claim, Report, Setback
from taskferry.model.errors import JobFailed
from taskferry.model.job import Outcome
from taskferry.run.context import RunningJob
from taskferry.run.middleware import Middleware, announce
from taskferry.run.runner import Runner
from taskferry.store import workers
from taskferry.store.claims import Appetite, claim
from taskferry.store.dialect import Session
from taskferry.store.workers import Badge
from taskferry.worker.crew import ThreadCrew
from taskferry.worker.floor import Floor
from taskferry.worker.membership import Membership
from taskferry.worker.setup import Settings, Setup

Tolerated = type[BaseException] | tuple[type[BaseException], ...]
# Claims the next job, if there is one, within the transaction that settles the last.
Pick = Callable[[Session, Badge], Claim | None]

# Nothing renews the lease while a job has the thread.
_LEASE = 86400.0
_LOOK_EVERY = 0.01


def claim_one(db: Session, badge: Badge, queue: str | None = None, after: str = "") -> Claim | None:
    """The job that a worker with one free slot would take."""
    appetite = Appetite(
        slots=1,
        count=1,
        queues=None if queue is None else (queue,),
        after=after,
        default_attempts=badge.default_attempts,
    )
    while not (haul := claim(db, badge.id, appetite)).claims and not haul.dry:
        pass
    return haul.claims[0] if haul.claims else None


class _Catcher(Middleware):
    """Keeps a task's exception, of which a worker keeps only a description."""

    def __init__(self) -> None:
        self.errors: dict[str, BaseException] = {}

    @contextmanager
    def around_run(self, job: RunningJob) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.errors[job.id] = error
            raise


class _Crew(ThreadCrew):
    """No supervisor looks on, so timeouts are checked whenever the job has something to say."""

    def __init__(self, setup: Setup, floor: Floor) -> None:
        self.rung = threading.Event()
        self._floor = floor
        self._lock = threading.RLock()
        super().__init__(setup, self.rung.set)

    def look(self) -> None:
        with self._lock:
            self._floor.absorb(self)
            self._floor.enforce()

    def _write(self, kind: int, lane: int, id: int, start: float, end: float, data: bytes) -> None:
        self.look()
        super()._write(kind, lane, id, start, end, data)


class Bench:
    """Runs the jobs of one store. `async def` jobs go to an event loop's thread, as ever."""

    def __init__(self, setup: Setup, default_attempts: int) -> None:
        assert setup.store is not None
        self.store = setup.store
        self.setup = setup
        self._settings = Settings(lease=_LEASE, default_attempts=default_attempts)
        self._catcher = _Catcher()
        runner = setup.runner
        watched = Runner(runner.registry, runner.sealer, (self._catcher, *runner.middleware))
        self._watched = replace(setup, runner=watched)
        # A job that waits for another needs a second crew meanwhile.
        self._idle: list[tuple[_Crew, Floor]] = []
        self._started = False

    def work(self, pick: Pick, tolerate: Tolerated) -> Iterator[tuple[str, BaseException | None]]:
        """Run all that `pick` gives, yielding each attempt's job and tolerated error.

        Any other error is raised, once its attempt has been recorded.
        """
        membership = Membership(self.store, self._settings)
        badge = membership.join(1)
        try:
            taken = self._exchange(badge, Report(), pick)
            while taken:
                id, report = ids.show(taken.id), self._run(taken)
                error = self._error(id, report.setbacks)
                if error is not None and not isinstance(error, tolerate):
                    self._exchange(badge, report, None)
                    raise error
                taken = self._exchange(badge, report, pick)
                if not report.amended:
                    yield id, error
        finally:
            membership.leave()

    def _exchange(self, badge: Badge, report: Report, pick: Pick | None) -> Claim | None:
        incidents, taken = self.store.write(
            lambda db: (workers.exchange(db, badge, report, None)[0], pick and pick(db, badge))
        )
        for incident in incidents:
            announce(incident, self.setup.runner.middleware)
        return taken

    def _run(self, taken: Claim) -> Report:
        if not self._started:
            self._started = True
            self.setup.runner.start()
        crew, floor = self._idle.pop() if self._idle else self._new_crew()
        started = self.store.now()
        number, inbox = crew.new_lane()
        crew.admit(number, inbox)
        lane = crew.lanes[number]
        lane.batch = [taken]
        crew.send(lane)
        inbox.put(None)
        crew.executor.serve(number, inbox)
        crew.look()
        while crew.detached:
            crew.rung.wait(_LOOK_EVERY)
            crew.rung.clear()
            crew.look()
        crew.dismiss(lane)
        report, finished = floor.take_report(), self.store.now()
        self._idle.append((crew, floor))
        # The floor measured real time, which the store's clock may not follow.
        return Report(
            successes=[(taken, started, finished, each[3]) for each in report.successes],
            setbacks=[
                replace(e, started_at=started, finished_at=finished) for e in report.setbacks
            ],
            amended=report.amended,
            progress=report.progress,
        )

    def _new_crew(self) -> tuple[_Crew, Floor]:
        floor = Floor(self.store.now, 0.0)
        return _Crew(self._watched, floor), floor

    def _error(self, id: str, setbacks: list[Setback]) -> BaseException | None:
        raised = self._catcher.errors.pop(id, None)
        if not setbacks or (failure := setbacks[0].failure) is None:
            return None
        if setbacks[0].outcome is Outcome.TIMED_OUT:
            return TimeoutError(f"Job {id}: {failure.message}")
        if raised is None:
            return JobFailed(id, failure.type, failure.message, failure.traceback)
        raised.add_note(f"In job {id} ({setbacks[0].claim.task}).")
        return raised

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].executor.close()
