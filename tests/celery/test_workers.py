import time

from taskferry import Retry
from taskferry.testing.conformance import tasks

from tests.celery.conftest import project_on, see_a_later_job_through
from tests.support import hazards
from tests.support.servers import RedisServer
from tests.support.waiting import until


def test_without_queues_any_name_runs_and_arguments_are_not_logged(redis_server, tmp_path, log):
    with project_on(redis_server.url, tmp_path, queues=None) as project:
        project.submit(tasks.echo, log.path, "hunter2", queue="anything")
        project.submit(tasks.fail, log.beside("hunter2").path, retry=Retry(delay=0))
        project.app.send_task("taskferry_execute", ["not", "a job"])
        worker = project.start_worker("--loglevel=DEBUG")
        assert until(log.events, 60)[0]["queue"] == "anything"
        until(lambda: "will not run again" in project.output())
        worker.terminate()
        assert worker.wait(60) == 0
        assert len(log.beside("hunter2").events()) == 4
        assert "tasks:echo" in project.output()
        assert "hunter2" not in project.output()


def test_nothing_repeats_past_the_visibility_timeout(project, log):
    """It is 3 s here, so the delay and the backoff each take several hops."""
    due = time.time() + 5
    held, failing = log.beside("held"), log.beside("failing")
    project.submit(tasks.echo, log.path, delay=5, max_attempts=1)
    project.submit(tasks.fail, failing.path, 1, retry=Retry(delay=4, jitter=False))
    project.submit(tasks.hold, held.path)
    project.start_worker()
    first, second = until(lambda: failing.events(least=2), 60)
    see_a_later_job_through(project, log, 1)
    assert second["at"] - first["at"] >= 4
    assert [event["at"] >= due for event in until(log.events)] == [True]
    assert (len(held.events()), len(failing.events())) == (1, 2)
    assert project.output().count("tasks:echo[") > 4


def test_taskferry_worker_starts_celerys(project, log):
    for queue in ("default", "other"):
        project.submit(tasks.echo, log.path, queue=queue)
    command = "taskferry", f"--app={project.name}:runtime", "worker"
    worker = project.start(*command, "--queue=other", "--threads=2")
    until(log.events, 60)
    worker.terminate()
    assert worker.wait(60) == 0
    assert [event["queue"] for event in log.events()] == ["other"]


def test_a_worker_rides_out_a_restart_and_keeps_the_retry_it_could_not_send(tmp_path, log):
    with RedisServer() as server, project_on(server.url, tmp_path) as project:
        project.submit(hazards.hold_then_fail_once, log.path, retry=Retry(delay=0))
        project.start_worker()
        until(log.events, 60)
        server.stop()
        log.release()
        until(lambda: "cannot be sent again" in project.output())
        server.start()
        until(lambda: any(event["attempt"] == 2 for event in log.events("end")), 90)


def test_with_a_store_a_wiped_broker_loses_no_job(tmp_path, log):
    store = f"sqlite:///{tmp_path}/jobs.db"
    with RedisServer() as server, project_on(server.url, tmp_path, store=store) as project:
        group = project.runtime.tasks.map(tasks.hold, [log.path] * 20)
        project.start_worker()
        until(log.events, 60)
        with project.app.connection_for_write() as connection:
            connection.default_channel.client.flushall()
        server.stop()
        log.release()
        late = project.submit(tasks.hold, log.path)
        server.start()
        assert [*group.results(90), late.result(90)] == ["released"] * 21
        assert len(log.events()) == 21
