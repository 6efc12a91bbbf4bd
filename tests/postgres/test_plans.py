"""Statements read only the rows they need, whatever the planner believes."""

import pytest
from taskferry import Limit, Retry, State, Workflow
from taskferry.store import activity, chores, diagnosis, queues, selection, workers
from taskferry_postgres.session import PostgresSession

from tests.store.hands import TASK, Hand, store_of, work

CROWD = 3000

# Rows and index entries that this session has read since it last reported its figures.
_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relname >= 'taskferry' AND relname < 'taskferrz'"""


def crowd(sql, kinds=("succeeded", "failed", "queued", "scheduled", "waiting")):
    """Jobs that the day's work has no reason to look at."""
    start = sql("SELECT coalesce(max(id), 0) + 1 FROM taskferry_jobs WHERE id < 1e9").fetchone()[0]
    for state in kinds:
        numbers = f"generate_series({start}, {start + CROWD - 1}) AS n"
        finished = "4e9" if State(state).finished else "NULL"
        sql(
            f"""INSERT INTO taskferry_jobs
            (id, state, queue, task, priority, created_at, run_at, finished_at, payload)
            SELECT n, '{state}', 'default', '{TASK}', -1, 0, 4e9, {finished}, '' FROM {numbers};
            INSERT INTO taskferry_attempts SELECT n, 1, 'failed' FROM {numbers};
            INSERT INTO taskferry_edges SELECT n, 0, n - 1 FROM {numbers};
            INSERT INTO taskferry_workflows SELECT n, 'old', 0 FROM {numbers}"""
        )
        start += CROWD


def a_days_work(runtime):
    store, submit = store_of(runtime), runtime.tasks.submit
    hand, limit = Hand(store, "ann"), Limit("one", concurrency=1, rate="1000/s")
    flow = Workflow("flow")
    parents = [flow.add_task(TASK, max_attempts=1, hook=work) for _ in range(2)]
    flow.add_task(TASK, depends_on=[flow.add_task(TASK, depends_on=parents)])
    steps = flow.submit_all(runtime)
    runtime.tasks.map(TASK, range(3), limit=limit, retry=Retry(delay=0))
    for options in ({"dedup_key": "key"}, {"dedup_key": "key"}, {"expires": 1e-6}, {"delay": 1e-6}):
        submit(TASK, **options)
    chores.do_due(store, chores.timed_chores(runtime.backends.stored[0].sealer))
    claims = hand.exchange(5)
    hand.exchange(5, succeeded=claims[::4], failed=claims[1:3], unstarted=claims[3:4])
    store.read(workers.cancel_requests, hand.name)
    store.read(queues.drained, None)
    hand.die()
    runtime.jobs.requeue(steps)
    steps.cancel()
    steps.counts()
    steps[0].info()
    list(chores.prune(store, {State.SUCCEEDED: 0, State.CANCELLED: 0}))
    for filters in ({"task": "rare:task"}, {"queue": "rare"}, {"error": "RareError"}):
        runtime.jobs.list(**filters)
    runtime.jobs.list(task="rare:task", state=["succeeded", "queued"])
    runtime.jobs.explain(submit(TASK, priority=-1))
    runtime.activity.series()
    runtime.activity.oldest_ready()


@pytest.mark.parametrize("believed", ["nothing", "empty", "small", "succeeded", "queued"])
def test_stale_statistics(runtime, sql, monkeypatch, believed):
    # In proportion to the crowd.
    monkeypatch.setattr(selection, "_FEW", 100)
    monkeypatch.setattr(activity, "_READY_ROWS", 100)
    monkeypatch.setattr(diagnosis, "_MOST_COUNTED", 100)
    for table in ("jobs", "attempts", "edges", "workflows"):
        sql(f"ALTER TABLE taskferry_{table} SET (autovacuum_enabled = off)")
    if believed == "small":
        a_days_work(runtime)
    if believed in ("succeeded", "queued"):
        crowd(sql, [believed])
    if believed != "nothing":
        sql("VACUUM ANALYZE")
    # Plans are kept, so have them made before the tables grow.
    a_days_work(runtime)
    crowd(sql)

    greedy, ready = set(), PostgresSession._ready

    class Metered:
        def __init__(self, db):
            self.link, self.encoding, self.alone = ready(db), "utf-8", not db.begun

        def __getattr__(self, method):
            def call(statement, parameters=()):
                if self.alone:
                    self.link.run("BEGIN")
                before = self.link.rows(_READ)[0][0]
                answer = getattr(self.link, method)(statement, parameters)
                if self.link.rows(_READ)[0][0] - before > CROWD / 2:
                    greedy.add(" ".join(statement.split()))
                if self.alone:
                    self.link.run("COMMIT")
                return answer

            return call

    monkeypatch.setattr(PostgresSession, "_ready", lambda db: Metered(db))
    a_days_work(runtime)
    assert not greedy, "\n".join(greedy)


def test_the_table_stops_growing_under_keep(runtime, sql):
    store, sizes = store_of(runtime), []
    hand = Hand(store, "ann")
    for _ in range(8):
        runtime.tasks.map(TASK, range(1000))
        hand.exchange(succeeded=hand.exchange(1000))
        assert sum(chores.prune(store, {State.SUCCEEDED: 0})) == 1000
        sql("VACUUM taskferry_jobs")
        sizes += sql("SELECT pg_total_relation_size('taskferry_jobs')").fetchone()
    assert sizes[-1] <= 1.2 * max(sizes[:4])
    (options,) = sql("SELECT reloptions FROM pg_class WHERE relname = 'taskferry_jobs'").fetchone()
    assert "vacuum_index_cleanup=on" in options
