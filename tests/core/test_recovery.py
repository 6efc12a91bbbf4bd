"""Workers and children die, and no job is lost or run more than it must be."""

import os
import random
import signal
import sqlite3
import subprocess
import sys

import pytest
from taskferry import JobFailed, Limit, State
from taskferry.testing.conformance import tasks

from tests.core import jobs
from tests.support.docs import ROOT
from tests.support.processes import children_of, freeze, is_gone
from tests.support.waiting import until


def outcomes(handle):
    return [attempt.outcome for attempt in handle.info().attempts]


def test_a_killed_workers_job_and_permit_come_back_without_waiting_for_the_lease(
    runtime, start_worker, log
):
    limit = Limit("one", concurrency=1)
    first, second = (runtime.tasks.submit(jobs.hold_here, log.path, limit=limit) for _ in "ab")
    worker = start_worker("--processes 2 --lease 1h")
    until(log.events)
    worker.kill()
    until(lambda: is_gone(log.events("pid")[0]["pid"]))
    log.release()
    assert start_worker("--processes 1 --burst").wait(60) == 0
    assert (outcomes(first), outcomes(second)) == (["lost", "succeeded"], ["succeeded"])


@pytest.mark.parametrize("job", [jobs.block_with_subprocesses, jobs.hog_interpreter])
def test_children_and_their_subprocesses_die_with_the_supervisor(runtime, start_worker, log, job):
    runtime.tasks.submit(job, log.path, *([300] if job is jobs.hog_interpreter else []))
    worker = start_worker()
    (event,) = until(log.events)
    worker.kill()
    # A program that left the process group has asked to outlive it.
    *doomed, stray = event.get("pids") or [event["pid"], None]
    until(lambda: all(map(is_gone, doomed)))
    if stray:
        os.kill(stray, signal.SIGKILL)


@pytest.mark.parametrize("victim", ["supervisor", "child"])
def test_one_attempt_never_starts_twice(runtime, start_worker, log, victim):
    lost = runtime.tasks.submit(jobs.hold_here, log.path, max_attempts=1)
    behind = runtime.tasks.map(jobs.add, range(20), max_attempts=1)
    worker = start_worker()
    until(log.events)
    os.kill(worker.pid if victim == "supervisor" else log.events("pid")[0]["pid"], signal.SIGKILL)
    start_worker()
    with pytest.raises(JobFailed, match="worker lost"):
        lost.result(60)
    assert (behind.results(60), len(log.events())) == (list(range(20)), 1)


def test_a_poison_job_fails_after_three_starts_and_its_batch_loses_nothing(
    runtime, start_worker, log
):
    group = runtime.tasks.map(jobs.maybe_crash, [(log.path, n, n == 700) for n in range(1000)])
    assert start_worker("--processes 1 --burst").wait(120) == 0
    assert outcomes(group[700]) == ["lost"] * 3
    assert "worker lost" in group[700].info().error.message
    assert len(log.events()) == 3
    others = log.beside("others").events()
    assert sorted(event["number"] for event in others) == [n for n in range(1000) if n != 700]
    assert {event["attempt"] for event in others} == {1}


def test_after_a_crash_each_job_of_that_process_runs_alone(runtime, start_worker, log):
    start_worker("--processes 1 --threads 3")
    innocents = runtime.tasks.map(jobs.hold_here, [log.path] * 2)
    until(lambda: log.events(least=2))
    poison = runtime.tasks.submit(jobs.crash, log.beside("poison").path)
    assert poison.wait(90) is State.FAILED
    log.release()
    assert innocents.results(60) == ["released"] * 2
    assert [outcomes(handle) for handle in innocents] == [["lost", "succeeded"]] * 2


def test_an_unreadable_row_is_set_aside(runtime, db, start_worker):
    damaged = [runtime.tasks.submit(jobs.add, n) for n in range(4)]
    healthy = runtime.tasks.submit(jobs.add, 5)
    with sqlite3.connect(db) as connection:
        for handle, change in zip(
            damaged,
            ["payload = x'00ff'", "payload = 'text'", "policy = '{'", "task = '../x'"],
            strict=True,
        ):
            connection.execute(
                f"UPDATE taskferry_jobs SET {change} WHERE id = ?", [int(handle.id, 16)]
            )
    assert start_worker("--processes 1 --burst").wait(60) == 0
    assert [outcomes(handle) for handle in damaged] == [["failed"]] * 4
    assert healthy.result() == 5


def test_dead_children_never_freeze_the_pool(runtime, start_worker, log):
    def kill(pid):
        # Or the next round could pick a child that is about to vanish.
        os.kill(pid, signal.SIGKILL)
        until(lambda: is_gone(pid))

    rng, worker = random.Random(8), start_worker("--processes 2")
    for round in range(15):
        own = log.beside(str(round))
        if round % 3 == 0:
            kill(rng.choice(until(lambda: children_of(worker))))
            handle = runtime.tasks.submit(jobs.add, 1)
        elif round % 3 == 1:
            handle = runtime.tasks.submit(jobs.deaf_hold, own.path)
            kill(until(own.events)[0]["pid"])
            own.release()
        else:
            handle = runtime.tasks.submit(jobs.large, own.path, 15 << 20)
            kill(until(own.events)[0]["pid"])
        assert handle.wait(60) is State.SUCCEEDED
    worker.terminate()
    assert worker.wait(60) == 0


THREAD_WORKER = """
import sys, taskferry
runtime = taskferry.Taskferry.local(sys.argv[1], allowed_modules=["tests.core.jobs"])
runtime.worker(lease=0.3).run(burst=True)
"""


@pytest.mark.parametrize("mode", ["processes", "threads"])
def test_a_healthy_job_that_outlasts_the_lease_holding_the_interpreter_runs_once(
    runtime, db, start_worker, log, mode
):
    handle = runtime.tasks.submit(jobs.hog_interpreter, log.path, 4)
    if mode == "threads":
        first = subprocess.Popen([sys.executable, "-c", THREAD_WORKER, db], cwd=ROOT)
    else:
        first = start_worker("--processes 1 --lease 1.5 --burst")
    until(log.events)
    start_worker()
    assert first.wait(60) == 0
    assert (outcomes(handle), len(log.events())) == (["succeeded"], 1)


def test_a_worker_presumed_dead_changes_nothing_when_it_comes_back(runtime, db, start_worker, log):
    handle = runtime.tasks.submit(jobs.hold_here, log.path)
    zombie = start_worker("--processes 1 --lease 1")
    until(log.events)
    # While the test holds the write lock, the worker cannot be frozen in the middle of a write.
    runtime.backends.stored[0].store.write(lambda _: freeze(zombie.pid))
    successor = start_worker("--processes 1 --threads 1")
    until(lambda: log.events(least=2))
    handle.cancel()
    assert handle.wait(60) is State.CANCELLED
    log.release()
    until(lambda: log.events("end", 2))
    successor.terminate()
    successor.wait()
    before = handle.info()
    os.kill(zombie.pid, signal.SIGCONT)
    assert runtime.tasks.submit(tasks.echo, log.beside("later").path, 7).result(60) == 7
    assert handle.info() == before
    assert outcomes(handle) == ["lost", "cancelled"]


def test_on_threads_lost_jobs_take_turns_while_others_pass_them(runtime, start_worker, log):
    lost = runtime.tasks.map(jobs.hold_here, [log.path] * 3)
    worker = start_worker("--processes 0 --threads 4")
    until(lambda: len(log.events("pid")) == 3)
    worker.kill()
    worker.wait()
    start_worker("--processes 0 --threads 4")
    until(lambda: len(log.events("pid")) == 4)
    assert runtime.tasks.map(jobs.add, range(20)).results(30) == list(range(20))
    assert lost.counts() == {State.RUNNING: 1, State.QUEUED: 2}
    log.release()
    lost.results(30)
    assert [outcomes(each) for each in lost] == [["lost", "succeeded"]] * 3
