"""Submitting within the application's own transaction."""

import asyncio
import signal
import sqlite3
import subprocess
import sys

import psycopg
import pytest
from psycopg.rows import dict_row
from taskferry import BackendError, InvalidOption, JobNotFound, State, Workflow

from tests.postgres.conftest import open_runtime
from tests.postgres.jobs import count_orders
from tests.store.hands import TASK, Hand, store_of


def test_a_job_starts_only_once_its_data_is_committed(runtime, postgres_url, connection, sql):
    sql("CREATE TABLE orders (id int)")
    connection.execute("INSERT INTO orders VALUES (1)")
    job = runtime.tasks.submit(count_orders, postgres_url, connection=connection)
    runtime.worker().run(burst=True)
    with pytest.raises(JobNotFound):
        job.status()
    connection.commit()
    runtime.worker().run(burst=True)
    assert job.result(0) == 1


def test_a_producer_killed_just_after_its_commit_loses_nothing(runtime, postgres_url):
    script = f"""
import os, psycopg, taskferry
runtime = taskferry.Taskferry.from_url({postgres_url!r})
connection = psycopg.connect({postgres_url!r})
print(runtime.tasks.submit("app:kept", connection=connection).id, flush=True)
connection.commit()
runtime.tasks.submit("app:dropped", connection=connection)
os.kill(os.getpid(), 9)
"""
    producer = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
    assert producer.returncode == -signal.SIGKILL
    assert [job.id for job in runtime.jobs.list()] == producer.stdout.split()


def submit_of_each_kind(runtime, connection):
    flow = Workflow("flow")
    flow.add_task(TASK, depends_on=[flow.add_task(TASK)])
    flow.submit_all(runtime, connection=connection)
    runtime.tasks.map(TASK, range(3), connection=connection)
    runtime.tasks.submit(TASK, dedup_key="key", connection=connection)


@pytest.mark.parametrize(
    "habits",
    [{}, {"autocommit": True}, {"row_factory": dict_row, "cursor_factory": psycopg.ClientCursor}],
)
def test_everything_follows_the_transaction(runtime, postgres_url, habits):
    with psycopg.connect(postgres_url, **habits) as connection, connection.transaction():
        with connection.transaction(force_rollback=True):
            submit_of_each_kind(runtime, connection)
        submit_of_each_kind(runtime, connection)
        assert runtime.jobs.count() == 0
    assert runtime.jobs.count() == 6


def test_with_autocommit_and_no_transaction_it_commits(runtime, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        submit_of_each_kind(runtime, connection)
        assert runtime.jobs.count() == 6


def test_an_async_connection(runtime, postgres_url):
    async def main():
        async with await psycopg.AsyncConnection.connect(postgres_url) as connection:
            await runtime.tasks.asubmit(TASK, connection=connection)
            await connection.rollback()
            jobs = await asyncio.gather(
                *(runtime.tasks.asubmit(TASK, connection=connection) for _ in range(5)),
                runtime.tasks.amap(TASK, range(3), connection=connection),
            )
            assert runtime.jobs.count() == 0
            with pytest.raises(InvalidOption, match="asubmit"):
                runtime.tasks.submit(TASK, connection=connection)
        return await jobs[0].astatus()

    assert asyncio.run(main()) is State.QUEUED
    assert runtime.jobs.count() == 8


def test_a_refused_submit_leaves_the_transaction_usable(runtime, connection, sql):
    sql("ALTER TABLE taskferry_jobs ADD CHECK (queue <> 'closed')")
    kept = runtime.tasks.submit(TASK, connection=connection)
    with pytest.raises(BackendError) as caught:
        runtime.tasks.submit(TASK, "private", queue="closed", connection=connection)
    assert "Failing row" not in str(caught.value)
    connection.commit()
    assert [job.id for job in runtime.jobs.list()] == [kept.id]


def test_a_failed_transaction_is_named(runtime, connection):
    with pytest.raises(psycopg.errors.DivisionByZero):
        connection.execute("SELECT 1 / 0")
    with pytest.raises(BackendError, match="Roll back"):
        runtime.tasks.submit(TASK, connection=connection)


def test_a_key_taken_after_the_snapshot_asks_for_a_new_transaction(runtime, connection):
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    connection.execute("SELECT 1")
    first = runtime.tasks.submit(TASK, dedup_key="key")
    with pytest.raises(BackendError, match="new transaction"):
        runtime.tasks.submit(TASK, dedup_key="key", connection=connection)
    connection.rollback()
    assert runtime.tasks.submit(TASK, dedup_key="key", connection=connection).id == first.id


def test_the_wrong_connection_is_refused(runtime, postgres_server, postgres_url):
    with pytest.raises(InvalidOption, match="psycopg 3"):
        runtime.tasks.submit(TASK, connection=sqlite3.connect(":memory:"))
    with psycopg.connect(postgres_server.url) as elsewhere:
        for _ in range(2):
            with pytest.raises(InvalidOption, match="same database"):
                runtime.tasks.submit(TASK, connection=elsewhere)
    with pytest.raises(InvalidOption, match="closed"):
        runtime.tasks.submit(TASK, connection=elsewhere)


def test_two_schemas_are_two_stores(runtime, postgres_url, connection, sql):
    sql("CREATE SCHEMA tenant")
    with open_runtime(f"{postgres_url}?options=-csearch_path%3Dtenant,public") as tenant:
        # It finds the tables further down its path, as any query would.
        assert not tenant.migrate()
    with open_runtime(f"{postgres_url}?options=-csearch_path%3Dtenant") as tenant:
        assert tenant.migrate()
        tenant.tasks.submit(TASK)
        assert Hand(store_of(runtime), "ann").exchange(1) == []
        with pytest.raises(InvalidOption, match="search_path"):
            tenant.tasks.submit(TASK, connection=connection)
        connection.execute("SET search_path = tenant")
        tenant.tasks.submit(TASK, connection=connection)
        connection.commit()
        assert (runtime.jobs.count(), tenant.jobs.count()) == (0, 2)
