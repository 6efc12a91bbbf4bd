"""Real workers, started by `qcluster`."""

import io
import multiprocessing
import signal
import threading
import time

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, connections, transaction
from taskferry import State
from taskferry.store.dialect import Topic
from taskferry_django import async_chain, async_task, fetch, fetch_group, result, runtime
from taskferry_django.models import Failure, Queued, Running, Success, Worker

from tests.django.suite.shop import tasks
from tests.django.suite.shop.models import Note
from tests.support.waiting import until

WAIT = 60_000


class TestOneWorker:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def worker(cls, qcluster):
        with qcluster("--processes=1") as worker:
            yield
            worker.send_signal(signal.SIGTERM)
            assert worker.wait() == 0

    def test_a_job_waits_for_the_commit(self):
        assert result(async_task(tasks.add, 1), WAIT) == 1
        with transaction.atomic():
            async_task(tasks.write, "rolled back")
            transaction.set_rollback(True)
        with transaction.atomic():
            id = async_task(tasks.read, tasks.write("committed"))
            with pytest.raises(KeyError), transaction.atomic():
                runtime.tasks.submit(tasks.write, "rolled back to a savepoint")
                raise KeyError
            assert result(id, wait=300) is None
            committed = time.time()
        assert result(id, WAIT) == "committed"
        assert fetch(id).started.timestamp() > committed - 0.05
        assert (Success.objects.count(), Queued.objects.count()) == (2, 0)

    def test_a_producer_killed_just_after_its_commit_loses_nothing(self):
        def produce():
            with transaction.atomic():
                transaction.on_commit(lambda: signal.raise_signal(signal.SIGKILL))
                async_task(tasks.read, tasks.write("kept"), task_name="last words")

        connections.close_all()
        producer = multiprocessing.get_context("fork").Process(target=produce)
        producer.start()
        producer.join()
        assert (producer.exitcode, result("last words", WAIT)) == (-signal.SIGKILL, "kept")

    def test_a_chain_stops_at_a_failure(self):
        middle = tasks.fail, (), {"hook": tasks.record, "task_name": "middle"}
        group = async_chain([(tasks.add, (1,)), middle, (tasks.write, ("last",))])
        links = fetch_group(group, wait=WAIT, count=3)
        assert [link.state for link in links] == ["succeeded", "failed", "skipped"]
        until(lambda: not Queued.objects.exists() and not Running.objects.exists())
        assert [note.text for note in Note.objects.all()] == ["middle False 3"]

    def test_connections_are_closed_after_a_job_and_async_jobs_have_the_orm(self):
        assert result(async_task(tasks.write, "a"), WAIT) == Note.objects.get()
        assert result(async_task(tasks.left_open), WAIT) is False
        assert result(async_task(tasks.count_notes), WAIT) == 1

    def test_the_reports_show_the_worker(self):
        result(async_task(tasks.add, 1, cluster="mail"), WAIT)
        worker = Worker.objects.order_by("started").last()
        for command, expected in [
            (["qinfo"], "Django's 'default' database"),
            (["qmonitor", "--run-once"], "mail"),
            (["qmemory", "--run-once"], worker.id),
        ]:
            call_command(*command, stdout=(output := io.StringIO()))
            assert expected in output.getvalue()

    def test_views_are_never_locked_out_while_it_drains(self):
        runtime.tasks.map(tasks.add, range(3000))
        runtime.tasks.map(tasks.write, ["job"] * 30)
        views = 0
        while Queued.objects.exists() or not views:
            # Reading and then writing is what SQLite would refuse at once.
            with transaction.atomic():
                Note.objects.count()
                tasks.write("view")
            for note in Note.objects.filter(text="view").iterator(chunk_size=1):
                note.delete()
            views += 1
            time.sleep(0.005)
        until(lambda: Success.objects.count() == 3030)
        assert not Success.objects.filter(attempt_count__gt=1).exists()

    def test_a_timeout_kills_the_job(self):
        task = fetch(async_task(tasks.nap, timeout=0.2, ack_failure=True), WAIT)
        assert [attempt.outcome for attempt in task.job.attempts] == ["timed_out"]


@pytest.mark.parametrize("kept", [{"CONN_MAX_AGE": None}, {"OPTIONS": {"pool": {"min_size": 1}}}])
def test_an_idle_worker_outlives_its_sessions_and_the_server(server, qcluster, kept):
    def end_sessions():
        with connection.cursor() as cursor:
            cursor.execute(
                """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid()"""
            )

    def restart():
        connection.close()
        server.stop()
        server.start()

    def listeners():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'")
            return cursor.fetchone()[0]

    with qcluster("--processes=1", **kept):
        for upset in (lambda: None, end_sessions, restart):
            upset()
            assert result(async_task(tasks.first_attempt), WAIT) == 1
            assert fetch(async_task(tasks.count_notes), WAIT).attempt_count == 1
            until(listeners)


def test_a_commit_wakes_listeners():
    woken = threading.Event()
    listener = runtime.backends.named(None).store.dialect.listen(Topic.WORK, woken.set)

    def commit_wakes():
        listener.arm()
        with transaction.atomic():
            async_task(tasks.add, 1)
        return woken.wait(0.5)

    try:
        until(commit_wakes)
    finally:
        listener.close()


def test_a_parent_and_four_children_share_no_session():
    tasks.write("parent")
    own = tasks.session()
    ids = [async_task(tasks.meet, 5) for _ in range(4)]
    worker = runtime.worker(processes=4)
    thread = threading.Thread(target=worker.run, kwargs={"burst": True})
    thread.start()
    try:
        until(lambda: Note.objects.filter(text="here").count() == 4, 90)
    finally:
        tasks.meet(0)
        thread.join()
    processes, sessions = zip(own, *map(result, ids), strict=True)
    assert len(set(processes)) == len(set(sessions)) == 5
    assert (tasks.session(), Success.objects.count()) == (own, 9)
    if connection.vendor == "sqlite":
        assert connection.connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_model_task_runs_without_fork(qcluster, method):
    script = (
        f"import multiprocessing, os; multiprocessing.set_start_method({method!r}); del os.fork; "
        "from django.core.management import execute_from_command_line as main; main()"
    )
    id = async_task(tasks.read, tasks.write("loaded"), cluster="mine")
    other = async_task(tasks.add, 1)
    with qcluster("--run-once", "--processes=1", "-n", "mine", command=("-c", script)) as worker:
        assert worker.wait() == 0
    assert (result(id), runtime.get(other).status()) == ("loaded", State.QUEUED)
    assert not Failure.objects.exists()


def test_a_bad_flag_is_a_command_error():
    with pytest.raises(CommandError, match="grace"):
        call_command("qcluster", "--grace=soon")
