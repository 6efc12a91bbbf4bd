"""Servers, sessions and workers that go away."""

import multiprocessing
import threading
import time

import psycopg
import pytest
from taskferry import BackendError, State, system
from taskferry.store import workers
from taskferry.store.dialect import Session, Topic
from taskferry.testing.conformance.tasks import echo, hold

from tests.postgres.conftest import open_runtime
from tests.store.hands import TASK, store_of
from tests.support.servers import PgBouncer, PostgresServer
from tests.support.waiting import until

OURS = "FROM pg_stat_activity WHERE application_name = 'taskferry' AND datname = current_database()"


def outcomes(job):
    return [attempt.outcome for attempt in job.info().attempts]


def test_a_worker_rides_out_lost_sessions_a_restart_and_a_crash(start_worker, log):
    with PostgresServer() as server, open_runtime(server.url) as runtime:

        def sql(statement):
            with psycopg.connect(server.url) as connection:
                return connection.execute(statement).fetchall()

        def end_sessions():
            sql(f"SELECT pg_terminate_backend(pid, 10000) {OURS}")

        def restart():
            server.stop()
            with pytest.raises(BackendError, match="server is running"):
                runtime.tasks.submit(TASK)
            server.start()

        def crash():
            server.kill()
            server.start()

        runtime.migrate()
        worker = start_worker(server.url, "--processes 1 --threads 3")
        long = runtime.tasks.submit(hold, log.path)
        until(log.events)
        for fault in (end_sessions, restart, crash):
            busy = log.beside(fault.__name__)
            backlog = runtime.tasks.map(echo, [busy.path] * 100, kwargs={"pause": 0.002})
            until(busy.events)
            fault()
            after = runtime.tasks.submit(TASK)
            after.result(60), backlog.results(60)
            assert outcomes(after) == ["succeeded"]
            assert sorted(event["id"] for event in busy.events()) == [job.id for job in backlog]
            until(lambda: sql(f"SELECT 1 {OURS} AND query = 'LISTEN taskferry'"))
        log.release()
        assert long.result(60) == "released"
        assert outcomes(long) == ["succeeded"]
        assert worker.poll() is None


def test_wake_ups_follow_commits_and_resume(runtime, connection, sql):
    woken = threading.Semaphore(0)
    listener = store_of(runtime).dialect.listen(Topic.WORK, woken.release)
    for _ in range(2):
        # Each new connection begins with one, for whatever it missed.
        assert woken.acquire(timeout=30)
        runtime.tasks.submit(TASK, connection=connection)
        assert not woken.acquire(timeout=0.05)
        connection.commit()
        assert woken.acquire(timeout=30)
        runtime.tasks.submit(TASK)
        assert woken.acquire(timeout=30)
        sql(f"SELECT pg_terminate_backend(pid, 10000) {OURS}")
    listener.close()


def test_a_killed_workers_job_runs_again_within_20_s(runtime, postgres_url, start_worker, log, sql):
    doomed = start_worker(postgres_url)
    job = runtime.tasks.submit(hold, log.path)
    until(log.events)
    system.kill_process_group(doomed.pid)
    doomed.wait()
    # As if it had been killed 15 s ago. A new worker then watches for 2 s before it believes that.
    sql("UPDATE taskferry_workers SET lease_until = lease_until - 15")
    (lease,) = store_of(runtime).read(workers.leases)
    assert lease.until < store_of(runtime).now()
    log.release()
    runtime.worker().run(burst=True)
    assert outcomes(job) == ["lost", "succeeded"]


def test_times_come_from_the_server(postgres_url, runtime, sql, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() - 3600)
    with open_runtime(postgres_url) as slow:
        job = slow.tasks.submit(TASK, delay=600)
        assert abs(job.info().run_at.timestamp() - true_time() - 600) < 60


def test_forked_children_have_sessions_of_their_own(runtime):
    def session():
        assert runtime.tasks.submit(TASK).status() is State.QUEUED
        return store_of(runtime).read(Session.value, "SELECT pg_backend_pid()")

    def child():
        sessions.put(session())
        runtime.close()

    context = multiprocessing.get_context("fork")
    sessions, before = context.SimpleQueue(), session()
    children = [context.Process(target=child) for _ in range(4)]
    for each in children:
        each.start()
    parents = {before, session()}
    for each in children:
        each.join()
        assert each.exitcode == 0
    assert len({sessions.get() for _ in children} - parents) == 4
    assert store_of(runtime).read(Session.value, f"SELECT 1 {OURS} AND pid = ?", before)
    assert runtime.jobs.count() == 6


def test_nothing_is_left_in_a_poolers_sessions(runtime, postgres_url):
    with PgBouncer(postgres_url) as pooler, open_runtime(pooler.url) as pooled:
        job = pooled.tasks.submit(TASK)
        pooled.worker().run(burst=True)
        assert job.status() is State.SUCCEEDED
        left = """SELECT name FROM pg_settings WHERE source = 'session'
            AND name NOT IN ('application_name', 'client_encoding')
            UNION SELECT statement FROM pg_prepared_statements
            UNION SELECT pg_listening_channels()"""
        # Open transactions, so that each is lent a different session.
        strangers = [psycopg.connect(pooler.url) for _ in range(4)]
        assert [each.execute(left).fetchall() for each in strangers] == [[]] * 4
        for each in strangers:
            each.close()


@pytest.mark.parametrize("pooled", [False, True])
def test_a_submit_is_durable_where_commits_are_not(runtime, postgres_url, sql, pooled):
    sql(f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET synchronous_commit = off")
    sql("ALTER TABLE taskferry_jobs ADD CHECK (current_setting('synchronous_commit') = 'on')")
    with (
        PgBouncer(postgres_url) as pooler,
        open_runtime(pooler.url if pooled else postgres_url) as it,
    ):
        it.tasks.submit(TASK)
        it.tasks.map(TASK, range(2))
    assert runtime.jobs.count() == 3
