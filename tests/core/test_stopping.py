"""Timeouts, cancellation and shutdown stop what they are told to, and nothing else."""

import logging
import os
import signal
import subprocess
import threading

import pytest
from taskferry import JobFailed, Retry, State, task
from taskferry.testing.conformance import tasks

from tests.core import jobs
from tests.support.processes import children_of, is_gone
from tests.support.waiting import until

AT_ONCE = Retry(delay=0)
# A timeout that leaves a job time to note its start, even on a busy machine.
SOON = 1


def outcomes(handle):
    return [attempt.outcome for attempt in handle.info().attempts]


def test_timeouts_spend_attempts_and_the_hook_fires_once(runtime, start_worker, log):
    handle = runtime.tasks.submit(
        jobs.block, log.path, timeout=SOON, max_attempts=2, retry=AT_ONCE, hook=tasks.on_finish
    )
    assert start_worker("--processes 1 --burst").wait() == 0
    with pytest.raises(JobFailed, match="timed out"):
        handle.result()
    assert outcomes(handle) == ["timed_out"] * 2
    assert len(log.events()) == 2
    assert [event["state"] for event in log.beside("hook").events()] == ["failed"]


def test_blocked_calls_in_every_slot_are_stopped(runtime, start_worker, log):
    blocked = runtime.tasks.map(jobs.block, [log.path] * 4, timeout=0.5, max_attempts=1)
    quick = runtime.tasks.submit(jobs.add, 1, 2)
    assert start_worker("--processes 2 --threads 2 --burst").wait() == 0
    assert (quick.result(), blocked.counts()) == (3, {State.FAILED: 4})


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_all_that_a_job_started_is_stopped_with_it(runtime, start_worker, log, how):
    timeout = 2 if how == "timeout" else None
    handle = runtime.tasks.submit(
        jobs.block_with_subprocesses, log.path, timeout=timeout, max_attempts=1
    )
    start_worker()
    pids = until(log.events)[0]["pids"]
    if how == "cancel":
        assert handle.cancel() is State.RUNNING
    assert handle.wait(60) is (State.FAILED if timeout else State.CANCELLED)
    until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("neighbour", [jobs.deaf_hold, jobs.async_hold])
@pytest.mark.parametrize("victim", [jobs.block, jobs.async_hold])
def test_a_timeout_costs_other_jobs_nothing(runtime, start_worker, log, victim, neighbour):
    start_worker("--processes 1 --threads 2")
    other = runtime.tasks.submit(neighbour, log.path, max_attempts=1)
    until(log.events)
    doomed = runtime.tasks.submit(victim, log.beside("victim").path, timeout=SOON, max_attempts=1)
    assert doomed.wait(60) is State.FAILED
    if victim is jobs.block:
        assert is_gone(log.beside("victim").events()[0]["pid"])
    log.release()
    assert (other.result(60), len(log.events())) == ("released", 1)


def test_a_deaf_job_that_shares_a_process_is_killed_once_the_others_finish(
    runtime, start_worker, log
):
    start_worker("--processes 1 --threads 2")
    other = runtime.tasks.submit(jobs.deaf_hold, log.path)
    doomed = runtime.tasks.submit(jobs.block, log.beside("victim").path)
    pid = until(log.beside("victim").events)[0]["pid"]
    assert until(log.events)[0]["pid"] == pid
    doomed.cancel()
    log.release()
    assert (doomed.wait(60), other.wait(60)) == (State.CANCELLED, State.SUCCEEDED)
    assert (is_gone(pid), len(log.events())) == (True, 1)


@pytest.mark.parametrize("stuck", [jobs.async_block_in_thread, jobs.async_block_loop])
def test_a_coroutine_that_cannot_be_cancelled_is_killed(runtime, start_worker, log, stuck):
    start_worker()
    handle = runtime.tasks.submit(stuck, log.path, timeout=SOON, max_attempts=1)
    assert handle.wait(60) is State.FAILED
    until(lambda: is_gone(log.events()[0]["pid"]))


def test_cancelling_a_coroutine_keeps_its_process(runtime, start_worker, log):
    start_worker()
    handle = runtime.tasks.submit(jobs.async_hold, log.path)
    pid = until(log.events)[0]["pid"]
    handle.cancel()
    assert handle.wait(60) is State.CANCELLED
    assert log.events("end")
    assert runtime.tasks.submit(jobs.pid).result(60) == pid


def test_in_threads_an_overrun_is_recorded_but_never_overlaps_its_retry(runtime, log):
    handle = runtime.tasks.submit(
        jobs.deaf_hold, log.path, timeout=SOON, max_attempts=2, retry=AT_ONCE
    )
    behind = runtime.tasks.submit(jobs.add, 1)
    thread = threading.Thread(target=runtime.worker().run, kwargs={"burst": True})
    thread.start()
    until(lambda: outcomes(handle) == ["timed_out"])
    assert (behind.result(60), handle.status(), len(log.events())) == (1, State.RUNNING, 1)
    log.release()
    thread.join()
    assert [event["event"] for event in log.events(None)] == ["start", "end"] * 2
    assert outcomes(handle) == ["timed_out", "succeeded"]


def test_in_threads_a_last_attempt_fails_at_its_deadline(runtime, log):
    handle = runtime.tasks.submit(jobs.deaf_hold, log.path, timeout=0.2, max_attempts=1)
    runtime.worker().run(burst=True)
    assert (handle.status(), log.events("end")) == (State.FAILED, [])


def test_a_thread_worker_says_that_it_cannot_kill(runtime, caplog):
    task(timeout=1)(timed)
    with caplog.at_level(logging.WARNING):
        runtime.worker()
    assert "cannot be killed" in caplog.text


def timed():
    pass


@pytest.mark.parametrize("whom", ["supervisor", "every process"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_graceful_shutdown(runtime, start_worker, log, whom, number):
    short, long = (runtime.tasks.submit(jobs.deaf_hold, log.beside(n).path) for n in "ab")
    waiting = runtime.tasks.submit(jobs.add, 1)
    worker = start_worker("--processes 2 --grace 2", stderr=subprocess.PIPE, text=True)
    until(lambda: log.beside("a").events() and log.beside("b").events())
    children = children_of(worker)
    for pid in [worker.pid, *(children if whom == "every process" else ())]:
        os.kill(pid, number)
    next(line for line in worker.stderr if "Stopping" in line)
    log.beside("a").release()
    assert worker.wait(60) == 0
    assert [h.status() for h in (short, long, waiting)] == ["succeeded", "queued", "queued"]
    assert (outcomes(long), outcomes(waiting)) == (["interrupted"], [])
    assert all(map(is_gone, children))
    assert runtime.workers.list() == []


def test_a_second_signal_forces_shutdown_and_spends_no_attempt(runtime, start_worker, log):
    again = runtime.tasks.submit(jobs.block, log.path, max_attempts=2)
    once = runtime.tasks.submit(jobs.block, log.path, max_attempts=1)
    worker = start_worker("--processes 2 --grace 600", stderr=subprocess.PIPE, text=True)
    until(lambda: log.events(least=2))
    worker.terminate()
    next(line for line in worker.stderr if "Stopping" in line)
    worker.terminate()
    worker.wait(60)
    assert (again.status(), once.status()) == (State.QUEUED, State.FAILED)


def test_in_threads_a_shutdown_lets_coroutines_clean_up(runtime, log):
    handle = runtime.tasks.submit(jobs.async_tidy, log.path)
    worker = runtime.worker()
    thread = threading.Thread(target=worker.run)
    thread.start()
    until(log.events)
    worker.stop(0)
    thread.join()
    assert (handle.status(), outcomes(handle)) == (State.QUEUED, ["interrupted"])
    until(lambda: log.events("end"), 10)


def test_in_threads_no_job_starts_after_it_was_given_back(runtime, log):
    group = runtime.tasks.map(jobs.stop_the_worker, [(log.path, n, 1500) for n in range(2000)])
    jobs.stop_the_worker.worker = worker = runtime.worker()
    before = set(threading.enumerate())
    worker.run()
    until(lambda: not [t for t in set(threading.enumerate()) - before if "lane" in t.name])
    started = [event["number"] for event in log.events()]
    assert [number for number in started if not outcomes(group[number])] == []


def test_in_threads_once_ends_with_an_overrun(runtime, log):
    late = runtime.tasks.submit(jobs.deaf_hold, log.path, timeout=0.2, max_attempts=1)
    behind = runtime.tasks.submit(jobs.add, 1)
    runtime.worker().run(once=True)
    assert (late.status(), behind.status()) == (State.FAILED, State.QUEUED)


def test_stop_from_another_thread_and_run_again(runtime, log):
    worker = runtime.worker()
    for value in (1, 2):
        thread = threading.Thread(target=worker.run)
        thread.start()
        assert runtime.tasks.submit(jobs.add, value).result(60) == value
        worker.stop()
        thread.join()
    until(lambda: not [t.name for t in threading.enumerate() if t.name in WORKER_THREADS])


WORKER_THREADS = {"taskferry-clerk", "taskferry-housekeeper", "taskferry-doorbell"}
