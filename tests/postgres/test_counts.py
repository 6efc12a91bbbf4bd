"""PostgreSQL keeps count of the jobs, so that `stats` need not read them."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
from taskferry import State

from tests.store.hands import TASK


def test_counts_stay_exact_and_few_under_rival_writers(runtime, sql, connection):
    runtime.tasks.map(TASK, range(7), connection=connection)

    def churn(queue):
        for _ in range(300):
            runtime.tasks.map(TASK, range(3), queue=queue)[0].cancel()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, "aabb"))
    connection.rollback()
    each = {State.QUEUED: 1200, State.CANCELLED: 600}
    assert runtime.jobs.stats().queues == {"a": each, "b": each}
    assert runtime.jobs.count(queue="a", state="cancelled") == 600
    assert sql("SELECT count(*) FROM taskferry_counts").fetchone()[0] < 3600


def test_counts_follow_changes_made_by_hand(runtime, sql):
    runtime.tasks.map(TASK, range(5))
    sql("SET search_path = ''")
    sql("UPDATE public.taskferry_jobs SET queue = 'moved'")
    sql("DELETE FROM public.taskferry_jobs WHERE id = (SELECT min(id) FROM public.taskferry_jobs)")
    assert runtime.jobs.stats().queues == {"moved": {State.QUEUED: 4}}
    sql("TRUNCATE public.taskferry_jobs")
    assert runtime.jobs.stats().total == 0


def test_serializable_producers_do_not_conflict(runtime, postgres_url):
    with psycopg.connect(postgres_url) as one, psycopg.connect(postgres_url) as other:
        for connection in (one, other):
            connection.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        for connection in (one, other) * 500:
            runtime.tasks.submit(TASK, connection=connection)
    assert runtime.jobs.count() == 1000
