import psycopg
import pytest
from taskferry import BackendError, State
from taskferry.testing.conformance import tasks

from tests.procrastinate.conftest import APP, project_on
from tests.support.servers import PostgresServer
from tests.support.waiting import until

# The pool gives up soon, so that a short outage reaches the worker as an error.
IMPATIENT = APP.replace("min_size=1", "min_size=1, timeout=0.5")


@pytest.fixture(scope="module")
def server():
    with PostgresServer() as server:
        yield server


def execute(project, statement):
    with psycopg.connect(project.url) as connection:
        return connection.execute(statement).fetchall()


def listening(project):
    return execute(project, "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%any_queue%'")


def test_an_idle_worker_is_woken_after_its_sessions_end_and_after_a_restart(server, tmp_path, log):
    def end_sessions():
        execute(
            project,
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()",
        )

    def restart():
        server.stop()
        server.start()

    with project_on(server, tmp_path) as project:
        # It never polls, so only a notification can start a job.
        project.start_worker("--fetch-job-polling-interval=600")
        until(lambda: listening(project), 60)
        for upset in (end_sessions, restart):
            upset()
            until(lambda: listening(project))
            handle = project.submit(tasks.echo, log.path)
            assert handle.wait(60) is State.SUCCEEDED
        assert [event["attempt"] for event in log.events()] == [1, 1]


@pytest.mark.parametrize("store", [None, True])
def test_a_restart_in_mid_run_loses_and_repeats_nothing(server, tmp_path, log, store):
    with project_on(server, tmp_path, source=IMPATIENT, store=store, lease=5) as project:
        project.runtime.migrate()
        held = project.submit(tasks.hold, log.path)
        worker = project.start_worker()
        until(log.events, 60)
        later = project.submit(tasks.echo, log.path, delay=1)
        server.stop()
        log.release()
        with pytest.raises(BackendError):
            project.submit(tasks.echo, log.path)
        until(lambda: "will keep trying" in project.output())
        server.start()
        assert (held.wait(60), later.wait(60)) == (State.SUCCEEDED, State.SUCCEEDED)
        assert sorted(event["id"] for event in log.events()) == sorted([held.id, later.id])
        worker.terminate()
        assert worker.wait(60) == 0


def test_a_claim_whose_answer_was_lost_is_given_back(server, tmp_path, log):
    with project_on(server, tmp_path, source=IMPATIENT) as project:
        project.start_worker()
        until(lambda: listening(project), 60)
        with psycopg.connect(project.url) as connection:
            handle = project.submit(tasks.echo, log.path, max_attempts=1, connection=connection)
            connection.execute(
                "SELECT procrastinate_fetch_job_v2(NULL, id) FROM procrastinate_workers"
            )
            connection.commit()
            # Hold up the worker's next fetch, so as to end its session in the middle of it.
            connection.execute("LOCK procrastinate_jobs")
            until(
                lambda: execute(
                    project,
                    "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
                    "WHERE wait_event_type = 'Lock' AND query LIKE '%procrastinate_fetch_job%'",
                )
            )
        assert handle.wait(60) is State.SUCCEEDED
