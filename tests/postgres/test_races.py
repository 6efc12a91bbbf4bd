"""Transitions that overlap. SQLite has one writer at a time, so only PostgreSQL shows these."""

import contextlib
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from taskferry import Limit, Retry, State, Workflow
from taskferry.model import ids
from taskferry.model.state import UNFINISHED
from taskferry.store import changes, chores, workers

from tests.store.hands import TASK, Hand, appetite, report, store_of
from tests.support.waiting import until

ONE = Limit("one", concurrency=1)


@pytest.fixture
def store(runtime):
    return store_of(runtime)


@pytest.fixture
def ann(store):
    return Hand(store, "ann")


@pytest.fixture
def bob(store):
    return Hand(store, "bob")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def uncommitted(store, threads):
    """Does some work, and commits it only at the end of the block."""

    @contextlib.contextmanager
    def hold(work, *args):
        done, commit = threading.Event(), threading.Event()

        def linger(db):
            work(db, *args)
            done.set()
            while not commit.wait(0.5):
                db.rows("SELECT 1")

        transaction = threads.submit(store.write, linger)
        until(lambda: done.is_set() or transaction.done())
        try:
            yield
        finally:
            commit.set()
            transaction.result()

    return hold


@pytest.fixture
def blocked(sql, threads):
    """Starts a call, and returns its future once it is waiting for a lock."""

    def waiting():
        return sql(
            """SELECT count(*) FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event_type = 'Lock'"""
        ).fetchone()[0]

    def start(function, *args, **kwargs):
        before = waiting()
        future = threads.submit(function, *args, **kwargs)
        until(lambda: waiting() > before or future.done())
        assert not future.done(), future.result()
        return future

    return start


def exchange(hand, take=0, **outcomes):
    said = report(hand.store.now(), **outcomes)
    return workers.exchange, hand.badge, said, appetite(take) if take else None


def shown(claims):
    return [ids.show(claim.id) for claim in claims]


def test_claims_pass_each_other(runtime, ann, bob, uncommitted):
    jobs = [runtime.tasks.submit(TASK).id for _ in range(3)]
    with uncommitted(*exchange(ann, 2)):
        assert shown(bob.exchange(3)) == jobs[2:]


def test_a_cancel_that_loses_to_a_claim_says_so(runtime, store, ann, uncommitted, blocked):
    job = runtime.tasks.submit(TASK)
    with uncommitted(*exchange(ann, 1)):
        cancel = blocked(job.cancel)
    assert cancel.result() is State.RUNNING
    assert store.read(workers.cancel_requests, "ann") == [ids.parse(job.id)]


def test_a_claim_that_loses_to_a_cancel_gets_nothing(runtime, ann, uncommitted):
    job = runtime.tasks.submit(TASK)
    with uncommitted(changes.cancel, [ids.parse(job.id)], UNFINISHED):
        assert ann.exchange(1) == []
    assert ann.exchange(1) == []


def test_a_failure_during_a_cancel_is_not_retried(runtime, ann, uncommitted, blocked):
    job = runtime.tasks.submit(TASK)
    claims = ann.exchange(1)
    with uncommitted(changes.cancel, [claims[0].id], UNFINISHED):
        settle = blocked(ann.exchange, failed=claims)
    settle.result()
    assert job.status() is State.CANCELLED


def test_a_limit_counts_a_claim_in_progress(runtime, ann, bob, uncommitted, blocked):
    runtime.tasks.map(TASK, range(2), limit=ONE)
    with uncommitted(*exchange(ann, 1)):
        claim = blocked(bob.exchange, 1)
    assert claim.result() == []


def test_a_job_parked_as_its_limit_frees_is_not_forgotten(runtime, ann, bob, uncommitted, blocked):
    _, second = runtime.tasks.map(TASK, range(2), limit=ONE)
    claims = ann.exchange(1)
    with uncommitted(*exchange(bob, 1)):
        settle = blocked(ann.exchange, succeeded=claims)
    settle.result()
    assert shown(bob.exchange(1)) == [second.id]


def test_a_claimed_job_does_not_stand_in_for_a_new_one(runtime, ann, uncommitted, blocked):
    first = runtime.tasks.submit(TASK, dedup_key="key")
    with uncommitted(*exchange(ann, 1)):
        second = blocked(runtime.tasks.submit, TASK, dedup_key="key")
    assert second.result().id != first.id


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_rivals_for_a_key_make_one_job(runtime, connection, blocked, ending):
    first = runtime.tasks.submit(TASK, dedup_key="key", connection=connection)
    second = blocked(runtime.tasks.submit, TASK, dedup_key="key")
    getattr(connection, ending)()
    assert (second.result().id == first.id) == (ending == "commit")
    assert runtime.jobs.count() == 1


def test_a_job_that_stands_in_waits_for_the_commit(runtime, connection, ann):
    first = runtime.tasks.submit(TASK, dedup_key="key")
    assert runtime.tasks.submit(TASK, dedup_key="key", connection=connection).id == first.id
    assert ann.exchange(1) == []
    connection.commit()
    assert shown(ann.exchange(1)) == [first.id]


def test_parents_that_end_together_release_their_child(runtime, ann, bob, uncommitted, blocked):
    flow = Workflow("fan-in")
    child = flow.add_task(TASK, depends_on=[flow.add_task(TASK), flow.add_task(TASK)])
    group = flow.submit_all(runtime)
    hers, his = ann.exchange(1), bob.exchange(1)
    with uncommitted(*exchange(ann, succeeded=hers)):
        settle = blocked(bob.exchange, 1, succeeded=his)
    assert shown(settle.result()) == [group[child].id]


def test_a_worker_in_mid_claim_is_not_evicted(runtime, store, ann, uncommitted):
    job = runtime.tasks.submit(TASK)
    (lease,) = store.read(workers.leases)
    with uncommitted(*exchange(ann, 1)):
        store.write(workers.evict, "ann", lease.until, "silent")
    assert store.read(workers.leases) == [lease]
    assert job.status() is State.RUNNING


def test_an_eviction_happens_once_and_stops_its_worker(runtime, store, ann, uncommitted, blocked):
    first, second = runtime.tasks.map(TASK, range(2))
    claims = ann.exchange(1)
    (lease,) = store.read(workers.leases)
    with uncommitted(workers.evict, "ann", lease.until, "silent"):
        assert store.write(workers.evict, "ann", lease.until, "silent") == []
        late = blocked(ann.exchange, 1, succeeded=claims)
    assert isinstance(late.exception(), workers.Evicted)
    assert [attempt.outcome for attempt in first.info().attempts] == ["lost"]
    assert first.status() is second.status() is State.QUEUED


def deadlocks(runtime, sql):
    """A session reports its figures as it ends."""
    runtime.close()
    here = "datname = current_database()"
    others = f"SELECT 1 FROM pg_stat_activity WHERE {here} AND application_name = 'taskferry'"
    until(lambda: not sql(others).fetchall())
    return sql(f"SELECT deadlocks FROM pg_stat_database WHERE {here}").fetchone()[0]


def submit_tangles(runtime, count):
    chance = random.Random(1)
    limits = [None, None, Limit("3", concurrency=3), Limit("5", concurrency=5)]
    for _ in range(count):
        flow, steps = Workflow("tangle"), []
        for _ in range(4):
            steps += [
                flow.add_task(
                    TASK,
                    depends_on=chance.sample(steps, min(2, len(steps))),
                    limit=chance.choice(limits),
                    max_attempts=2,
                    retry=Retry(delay=0),
                )
                for _ in range(15)
            ]
        flow.submit_all(runtime)


@pytest.mark.parametrize("meddling", [False, True])
def test_many_workers_on_tangled_workflows(runtime, store, sql, threads, meddling):
    submit_tangles(runtime, 5)
    timed = chores.timed_chores(runtime.backends.stored[0].sealer)
    successes, over = [], threading.Event()

    def work(number):
        chance, hand, claims = random.Random(number), Hand(store, str(number)), []
        while not over.is_set():
            said = {"succeeded": [], "failed": [], "unstarted": []}
            for claim in claims:
                said[chance.choices(list(said), [5, 3, 1])[0]].append(claim)
            claims = hand.exchange(8, **said)
            successes.extend(shown(said["succeeded"]))
            if not claims:
                chores.do_due(store, timed)

    def is_over():
        for key, count in sql(
            """SELECT limit_key, count(*) FROM taskferry_jobs
            WHERE state = 'running' AND limit_key IS NOT NULL GROUP BY 1"""
        ):
            assert count <= int(key)
        if meddling and next(rounds, None):
            runtime.jobs.cancel(state=["running", "waiting"])
        runtime.jobs.requeue(state=["failed", "cancelled"])
        return any(each.done() for each in crew) or runtime.jobs.count(state="succeeded") == 300

    rounds = iter([0, 1] * 4)
    crew = [threads.submit(work, number) for number in range(4)]
    try:
        until(is_over, timeout=100)
    finally:
        over.set()
    for each in crew:
        each.result()
    assert Counter(successes) == Counter(job.id for job in runtime.jobs.list(limit=1000))
    assert deadlocks(runtime, sql) == 0
