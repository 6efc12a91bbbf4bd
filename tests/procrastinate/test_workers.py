import os
import signal

import psycopg
import pytest
from taskferry import JobNotFound, Outcome, Retry, State
from taskferry.testing.conformance import tasks

from tests.procrastinate.conftest import APP, project_on
from tests.support import hazards
from tests.support.processes import freeze, kill
from tests.support.waiting import until

AT_ONCE = Retry(delay=0)


def test_attempts_are_kept_and_arguments_are_not_logged(project, log):
    failing = project.submit(tasks.fail, log.path, retry=AT_ONCE)
    secret = project.submit(tasks.echo, log.beside("echo").path, "hunter2")
    project.start("procrastinate", "--log-level=debug", f"--app={project.name}.app", "worker")
    assert (failing.wait(60), secret.wait(60)) == (State.FAILED, State.SUCCEEDED)
    job = failing.info()
    assert [(each.number, each.outcome) for each in job.attempts] == [
        (number, Outcome.FAILED) for number in (1, 2, 3, 4)
    ]
    assert str(job.error) == "ConnectionResetError: out of order"
    assert job.created_at <= job.started_at <= job.finished_at
    assert "tasks:echo" in project.output()
    assert "hunter2" not in project.output()


def test_a_retry_does_not_meet_its_twin(project, log):
    first = project.submit(hazards.hold_then_fail_once, log.path, dedup_key="k", retry=AT_ONCE)
    project.start_worker()
    until(log.events)
    twin = project.submit(hazards.hold_then_fail_once, log.path, dedup_key="k", delay=600)
    log.release()
    assert (first.wait(60), twin.status()) == (State.SUCCEEDED, State.SCHEDULED)


def test_every_slot_runs_a_sync_job_and_cancel_stops_an_async_one(project, log):
    project.runtime.tasks.map(tasks.hold, [log.path] * 39)
    sleeper = project.submit(hazards.hold_async, log.path)
    project.start_worker("--concurrency=40")
    until(lambda: log.events(least=40))
    assert sleeper.cancel() is State.RUNNING
    assert sleeper.wait(60) is State.CANCELLED


def test_a_killed_workers_jobs_each_get_their_due(project, log):
    again = project.submit(tasks.hold, log.path, max_attempts=2, dedup_key="k")
    once = project.submit(hazards.hold_once, log.path)
    cancelled = project.submit(tasks.hold, log.path)
    worker = project.start_worker()
    until(lambda: log.events(least=3))
    kill(worker)
    project.submit(tasks.hold, log.path, dedup_key="k", delay=600)
    assert cancelled.cancel() is State.RUNNING
    log.release()
    project.start_worker()
    states = [each.wait(60) for each in (again, once, cancelled)]
    assert states == [State.SUCCEEDED, State.FAILED, State.CANCELLED]
    assert [event["id"] for event in log.events()[3:]] == [again.id]
    assert "worker lost" in once.info().error.message


def test_a_crash_loop_ends_and_spares_bystanders(postgres_server, tmp_path, log):
    with project_on(postgres_server, tmp_path, lease=1) as project:
        poison = project.submit(hazards.crash_later, log.path, max_attempts=10)
        bystander = project.submit(tasks.echo, log.beside("bystander").path, None, 1.5)
        log.release()
        for _ in range(3):
            assert project.start_worker().wait(60) == -signal.SIGKILL
        project.start_worker()
        assert (poison.wait(60), bystander.wait(60)) == (State.FAILED, State.SUCCEEDED)
        assert len(log.events()) == 3
        assert poison.info().attempts[-1].outcome is Outcome.LOST


def test_a_shutdown_finishes_sync_jobs_and_returns_async_ones(project, log):
    sync = project.submit(tasks.hold, log.path)
    again = project.submit(hazards.hold_async, log.path, max_attempts=2)
    once = project.submit(hazards.hold_async, log.path, max_attempts=1)
    worker = project.start_worker("--shutdown-graceful-timeout=0.1")
    until(lambda: log.events(least=3))
    worker.terminate()
    until(lambda: again.status() is State.QUEUED)
    assert sync.status() is State.RUNNING
    log.release()
    assert (worker.wait(60), sync.status()) == (0, State.SUCCEEDED)
    project.start_worker()
    assert (again.wait(60), once.wait(60)) == (State.SUCCEEDED, State.FAILED)
    assert [(event["id"], event["attempt"]) for event in log.events()[3:]] == [(again.id, 1)]


def test_a_blocked_loop_keeps_its_lease(project, log):
    def heartbeat():
        with psycopg.connect(project.url) as connection:
            return connection.execute("SELECT last_heartbeat FROM procrastinate_workers").fetchone()

    project.submit(hazards.block_the_loop, log.path)
    project.start_worker()
    until(log.events)
    before = heartbeat()
    assert until(lambda: heartbeat() > before)


def test_a_superseded_attempt_changes_nothing(project, log):
    handles = [
        project.submit(task, log.path, retry=Retry(unless=[OSError]))
        for task in (tasks.hold, hazards.hold_then_fail_once)
    ]
    frozen = project.start_worker()
    until(lambda: log.events(least=2))
    freeze(frozen.pid)
    successor = project.start_worker()
    until(lambda: log.events(least=4))
    freeze(successor.pid)
    log.release()
    frozen.terminate()
    with psycopg.connect(project.url) as connection:
        connection.execute("UPDATE procrastinate_workers SET last_heartbeat = now() + '1 hour'")
    os.kill(frozen.pid, signal.SIGCONT)
    frozen.wait(60)
    assert [handle.status() for handle in handles] == [State.RUNNING] * 2
    os.kill(successor.pid, signal.SIGCONT)
    assert [handle.wait(60) for handle in handles] == [State.SUCCEEDED] * 2


def test_the_apps_own_tasks_still_run_and_its_rows_are_deleted_on_request(
    postgres_server, tmp_path, log
):
    source = APP + "\n@app.task(name='own')\ndef own(path):\n    open(path, 'w').close()\n"
    with project_on(postgres_server, tmp_path, source=source) as project:
        with project.app.open():
            project.app.configure_task("own").defer(path=log.path)
        handle = project.submit(tasks.echo, log.beside("ours").path)
        assert project.start_worker("--one-shot", "--delete-jobs=successful").wait(60) == 0
        assert os.path.exists(log.path)
        assert log.beside("ours").events()
        with pytest.raises(JobNotFound):
            handle.status()


def test_the_apps_own_tasks_get_the_app_and_its_json_reader(postgres_server, tmp_path, log):
    loads = "json_loads=lambda text: json.loads(text, parse_float=str)"
    source = f"""import json
{APP.replace("min_size=1", f"min_size=1, {loads}")}
@app.task(name="own", pass_context=True)
def own(context, path, price):
    with open(path, "w") as file:
        file.write(repr((context.app is app, price)))
"""
    with project_on(postgres_server, tmp_path, source=source) as project:
        with project.app.open():
            project.app.configure_task("own").defer(path=log.path, price=1.5)
        assert project.start_worker("--one-shot").wait(60) == 0
    with open(log.path) as file:
        assert file.read() == "(True, '1.5')"


def test_taskferry_worker_starts_procrastinates(project, log):
    served, other = (project.submit(tasks.echo, log.path, queue=name) for name in ("a", "b"))
    worker = project.start("taskferry", f"--app={project.name}:runtime", "worker", "--queue=a")
    assert served.wait(60) is State.SUCCEEDED
    worker.terminate()
    assert (worker.wait(60), other.status()) == (0, State.QUEUED)
