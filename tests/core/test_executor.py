"""A request to stop reaches a coroutine, wherever it is on the way from its lane to the loop."""

import asyncio
import threading

import pytest
from taskferry import task
from taskferry.testing.bench import claim_one
from taskferry.worker import journal
from taskferry.worker.executor import Executor, Inbox
from taskferry.worker.membership import Membership
from taskferry.worker.setup import Settings

from tests.support.waiting import until

blocking, unblock = threading.Event(), threading.Event()


@task
async def hang():
    await asyncio.Event().wait()


@task
async def block_the_loop():
    blocking.set()
    unblock.wait(60)


@task
async def cancel_the_others():
    for other in asyncio.all_tasks() - {asyncio.current_task()}:
        other.cancel()


class Rig:
    """An executor whose lane is this thread. A job is asked to stop at its record `ask_at`."""

    def __init__(self, runtime):
        self.runtime = runtime
        self.setup = runtime.backends.stored[0].setup
        self.membership = Membership(self.setup.store, Settings())
        self.badge = self.membership.join(1)
        self.executor = Executor(self.setup, self.write, lambda: None, killable=False)
        self.ask_at = None
        self.outcomes = {}

    def write(self, kind, lane, id, *_):
        if kind == self.ask_at:
            self.executor.ask_to_stop(id)
        elif kind < journal.DETACHED:
            self.outcomes[id] = kind

    def run(self, job):
        job.submit(self.runtime)
        claim, inbox = self.setup.store.write(claim_one, self.badge), Inbox()
        inbox.put(([claim], 0.0))
        inbox.put(None)
        self.executor.serve(0, inbox)
        return claim.id

    def block_the_loop(self):
        self.run(block_the_loop)
        assert blocking.wait(60)

    def outcome(self, id):
        unblock.set()
        until(lambda: id in self.outcomes, 10)
        return self.outcomes[id]


@pytest.fixture
def rig(runtime):
    blocking.clear()
    unblock.clear()
    rig = Rig(runtime)
    yield rig
    unblock.set()
    rig.executor.close()
    rig.membership.leave()


def test_asked_before_there_is_a_loop(rig):
    rig.ask_at = journal.TIMED
    assert rig.outcome(rig.run(hang.using(timeout=60))) == journal.STOPPED


def test_asked_just_before_the_handover_to_a_busy_loop(rig):
    rig.block_the_loop()
    rig.ask_at = journal.DETACHED
    assert rig.outcome(rig.run(hang)) == journal.STOPPED


def test_asked_after_the_handover_to_a_busy_loop(rig):
    rig.block_the_loop()
    id = rig.run(hang)
    rig.executor.ask_to_stop(id)
    assert rig.outcome(id) == journal.STOPPED


def test_cancelled_by_another_job_before_its_first_step(rig):
    rig.block_the_loop()
    rig.run(cancel_the_others)
    assert rig.outcome(rig.run(hang)) == journal.FAILED
