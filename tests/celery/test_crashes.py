import os
import signal

import pytest
from taskferry import Retry
from taskferry.testing.conformance import tasks

from tests.celery.conftest import see_a_later_job_through
from tests.support import hazards
from tests.support.processes import kill
from tests.support.waiting import until


def test_a_job_that_kills_its_child_stops_coming_back(project, log):
    once = log.beside("once")
    project.submit(hazards.crash, log.path, max_attempts=10)
    project.submit(hazards.crash, once.path, max_attempts=1)
    project.start_worker()
    until(lambda: project.output().count("will not run again. WorkerLost") == 2, 120)
    see_a_later_job_through(project, log)
    assert (len(log.events()), len(once.events())) == (3, 1)


def test_a_job_that_kills_its_whole_worker_stops_coming_back(project, log):
    project.submit(hazards.crash, log.path, max_attempts=10)
    for _ in range(3):
        assert project.start_worker("--pool=threads").wait(60) == -signal.SIGKILL
    project.start_worker("--pool=threads")
    see_a_later_job_through(project, log, 4)
    assert len(log.events()) == 3


@pytest.mark.parametrize("pool", ["prefork", "solo"])
def test_a_single_attempt_never_starts_twice_and_is_not_lost_unstarted(project, log, pool):
    waiting = log.beside("waiting")
    project.submit(hazards.hold_once, log.path)
    project.submit(tasks.echo, waiting.path, max_attempts=1)
    worker = project.start_worker(f"--pool={pool}", "--concurrency=1")
    until(log.events, 60)
    if pool == "prefork":
        # By now the main process has heard that the first job started, and holds the second.
        project.submit(tasks.echo, waiting.beside("later").path)
        until(lambda: project.output().count("received") == 3)
    kill(worker)
    log.release()
    project.start_worker(f"--pool={pool}", "--concurrency=1")
    until(waiting.events, 60)
    see_a_later_job_through(project, log, 4)
    assert (len(log.events()), len(waiting.events())) == (1, 1)


def test_a_signal_to_a_child_spends_no_attempt(project, log):
    project.submit(tasks.hold, log.path, retry=Retry(on=[ValueError]))
    worker = project.start_worker()
    until(log.events, 60)
    os.killpg(worker.pid, signal.SIGTERM)
    worker.wait(60)
    log.release()
    project.start_worker()
    assert until(lambda: log.events("end"), 60)
