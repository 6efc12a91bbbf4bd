"""The supervisor's bookkeeping, at moments that a real worker meets too rarely to test."""

import math
import time

from taskferry.model.claim import Claim
from taskferry.worker import journal
from taskferry.worker.crew import Crew, Lane
from taskferry.worker.floor import Floor
from taskferry.worker.setup import Settings
from taskferry.worker.supervisor import Supervisor


class Puppet(Crew):
    killable = True

    def __init__(self, batch):
        super().__init__()
        self.lanes[0] = Lane(0, batch)
        self.records = []

    def send(self, lane):
        pass

    def ask_to_stop(self, id):
        pass

    def collect(self):
        records, self.records = self.records, []
        return [(kind, 0, id, 0.0, 0.0, b"") for kind, id in records]


def test_cancelling_a_job_that_its_lane_never_starts_kills_nothing(monkeypatch):
    monkeypatch.setattr("taskferry.worker.floor.COURTESY", 0)
    first, second = (Claim(id, "app:task", "", 1, b"", "default") for id in (1, 2))
    crew, floor = Puppet([first, second]), Floor(time.time, 25)
    crew.records = [(journal.BEGUN, 0), (journal.SUCCEEDED, first.id)]
    floor.absorb(crew)
    floor.cancel([crew], {second.id})
    crew.records = [(journal.ENDED, 0)]
    floor.absorb(crew)
    assert (floor.report.unstarted, floor.enforce()) == ([second], set())


def test_a_pause_that_ends_during_a_turn_is_not_slept_through(runtime, monkeypatch):
    setup = runtime.backends.stored[0].setup
    supervisor = Supervisor(setup, setup.store, Settings())
    turn, wait, waits = supervisor._turn, supervisor._wait, []

    def slow_turn():
        if waits:
            return False
        supervisor._retry_at = time.monotonic() + 0.05
        turn()
        time.sleep(0.05)
        return True

    def noted_wait(seconds):
        waits.append(math.inf if supervisor._errand else seconds)
        wait(0)

    monkeypatch.setattr(supervisor, "_turn", slow_turn)
    monkeypatch.setattr(supervisor, "_wait", noted_wait)
    supervisor.run()
    # Unless the turn itself came so late that it sent the clerk.
    assert waits[0] <= 0 or waits[0] == math.inf
