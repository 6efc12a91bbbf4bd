"""`runtime.activity`, whose figures the charts draw."""

import pytest
from taskferry import State, Workflow

NOW = 1_800_000_030.0


@pytest.fixture
def place(any_runtime, monkeypatch):
    """Stops the clock, and returns a function that sets the columns of a group's jobs."""
    store = any_runtime.backends.stored[0].store
    any_runtime.jobs.count()
    monkeypatch.setattr(store.dialect, "clock", lambda: NOW)

    def place(handles, **columns):
        sql = f"UPDATE taskferry_jobs SET {' = ?, '.join(columns)} = ? WHERE id {{ids}}"
        numbers = [int(handle.id, 16) for handle in handles]
        store.write(lambda db: db.run(sql, *columns.values(), db.ids(numbers)))

    return place


def test_finished_jobs_fall_in_their_minute(any_runtime, place):
    for queue, state, count, age, wait in [
        ("a", "succeeded", 18, 0, 1),
        ("b", "succeeded", 2, 30, 9),
        ("b", "failed", 3, 31, 5),
        ("a", "succeeded", 4, 3570, 2),
        ("a", "succeeded", 5, 3571, 2),
    ]:
        jobs, end = any_runtime.tasks.map("shop:ship", range(count), queue=queue), NOW - age
        place(jobs, state=state, created_at=end - wait, started_at=end, finished_at=end)

    def seen(*arguments):
        return {
            at: (each.succeeded, each.failed, each.median_wait, each.p95_wait)
            for at, each in enumerate(any_runtime.activity.series(*arguments))
            if each.succeeded or each.failed
        }

    assert seen() == {0: (4, 0, 2, 2), 58: (0, 3, None, None), 59: (20, 0, 1, 9)}
    assert seen("1h", "b") == {58: (0, 3, None, None), 59: (2, 0, 9, 9)}
    assert seen("1h", "none") == {}


def test_only_a_busy_interval_is_estimated_and_it_says_so(any_runtime, place):
    for count, state, age in [(20_000, "succeeded", 0), (7, "failed", 0), (7_000, "succeeded", 60)]:
        jobs = any_runtime.tasks.map("shop:ship", range(count))
        place(jobs, state=state, started_at=NOW - age, finished_at=NOW - age)
    *_, quiet, busy = any_runtime.activity.series()
    assert (quiet.succeeded, quiet.exact) == (7_000, True)
    assert (busy.succeeded, busy.failed, busy.exact) == (pytest.approx(20_000, 0.01), 7, False)


def test_the_oldest_ready_job_is_found_behind_higher_priorities(any_runtime, place):
    submit = any_runtime.tasks.submit
    place([submit("shop:ship", queue="a", priority=5)], created_at=NOW - 3)
    place([submit("shop:ship", queue="a", priority=-1)], created_at=NOW - 90)
    place([submit("shop:ship", queue="due", delay=60)], created_at=NOW - 500, run_at=NOW - 7)
    submit("shop:ship", queue="later", delay="30d")
    assert any_runtime.activity.oldest_ready() == {"a": 90, "due": 7}


def test_workflows_come_newest_first_in_pages(any_runtime):
    ids = [
        Workflow.chain(*["shop:ship"] * size, name=f"{size}").submit_all(any_runtime).id
        for size in (3, 1, 2)
    ]
    first = any_runtime.activity.workflows(2)
    (last,) = any_runtime.activity.workflows(2, after=first[-1].id)
    assert [each.id for each in (*first, last)] == ids[::-1]
    assert (last.size, last.counts, last.exact) == (3, {State.QUEUED: 1, State.WAITING: 2}, True)
    _, steps = any_runtime.activity.graph(last.id)
    assert [step.parents for step in steps] == [(), (steps[0].id,), (steps[1].id,)]


def test_counting_can_stop_early(any_runtime):
    for queue, count in [("long", 5), ("short", 2)]:
        any_runtime.tasks.map("shop:ship", range(count), queue=queue)
    counts = any_runtime.jobs.stats(at_most=3).queues
    assert counts == {"long": {State.QUEUED: 3}, "short": {State.QUEUED: 2}}
