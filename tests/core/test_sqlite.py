"""One file, many processes, and all that can go wrong with a file."""

import asyncio
import multiprocessing
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from taskferry import BackendError, InvalidOption, SchemaError, State, Taskferry, Workflow
from taskferry.model import ids
from taskferry.testing.conformance import tasks

from tests.core import jobs
from tests.store.hands import store_of
from tests.support.waiting import until


def integrity(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchone()[0]


PRODUCER = """
import sys, taskferry
runtime = taskferry.Taskferry.local(sys.argv[1])
for n in range(250):
    runtime.tasks.submit("taskferry.testing.conformance.tasks:echo", sys.argv[2])
    runtime.tasks.map("taskferry.testing.conformance.tasks:echo", [sys.argv[2]] * 9)
"""


def test_four_producers_and_four_workers_open_a_new_file_together(runtime, db, start_worker, log):
    producers = [subprocess.Popen([sys.executable, "-c", PRODUCER, db, log.path]) for _ in range(4)]
    workers = [start_worker(stderr=subprocess.PIPE, text=True) for _ in range(4)]
    assert [producer.wait(120) for producer in producers] == [0] * 4
    until(lambda: runtime.jobs.stats()["succeeded"] == 10_000, 120)
    until(lambda: len(runtime.workers.list()) == 4)
    for worker in workers:
        worker.terminate()
        assert "locked" not in worker.communicate()[1]
    runs = [event["id"] for event in log.events()]
    assert len(runs) == len(set(runs)) == 10_000
    assert integrity(db) == "ok"


def test_a_lock_held_too_long_is_a_clear_error_and_workers_recover(runtime, db, start_worker, log):
    held = runtime.tasks.submit(tasks.hold, log.path)
    start_worker("--processes 1 --lease 1")
    until(log.events)
    impatient = Taskferry.from_url(f"sqlite:///{db}?timeout=1.5")
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        log.release()
        with pytest.raises(BackendError, match="held a transaction open"):
            impatient.tasks.submit(jobs.add, 1)
    assert (held.result(60), len(log.events()), runtime.jobs.count()) == ("released", 1, 1)


def submit_and_read(runtime):
    for n in range(50):
        assert runtime.tasks.submit(jobs.add, n).status() is State.QUEUED


def test_a_runtime_survives_forks(runtime, db):
    submit_and_read(runtime)
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=submit_and_read, args=(runtime,)) for _ in range(4)]
    for child in children:
        child.start()
    submit_and_read(runtime)
    for child in children:
        child.join()
    submit_and_read(runtime)
    assert [child.exitcode for child in children] == [0] * 4
    assert (runtime.jobs.count(), integrity(db)) == (350, "ok")


def test_concurrent_submitters_each_get_their_own_job(runtime):
    async def many():
        return await asyncio.gather(*(runtime.tasks.asubmit(jobs.add, n) for n in range(300)))

    with ThreadPoolExecutor(16) as pool:
        on_loop = pool.submit(asyncio.run, many())
        handles = list(
            pool.map(lambda n: runtime.tasks.submit(jobs.add, n, queue=str(n % 3)), range(300))
        )
        twins = set(pool.map(lambda n: runtime.tasks.submit(jobs.add, n, dedup_key="k"), range(50)))
    runtime.worker().run(burst=True)
    assert [handle.result() for handle in handles + on_loop.result()] == [*range(300)] * 2
    assert len(twins) == 1


def test_an_id_that_is_taken_is_drawn_again(runtime, monkeypatch):
    first, take = runtime.tasks.submit(jobs.add, 1), ids.take
    clashes = [range(int(first.id, 16), int(first.id, 16) + 1)]
    monkeypatch.setattr(ids, "take", lambda count: clashes.pop() if clashes else take(count))
    second = runtime.tasks.submit(jobs.add, 2)
    assert (clashes, first.info().args, second.info().args) == ([], (1,), (2,))


def test_building_a_runtime_touches_nothing(tmp_path):
    Taskferry.local(tmp_path / "jobs.db").close()
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_not_a_database_is_left_alone(runtime, db):
    db.write_text("Dear diary," * 100)
    for use in (lambda: runtime.tasks.submit(jobs.add, 1), runtime.worker().run):
        with pytest.raises(BackendError, match=r"jobs\.db: file is not a database"):
            use()
    assert db.read_text() == "Dear diary," * 100
    assert list(db.parent.iterdir()) == [db]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(BackendError, match="folder exists"):
        Taskferry.local(tmp_path / "nowhere" / "jobs.db").tasks.submit(jobs.add, 1)


def test_a_full_disk_writes_nothing_and_is_not_the_end(runtime, db):
    runtime.tasks.submit(jobs.add, 1)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        with pytest.raises(BackendError, match="Nothing was written"):
            runtime.tasks.map(jobs.add, ["x" * 1000] * 5000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    runtime.tasks.submit(jobs.add, 2)
    assert (runtime.jobs.count(), integrity(db)) == (2, "ok")


def test_a_newer_schema_is_refused(runtime, db):
    runtime.migrate()
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE taskferry_meta SET version = 99")
    with pytest.raises(SchemaError, match="Upgrade Taskferry"):
        Taskferry.local(db).tasks.submit(jobs.add, 1)


def test_an_applications_database_needs_migrate_and_keeps_its_journal_mode(runtime, db):
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("CREATE TABLE orders (id)")
        with pytest.raises(SchemaError, match="taskferry migrate"):
            runtime.tasks.submit(jobs.add, 1)
        assert (runtime.migrate(), runtime.migrate()) == (True, False)
        connection.row_factory = lambda _, row: {"row": row}
        with connection:
            connection.execute("INSERT INTO orders VALUES (1)")
            handle = runtime.tasks.submit(jobs.add, 1, connection=connection)
        runtime.worker().run(burst=True)
        assert handle.result() == 1
        assert connection.execute("PRAGMA journal_mode").fetchone() == {"row": ("delete",)}
    extra = 3
    assert store_of(runtime).write(lambda db: db.value("PRAGMA synchronous")) == extra


def test_a_large_payload_comes_and_goes_with_its_job(runtime, db):
    text, submit = "x" * 5000, runtime.tasks.submit
    runtime.migrate()
    with closing(sqlite3.connect(db)) as connection:

        def kept():
            return connection.execute("SELECT count(*) FROM taskferry_payloads").fetchone()[0]

        submit(jobs.add, text, "", connection=connection)
        connection.rollback()
        with connection:
            connection.execute(
                """CREATE TRIGGER refuse BEFORE INSERT ON taskferry_jobs WHEN new.queue = 'refused'
                BEGIN SELECT raise(ABORT, 'no'); END"""
            )
        with pytest.raises(BackendError):
            submit(jobs.add, text, "", queue="refused")
        assert kept() == 0

        damaged = submit(jobs.add, text, "")
        with connection:
            connection.execute("DELETE FROM taskferry_payloads")
        flow = Workflow("mixed")
        flow.add_task(jobs.add, flow.add_task(jobs.add, "a", "b"), text)
        handles = [submit(jobs.add, text, "!"), flow.submit_all(runtime)[1]]
        handles += runtime.tasks.map(jobs.add, ["y", text], {"b": "?"})
        runtime.worker().run(burst=True)
        assert [h.result() for h in handles] == [f"{text}!", f"ab{text}", "y?", f"{text}?"]
        assert (handles[0].info().args, damaged.status()) == ((text, "!"), State.FAILED)
        assert (kept(), runtime.jobs.clear(), kept()) == (3, 6, 0)


def test_a_producer_killed_just_after_its_commit_loses_nothing(runtime, db):
    runtime.migrate()
    if not (pid := os.fork()):
        connection = sqlite3.connect(db)
        runtime.tasks.submit(jobs.add, 1, connection=connection)
        connection.commit()
        runtime.tasks.submit(jobs.add, 2, connection=connection)
        os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(pid, 0)
    assert [job.args for job in runtime.jobs.list()] == [(1,)]


def test_a_connection_to_another_database_is_refused(runtime, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        with pytest.raises(InvalidOption, match=r"other\.db"):
            runtime.tasks.submit(jobs.add, 1, connection=connection)
        assert not connection.in_transaction


def test_async_code_may_pass_its_connection(runtime, db):
    async def submit():
        with closing(sqlite3.connect(db)) as connection, connection:
            return await runtime.tasks.asubmit(jobs.add, 1, connection=connection)

    assert asyncio.run(submit()).status() is State.QUEUED
