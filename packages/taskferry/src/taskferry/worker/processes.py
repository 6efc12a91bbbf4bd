"""The pool of child processes."""

import logging
import pickle
import selectors
import signal
from time import monotonic

from taskferry.model.claim import Claim
from taskferry.model.errors import ConfigError, WorkerError
from taskferry.model.policy import readable_policy
from taskferry.worker.crew import Crew, Lane, ProcessCrew
from taskferry.worker.floor import Floor
from taskferry.worker.pool import Pool
from taskferry.worker.setup import Settings

log = logging.getLogger("taskferry.worker")

# How long a dismissed child has for its exit handlers, and a spare one stays unused.
_EXIT_TIME = 3.0
_SPARE_TIME = 30.0
_FALSE_STARTS = 8


class ProcessPool(Pool):
    """Keeps `processes` children, and spares while some must be left to one job.

    Killing a child is the only sure way to stop a job. So a sync job with a timeout has a child to
    itself, as has a job that was running when a worker died.
    """

    crews: list[ProcessCrew]

    def __init__(self, settings: Settings, floor: Floor, selector: selectors.BaseSelector) -> None:
        super().__init__(settings, floor)
        self.crews = []
        self._selector = selector
        self._false_starts = 0
        self._start_after = 0.0
        try:
            self._load = pickle.dumps(settings.load)
        except Exception as error:
            raise ConfigError(
                f"The runtime cannot be sent to child processes: {error}. "
                "Name its middleware by import path, or use processes=0."
            ) from None

    def tend(self, *, wanted: bool, stopping: bool) -> None:
        doomed = self.floor.enforce()
        now = monotonic()
        for crew in list(self.crews):
            if crew in doomed or (crew.tainted and crew.idle):
                self._bury(crew, None)
            elif (code := crew.process.exitcode) is not None:
                self._bury_dead(crew, code)
            elif crew.dismissed_at is not None:
                if now > crew.dismissed_at + _EXIT_TIME:
                    self._bury(crew, None)
            else:
                crew.retiring |= self._is_spent(crew, now)
                if crew.retiring and crew.idle:
                    crew.dismiss()
        if not stopping:
            for _ in range(self.settings.processes - len(self._active())):
                self._spawn()
            if wanted and self._is_cramped():
                self._spawn()

    def _is_cramped(self) -> bool:
        """Whether slots go unused because the children that have them cannot be shared."""
        if self.growing or all(map(_is_shared, self._active())):
            return False
        return self._busy() < self.slots and not self.free_lanes()

    def _is_spent(self, crew: ProcessCrew, now: float) -> bool:
        most_memory = self.settings.max_memory
        if most_memory and crew.jobs_given and crew.memory > most_memory:
            return True
        spare = len(self.crews) > self.settings.processes < len(self._active())
        return spare and crew.ready and crew.idle and now > crew.used_at + _SPARE_TIME

    def _active(self) -> list[ProcessCrew]:
        return [crew for crew in self.crews if not crew.retiring]

    def _busy(self) -> int:
        return sum(crew.busy_lanes or crew.has_suspect for crew in self.crews)

    def _spawn(self) -> None:
        if (
            monotonic() < self._start_after
            or len(self.crews) >= 3 * self.settings.processes + self.slots
        ):
            return
        try:
            self.crews.append(ProcessCrew(self._load, self.settings.threads, self._selector))
        except OSError as error:
            self._false_start(str(error), final=False)

    def _bury_dead(self, crew: ProcessCrew, code: int) -> None:
        how = f"exited with code {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        self._bury(crew, f"its process {how}")
        if crew.ready:
            if crew.dismissed_at is None:
                log.warning("A child process %s.", how)
        elif crew.complaint or code >= 0:
            hint = "A script that starts processes needs an `if __name__ == '__main__':` guard."
            self._false_start(crew.complaint or f"It {how}. {hint}", final=True)
        else:
            self._false_start(f"It {how}.", final=False)

    def _false_start(self, why: str, *, final: bool) -> None:
        # Those that were killed while starting may have been unlucky, so try again for a while.
        now = monotonic()
        self._false_starts = 1 if now > self._start_after + 2 else self._false_starts + 1
        self._start_after = now + 0.02 * 2**self._false_starts
        if final or self._false_starts >= _FALSE_STARTS:
            self.error = self.error or WorkerError(f"A child process cannot start. {why}")

    def _bury(self, crew: ProcessCrew, death: str | None) -> None:
        crew.kill()
        self.floor.write_off(crew, death)
        self.crews.remove(crew)
        crew.close()

    def free_lanes(self) -> list[tuple[Crew, Lane]]:
        spare = self.slots - self._busy()
        if spare <= 0:
            return []
        shared = [crew for crew in self._active() if crew.ready and _is_shared(crew)]
        # Spares are left out while they can be, so that they fall idle and go.
        crews = sorted(
            shared[: self.settings.processes], key=lambda c: (c.busy_lanes, len(c.detached))
        )
        return [choice for crew in crews for choice in self.open_lanes(crew)][:spare]

    def needs_process(self, claim: Claim) -> bool:
        if claim.suspect:
            return True
        timed = claim.policy and readable_policy(claim.policy).timeout
        return bool(timed) and claim.task not in self.floor.pace.async_tasks

    def vacant(self) -> tuple[Crew, Lane] | None:
        for crew in self._active():
            if crew.ready and crew.idle:
                return crew, crew.lanes[0]
        if not self.growing:
            self._spawn()
        return None

    def suspects_welcome(self) -> int:
        return self.slots

    def halt(self) -> None:
        for crew in list(self.crews):
            if not crew.idle or crew.tainted:
                self._bury(crew, None)

    def close(self) -> None:
        self.halt()
        for crew in self.crews:
            if crew.dismissed_at is None:
                crew.dismiss()
        for crew in list(self.crews):
            assert crew.dismissed_at is not None
            if crew.ready:
                crew.process.join(max(crew.dismissed_at + _EXIT_TIME - monotonic(), 0))
            self._bury(crew, None)

    def memory(self) -> int:
        return sum(crew.memory for crew in list(self.crews))


def _is_shared(crew: Crew) -> bool:
    return not any(lane.exclusive for lane in crew.lanes.values()) and not crew.has_suspect
