"""The store against a small model, under any order of events that Hypothesis can think of."""

from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from taskferry import Limit, Retry, Taskferry, Workflow
from taskferry.model import ids
from taskferry.store import chores, workers

from tests.store.hands import TASK, Hand, store_of
from tests.store.model import BACKOFF, FINISHED, Job, Model

RETRY = Retry(delay=BACKOFF, factor=1, jitter=False)

orders = st.fixed_dictionaries(
    {
        "queue": st.sampled_from("aab"),
        "priority": st.sampled_from([0, 0, 1]),
        "max_attempts": st.sampled_from([3, 2, 1]),
        "delay": st.sampled_from([0, 0, 0, 5]),
        "expires": st.sampled_from([None, None, 8]),
        "limit": st.sampled_from([None, 1, 2]),
    }
)
steps = st.lists(st.tuples(orders, st.sets(st.integers(0, 3), max_size=2)), min_size=2, max_size=5)
outcomes = st.lists(st.sampled_from(["succeeded", "failed", "unstarted", None]), min_size=1)
picks = st.integers(0, 50)
hands = st.sampled_from([0, 0, 1])
has_jobs = precondition(lambda self: self.model.jobs)


def options(order):
    size = order["limit"]
    return order | {"retry": RETRY, "limit": size and Limit(f"{size} at once", concurrency=size)}


class Machine(RuleBasedStateMachine):
    def __init__(self, runtime):
        super().__init__()
        self.runtime, self.store = runtime, store_of(runtime)
        self.model = Model(now=2_000_000_000.0)
        self.store.dialect.clock = lambda: self.model.now
        for table in ("jobs", "attempts", "edges", "workflows", "limits", "workers"):
            self.store.write(lambda db, table=table: db.run(f"DELETE FROM taskferry_{table}"))
        self.names = map(str, count())
        self.hands = [Hand(self.store, next(self.names)) for _ in range(2)]
        self.claims = {}
        # Claims that were settled by failure or loss, and who had them.
        self.stale = []

    def expect(self, id, order, **more):
        now, delay, expires = self.model.now, order["delay"], order["expires"]
        same = {name: order[name] for name in ("queue", "priority", "max_attempts", "limit")}
        job = Job(id, due=now + delay, deadline=expires and now + expires, **same, **more)
        self.model.add(job)
        return job

    def pick(self, number, *preferred):
        jobs = self.model.having(*preferred) or list(self.model.jobs.values())
        return jobs[number % len(jobs)]

    def held_by(self, hand):
        return [job for job in self.model.having("running") if job.worker == hand.name]

    @rule(order=orders, key=st.sampled_from([None, "key"]))
    def submit(self, order, key):
        handle = self.runtime.tasks.submit(TASK, dedup_key=key, **options(order))
        if holder := self.model.holder(key):
            assert handle.id == holder.id
        else:
            assert handle.id not in self.model.jobs
            self.expect(handle.id, order, key=key)

    @rule(steps=steps)
    def submit_workflow(self, steps):
        flow, added, jobs = Workflow("flow"), [], []
        for order, parents in steps:
            earlier = [added[index] for index in parents if index < len(added)]
            added.append(flow.add_task(TASK, depends_on=earlier, **options(order)))
        for handle, (order, parents) in zip(flow.submit_all(self.runtime), steps, strict=True):
            earlier = [jobs[index] for index in parents if index < len(jobs)]
            jobs.append(self.expect(handle.id, order, parents=earlier, workflow=jobs))

    @has_jobs
    @rule(hand=hands, outcomes=outcomes, take=st.sampled_from([100, 2, 1, 0]))
    def settle_and_claim(self, hand, outcomes, take):
        hand, model = self.hands[hand], self.model
        said = {"succeeded": [], "unstarted": [], "failed": []}
        for job, outcome in zip(self.held_by(hand), outcomes, strict=False):
            if outcome:
                said[outcome].append(job)
        given = {name: [self.claims[job.id] for job in jobs] for name, jobs in said.items()}
        self.stale += [(hand, claim) for claim in given["failed"] + given["succeeded"]]
        claims = hand.exchange(take, **given)
        for job in said["succeeded"]:
            model.end(job, "succeeded")
        for job in said["unstarted"]:
            model.put_back(job)
        for job in said["failed"]:
            model.fail(job)
        self.check_claims(hand, claims, take)

    def check_claims(self, hand, claims, take):
        model = self.model
        assert len(claims) <= take
        for claim in claims:
            job = model.jobs[ids.show(claim.id)]
            assert job.state == "queued" and model.has_room(job) and not model.is_late(job)
            assert not [
                other
                for other in model.having("queued")
                if other.queue == job.queue and not (other.limit or model.is_late(other))
                if (-other.priority, other.id) < (-job.priority, job.id)
            ]
            model.start(job, hand.name)
            assert (claim.attempt, claim.suspect) == (job.starts, job.losses > 0)
            self.claims[job.id] = claim
        for job in model.having("queued"):
            # A claim may come across a late job before the chores do.
            if model.is_late(job) and self.runtime.get(job.id).status() == "expired":
                model.end(job, "expired")
        if take and not claims:
            assert not [j for j in model.having("queued") if not j.limit and not model.is_late(j)]

    @has_jobs
    @rule(hand=hands)
    def claim(self, hand):
        self.settle_and_claim(hand, [], 100)

    @precondition(lambda self: self.stale)
    @rule(pick=picks, outcome=st.sampled_from(["succeeded", "failed", "unstarted"]))
    def a_late_report_changes_nothing(self, pick, outcome):
        hand, claim = self.stale[pick % len(self.stale)]
        if hand not in self.hands:
            with pytest.raises(workers.Evicted):
                hand.exchange(1, **{outcome: [claim]})
        for each in self.hands:
            each.exchange(**{outcome: [claim]})

    @precondition(lambda self: self.model.having("running"))
    @rule(index=hands)
    def lose(self, index):
        hand = self.hands[index]
        hand.die()
        for job in self.held_by(hand):
            self.stale.append((hand, self.claims[job.id]))
            self.model.lose(job)
        self.hands[index] = Hand(self.store, next(self.names))

    @has_jobs
    @rule(pick=picks)
    def cancel(self, pick):
        job = self.pick(pick)
        self.model.cancel(job)
        assert self.runtime.get(job.id).cancel() == job.state

    @has_jobs
    @rule(pick=picks)
    def requeue(self, pick):
        job = self.pick(pick, "failed", "cancelled", "expired")
        assert self.runtime.jobs.requeue(job.id) == self.model.requeue(job)

    @precondition(lambda self: self.model.having(*FINISHED))
    @rule(pick=picks)
    def clear(self, pick):
        state = self.pick(pick, *FINISHED).state
        assert self.runtime.jobs.clear(state=state) == self.model.clear(state)

    @has_jobs
    @rule(seconds=st.sampled_from([3, 6, 20]), noticed=st.booleans())
    def time_passes(self, seconds, noticed):
        self.model.now += seconds
        if noticed:
            chores.do_due(self.store, chores.timed_chores(self.runtime.backends.stored[0].sealer))
            self.model.do_chores()

    @invariant()
    def the_store_agrees(self):
        found = {
            job.id: (job.state, len(job.attempts)) for job in self.runtime.jobs.list(limit=999)
        }
        assert found == {job.id: (job.state, job.starts) for job in self.model.jobs.values()}
        for hand in self.hands:
            asked = set(map(ids.show, self.store.read(workers.cancel_requests, hand.name)))
            assert asked == {job.id for job in self.held_by(hand) if job.cancelling}

    def teardown(self):
        """Whatever has happened, no job is stranded."""
        for _ in range(len(self.model.jobs) + 2):
            if not self.model.having("scheduled", "queued", "running"):
                break
            self.time_passes(20, noticed=True)
            for hand in (0, 1):
                self.settle_and_claim(hand, ["succeeded"] * 100, 100)
        assert not self.model.having("scheduled", "queued", "running")
        self.the_store_agrees()


def check(runtime, examples):
    with runtime:
        runtime.migrate()
        run_state_machine_as_test(
            lambda: Machine(runtime),
            settings=settings(max_examples=examples, stateful_step_count=40),
        )


def test_on_sqlite(tmp_path):
    backend = {"factory": "sqlite", "path": tmp_path / "jobs.db", "durability": "process"}
    check(Taskferry.from_mapping({"backends": {"main": backend}}), examples=100)


def test_on_postgres(postgres_url):
    check(Taskferry.from_url(postgres_url), examples=25)
