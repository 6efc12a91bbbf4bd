"""On Redis, a live worker keeps its messages and a dead one does not."""

from datetime import UTC, datetime, timedelta

from taskferry import Retry
from taskferry.testing.conformance import tasks

from tests.celery.conftest import project_on, see_a_later_job_through
from tests.support import hazards
from tests.support.processes import kill
from tests.support.waiting import until

# So that a retry reaches the worker before it hears that the failed run is over.
SLOW_TO_END = """
import time
from celery import signals
signals.task_retry.connect(lambda **_: time.sleep(1), weak=False)
"""

CELERYS_OWN_TIMEOUT = """
import taskferry_celery.holds
taskferry_celery.holds._LEASE = 3
del app.conf.broker_transport_options["visibility_timeout"]

@app.task(name="own", acks_late=True)
def own():
    pass
"""


def unacknowledged(project):
    with project.app.connection_for_read() as connection:
        channel = connection.default_channel
        return channel.client.hlen(channel.unacked_key)


def test_a_retry_that_waits_behind_a_long_job_is_held_too(redis_server, tmp_path, log):
    with project_on(redis_server.url, tmp_path, extra=SLOW_TO_END) as project:
        failing = log.beside("failing")
        project.submit(tasks.fail, failing.path, 1, retry=Retry(delay=0))
        project.submit(tasks.echo, log.path, None, 6)
        project.start_worker("--concurrency=1")
        until(lambda: failing.events(least=2), 60)
        see_a_later_job_through(project, log, 2)
        assert [event["attempt"] for event in failing.events()] == [1, 2]


def test_a_dead_workers_jobs_return_without_waiting_for_the_hour(redis_server, tmp_path, log):
    with project_on(redis_server.url, tmp_path, extra=CELERYS_OWN_TIMEOUT) as project:
        once, alive = log.beside("once"), log.beside("alive")
        project.submit(tasks.hold, log.path)
        project.submit(hazards.hold_once, once.path)
        project.app.send_task("own", countdown=600, queue="default")
        doomed = project.start_worker("--concurrency=1")
        until(lambda: log.events() and unacknowledged(project) == 3, 60)
        kill(doomed)
        log.release()
        project.submit(tasks.hold, alive.path)
        project.start_worker()
        until(lambda: log.events("end") and alive.events(), 60)
        see_a_later_job_through(project, log, 5)
        assert (len(log.events()), len(alive.events()), once.events()) == (2, 1, [])
        # The live job, the one that must not start twice, and the app's own task stay put.
        until(lambda: unacknowledged(project) == 3)
        assert project.output().count("Task own[") == 1


def test_a_solo_worker_acknowledges_a_job_before_it_starts_the_next(redis_server, tmp_path, log):
    with project_on(redis_server.url, tmp_path) as project:
        project.start_worker("--pool=solo")
        see_a_later_job_through(project, log)
        # Both fall due in one turn of the worker's timers.
        due, held = datetime.now(UTC) + timedelta(seconds=1), log.beside("held")
        project.submit(tasks.echo, log.beside("quick").path, None, 0.2, run_at=due)
        project.submit(tasks.hold, held.path, run_at=due + timedelta(seconds=0.05))
        until(held.events, 60)
        waiting = 0 if log.beside("quick").events() else 1
        assert unacknowledged(project) == 1 + waiting
