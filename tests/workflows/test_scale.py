"""Large graphs. Growth is counted in SQLite's own steps, which no busy machine changes."""

from collections import Counter
from contextlib import contextmanager

import pytest
from taskferry import State, Taskferry, Workflow
from taskferry.client import jobs
from taskferry.store import selection
from taskferry.testing import Kit

from tests.support.stores import ALLOWED, store_of
from tests.workflows.tasks import echo, total, unless_exists


def fan(size, fault):
    flow = Workflow("fan")
    root = flow.add_task(unless_exists, str(fault))
    flow.add_task(total, depends_on=[flow.add_task(echo, 1, depends_on=root) for _ in range(size)])
    return flow


def chain(size, fault):
    return Workflow.chain(unless_exists, *[echo] * size, args=[str(fault)])


def effort(shape, size, fault):
    steps = Counter()
    with Kit(Taskferry.local("unused.db", allowed_modules=ALLOWED)) as kit:
        runtime = kit.runtime
        connection = store_of(runtime).read(lambda db: db.connection)

        @contextmanager
        def counting(name):
            connection.set_progress_handler(lambda: steps.update([name]), 100)
            yield
            connection.set_progress_handler(None, 0)

        fault.touch()
        with counting("submit"):
            group = shape(size, fault).submit_all(runtime)
        with counting("fail"):
            kit.drain(tolerate=OSError)
        fault.unlink()
        with counting("requeue"):
            runtime.jobs.requeue(group[0])
        with counting("cancel the group"):
            group.cancel()
        with counting("requeue by filter"):
            runtime.jobs.requeue(group=group.id, state="cancelled")
        with counting("cancel by filter"):
            runtime.jobs.cancel(group=group.id)
        with counting("requeue by id"):
            runtime.jobs.requeue(group)
        with counting("run"):
            assert kit.drain() == len(group)
        with counting("clear"):
            assert runtime.jobs.clear() == len(group)
    return steps


@pytest.mark.parametrize("shape", [fan, chain])
def test_ten_times_the_steps_is_at_most_twelve_times_the_work(shape, tmp_path, monkeypatch):
    # Small pages, so that a small graph takes many.
    monkeypatch.setattr(jobs, "_STEP", 10)
    monkeypatch.setattr(selection, "_FEW", 20)
    small, large = (effort(shape, size, tmp_path / "fault") for size in (80, 800))
    growth = {name: large[name] / small[name] for name in small}
    assert max(growth.values()) <= 12, growth


def test_fan_in_over_a_hundred_thousand_parents(tmp_path):
    with Taskferry.local(tmp_path / "jobs.db", allowed_modules=ALLOWED) as runtime:
        group = fan(100_000, tmp_path / "fault").submit_all(runtime)
        runtime.worker().run(burst=True)
        assert group[-1].result(0) == 100_000


def test_a_long_chain_is_skipped_and_restored_without_recursion(runtime, tmp_path):
    group = chain(1100, tmp_path / "fault").submit_all(runtime)
    group[0].cancel()
    assert group.counts() == {State.CANCELLED: 1, State.SKIPPED: 1100}
    runtime.jobs.requeue(group[0])
    assert group.counts() == {State.QUEUED: 1, State.WAITING: 1100}
