"""Following the jobs in flight, and turning what becomes of them into a report."""

from collections.abc import Callable, Iterable
from time import monotonic

import msgspec

from taskferry.model.claim import Amendment, Claim, Report, Setback
from taskferry.model.failure import Failure
from taskferry.model.job import Outcome
from taskferry.model.policy import readable_policy
from taskferry.worker import journal
from taskferry.worker.crew import Crew, Lane
from taskferry.worker.pace import Pace

# After this long a lane starts no more of its batch, and the rest goes back to the store.
OVERSTAY = 0.04
# How long a job that was asked to stop has to do so by itself.
COURTESY = 0.5

_INTERRUPTED = Failure("WorkerStopped", "The worker stopped the job before it had finished.")


class _Stop(msgspec.Struct, eq=False):
    """Why a running job is being stopped, and when asking gives way to force."""

    crew: Crew
    claim: Claim
    outcome: Outcome
    failure: Failure | None
    force_at: float
    started: float | None
    forced: bool = False


class Floor:
    """`stirred` is set whenever a crew may have room for more."""

    def __init__(self, clock: Callable[[], float], grace: float) -> None:
        self.report = Report()
        self.pace = Pace()
        self.stirred = False
        self._clock = clock
        self._grace = grace
        # By job id: its crew, its claim, and when it times out.
        self._timers: dict[int, tuple[Crew, Claim, float]] = {}
        self._stops: dict[int, _Stop] = {}
        # When each job on an event loop started.
        self._detached_at: dict[int, float] = {}

    def take_report(self) -> Report:
        report, self.report = self.report, Report()
        return report

    def absorb(self, crew: Crew) -> None:
        """Read the crew's journal, and take back what an overstaying batch has not started."""
        # Read before the journal: see `Executor.serve`.
        now = monotonic()
        shift = self._clock() - now
        lanes, successes, samples = crew.lanes, self.report.successes, self.pace.samples
        for kind, number, id, started, finished, data in crew.collect():
            if kind > journal.DETACHED:
                self._hear(crew, kind, number, id, started, data)
                continue
            if number >= 0:
                lane = lanes[number]
                claim = lane.batch[lane.position]
                lane.position += 1
                samples[claim.task].append(finished - started)
            elif landed := self._land(crew, id):
                claim = landed
            else:
                continue
            if kind == journal.SUCCEEDED and not self._stops:
                successes.append((claim, started + shift, finished + shift, data))
                if claim.policy:
                    self._timers.pop(id, None)
            elif kind == journal.DETACHED:
                crew.detached[id] = claim
                crew.detached_suspect = id if claim.suspect else crew.detached_suspect
                self._detached_at[id] = started
                self.pace.async_tasks.add(claim.task)
            else:
                self._conclude(crew, claim, kind, started + shift, finished + shift, data)
        for lane in lanes.values():
            if len(lane.batch) > lane.position + 1 and now > lane.deadline:
                self.pace.overstayed(lane.batch[lane.position].task)
                self.report.unstarted += lane.batch[lane.position + 1 :]
                lane.batch = lane.batch[: lane.position + 1]

    def _land(self, crew: Crew, id: int) -> Claim | None:
        self.stirred = True
        self._detached_at.pop(id, None)
        return crew.detached.pop(id, None)

    def _hear(self, crew: Crew, kind: int, number: int, id: int, at: float, data: bytes) -> None:
        if kind == journal.BEGUN:
            crew.lanes[number].begun = True
        elif kind == journal.ENDED:
            self._clear(crew.lanes[number])
            self.pace.digest()
            crew.memory, crew.used_at, self.stirred = id, monotonic(), True
        elif kind == journal.TIMED:
            lane = crew.lanes[number]
            claim = lane.batch[lane.position]
            timeout = readable_policy(claim.policy).timeout or 0.0
            self._timers[id] = crew, claim, at + timeout
        elif kind == journal.PROGRESS:
            self.report.progress[id] = data.decode()
        elif kind == journal.READY:
            crew.memory, crew.ready, self.stirred = id, True, True
        elif kind == journal.BROKEN:
            crew.complaint = data.decode()

    def _clear(self, lane: Lane) -> None:
        if self._stops and lane.current:
            # It was taken to be running, but the lane's deadline came first.
            self._forget(lane.current)
        self.report.unstarted += lane.batch[lane.position :]
        lane.batch, lane.position, lane.begun, lane.exclusive = (), 0, False, False

    def _conclude(
        self, crew: Crew, claim: Claim, kind: int, started: float, finished: float, data: bytes
    ) -> None:
        stop = self._forget(claim)
        # A job that ran to its end unaware of a request has its true outcome, unless it is late.
        if stop and (kind == journal.STOPPED or stop.outcome is Outcome.TIMED_OUT):
            self.report.setbacks.append(
                Setback(claim, stop.outcome, started, finished, stop.failure)
            )
            if crew.killable and (data or kind != journal.STOPPED):
                crew.retiring = crew.tainted = True
        elif kind == journal.SUCCEEDED:
            self.report.successes.append((claim, started, finished, data))
        elif kind == journal.AMENDED:
            self.report.amended.append((claim, msgspec.msgpack.decode(data, type=Amendment)))
        elif kind == journal.FAILED:
            failure = msgspec.msgpack.decode(data, type=Failure)
            self.report.setbacks.append(Setback(claim, Outcome.FAILED, started, finished, failure))
        else:
            self.report.setbacks.append(
                Setback(claim, Outcome.INTERRUPTED, started, finished, _INTERRUPTED)
            )

    def _forget(self, claim: Claim) -> _Stop | None:
        self._timers.pop(claim.id, None)
        stop = self._stops.get(claim.id)
        return self._stops.pop(claim.id) if stop and stop.claim is claim else None

    def cancel(self, crews: Iterable[Crew], wanted: set[int]) -> None:
        for crew in crews:
            for claim in [claim for claim in crew.running() if claim.id in wanted]:
                self._stop(crew, claim, Outcome.CANCELLED, None, COURTESY)

    def interrupt(self, crew: Crew) -> None:
        """Ask all the crew's jobs to stop, because the worker is giving them up."""
        for claim in list(crew.running()):
            self._stop(crew, claim, Outcome.INTERRUPTED, _INTERRUPTED, 0.0)

    def _stop(
        self, crew: Crew, claim: Claim, outcome: Outcome, failure: Failure | None, courtesy: float
    ) -> None:
        stop = self._stops.get(claim.id)
        if (
            stop is None
            or stop.claim is not claim
            or (outcome is Outcome.TIMED_OUT and not crew.killable)
        ):
            started = self._started(crew, claim)
            self._stops[claim.id] = _Stop(
                crew, claim, outcome, failure, monotonic() + courtesy, started
            )
        # Each time, since a job that was still being imported did not hear it.
        crew.ask_to_stop(claim.id)

    def _started(self, crew: Crew, claim: Claim) -> float | None:
        at = self._detached_at.get(claim.id)
        for lane in crew.lanes.values():
            if lane.current is claim:
                at = lane.deadline - OVERSTAY
        return None if at is None else at + self._clock() - monotonic()

    def enforce(self) -> set[Crew]:
        """Stop jobs that are past their timeout, and return the crews that must now be killed."""
        now = monotonic()
        for id, (crew, claim, deadline) in list(self._timers.items()):
            if now >= deadline:
                del self._timers[id]
                failure = Failure.timed_out(readable_policy(claim.policy).timeout or 0.0)
                # A coroutine can be cancelled. Anything else is killed while its batch is closed.
                courtesy = COURTESY if id in crew.detached else OVERSTAY
                self._stop(crew, claim, Outcome.TIMED_OUT, failure, courtesy)
        doomed = set()
        for stop in [stop for stop in self._stops.values() if now >= stop.force_at]:
            crew = stop.crew
            crew.retiring = crew.tainted = crew.killable
            if crew.killable and self._may_kill(stop, now):
                doomed.add(crew)
            elif not stop.forced and stop.outcome is Outcome.TIMED_OUT:
                stop.forced = self.stirred = True
                self.report.overruns.append(self._setback(stop))
                for lane in crew.lanes.values():
                    lane.abandoned |= lane.current is stop.claim
        return doomed

    def _may_kill(self, stop: _Stop, now: float) -> bool:
        """Others in the process finish first, unless they wait on a loop that this job blocks."""
        crew = stop.crew
        for lane in crew.lanes.values():
            if lane.batch and not (lane.current and lane.current.id in self._stops):
                return False
        if stop.claim.id in crew.detached and now >= stop.force_at + self._grace:
            return True
        return all(id in self._stops for id in crew.detached)

    def _setback(self, stop: _Stop) -> Setback:
        return Setback(stop.claim, stop.outcome, stop.started, self._clock(), stop.failure)

    def write_off(self, crew: Crew, death: str | None) -> None:
        """Account for every job of a crew that is gone: by its own `death`, or else on purpose."""
        self.absorb(crew)
        for lane in crew.lanes.values():
            # A live thread that has yet to see its batch will still start the first job.
            lane.begun |= not crew.killable
        outcome = Outcome.LOST if death else Outcome.INTERRUPTED
        failure = Failure.lost(death) if death else _INTERRUPTED
        for claim in list(crew.running()):
            stop = self._forget(claim) or _Stop(
                crew, claim, outcome, failure, 0, self._started(crew, claim)
            )
            self.report.setbacks.append(self._setback(stop))
            self._land(crew, claim.id)
        for lane in crew.lanes.values():
            lane.position += lane.current is not None
            self._clear(lane)
        self.stirred = True

    def next_deadline(self) -> float:
        """When `enforce` next has something to do."""
        times = [timer[2] for timer in self._timers.values()]
        now = monotonic()
        times += [stop.force_at for stop in self._stops.values() if stop.force_at > now]
        return min(times, default=float("inf"))
