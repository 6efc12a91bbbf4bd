"""What a worker runs, in what order, and in which process."""

import logging
import os
import subprocess
import sys
import threading

import pytest
from taskferry import ConfigError, Limit, Middleware, State, Taskferry, WorkerError
from taskferry.testing.conformance import tasks

from tests.core import jobs
from tests.core.conftest import ALLOWED
from tests.support.waiting import until

FAILURES = {
    "exit": "SystemExit",
    "interrupt": "KeyboardInterrupt",
    "unprintable": "Unprintable",
    "odd text": "ValueError",
    "group": "ExceptionGroup",
    "recursion": "RecursionError",
    "object": "EncodeError",
    "generator": "EncodeError",
    "huge": "PayloadTooLarge",
}
RESULTS = {
    "pool": [1, 4, 9],
    "fork": "parent",
    "signal": None,
    "loop": "slept",
    "chdir": None,
    "stdout": None,
}


def test_a_task_may_do_anything(runtime, start_worker):
    submit = runtime.tasks.submit
    handles = {kind: submit(jobs.antics, kind, max_attempts=1) for kind in [*FAILURES, *RESULTS]}
    on_loop = {
        kind: submit(jobs.async_antics, kind, max_attempts=1) for kind in ("exit", "cancel", "stop")
    }
    worker = start_worker(
        "--processes 1 --burst", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    assert worker.wait(120) == 0
    assert {kind: handles[kind].info().error.type for kind in FAILURES} == FAILURES
    assert {kind: handles[kind].result() for kind in RESULTS} == RESULTS
    assert [on_loop[kind].info().error.type for kind in ("exit", "cancel")] == [
        "SystemExit",
        "CancelledError",
    ]
    assert on_loop["stop"].result() == "survived"


def test_a_result_that_cannot_be_stored_is_not_retried(runtime):
    handle = runtime.tasks.submit(jobs.antics, "object")
    runtime.worker().run(burst=True)
    assert len(handle.info().attempts) == 1
    assert "its result cannot be stored" in handle.info().error.message


def test_jobs_do_not_see_each_others_context(runtime):
    group = runtime.tasks.map(jobs.leak_context, range(50))
    runtime.worker().run(burst=True)
    assert set(group.results()) == {"clean"}


def test_a_thousand_coroutines_run_at_once(runtime, start_worker, log):
    group = runtime.tasks.map(jobs.gather_at, [log.path] * 1000, {"count": 1000})
    start_worker()
    assert group.results(90) == [handle.id for handle in group]


def test_coroutines_are_capped(runtime, start_worker, log):
    group = runtime.tasks.map(jobs.async_hold, [log.path] * 30)
    start_worker("--processes 1 --coroutines 5")
    until(lambda: log.events(least=5))
    until(lambda: group.counts() == {State.RUNNING: 5, State.QUEUED: 25})
    assert len(log.events()) == 5
    log.release()
    assert group.results(60) == ["released"] * 30


def test_jobs_batched_behind_a_slow_one_go_to_other_workers(runtime, start_worker, log):
    group = runtime.tasks.map(jobs.maybe_hold, [(log.path, n == 2000) for n in range(4000)])
    start_worker()
    until(log.events)
    until(lambda: group.counts()[State.RUNNING] == 1)
    start_worker()
    until(lambda: group.counts() == {State.SUCCEEDED: 3999, State.RUNNING: 1})
    assert {attempt.number for attempt in group[2001].info().attempts} == {1}


def test_the_urgent_job_behind_a_limit_takes_the_next_slot(runtime, start_worker, log):
    limit, order = Limit("shared", concurrency=1), log.beside("order")
    runtime.tasks.submit(tasks.hold, log.path, limit=limit)
    start_worker("--processes 2")
    until(log.events)
    runtime.tasks.map(tasks.echo, [order.path] * 500, {"value": "low"}, limit=limit)
    runtime.tasks.submit(tasks.echo, order.path, "urgent", limit=limit, priority=9)
    assert runtime.tasks.submit(jobs.add, 1, limit=Limit("another", concurrency=1)).result(60) == 1
    log.release()
    assert until(lambda: order.events(least=501), 120)[0]["value"] == "'urgent'"


def test_a_flooded_queue_does_not_starve_another(runtime, log):
    runtime.tasks.map(tasks.echo, [log.path] * 300, queue="a-flood")
    runtime.tasks.submit(tasks.echo, log.path, queue="b-trickle")
    runtime.worker().run(burst=True)
    assert [event["queue"] for event in log.events()].index("b-trickle") <= 2


def test_a_worker_keeps_to_its_queues_and_burst_leaves_delayed_jobs(runtime):
    mine, theirs = (runtime.tasks.submit(jobs.add, 1, queue=name) for name in ("mine", "theirs"))
    later = runtime.tasks.submit(jobs.add, 1, queue="mine", delay="1h")
    runtime.worker(queues=["mine"]).run(burst=True)
    assert [h.status() for h in (mine, theirs, later)] == ["succeeded", "queued", "scheduled"]


def test_the_worker_applies_defaults_that_the_producer_could_not_see(db, start_worker, log):
    submit = f"""import taskferry
runtime = taskferry.Taskferry.local({str(db)!r})
print(runtime.tasks.submit("tests.core.jobs:with_defaults", {log.path!r}).id)"""
    id = subprocess.check_output([sys.executable, "-c", submit], text=True)
    assert start_worker("--processes 1 --burst").wait(60) == 0
    job = Taskferry.local(db).get(id).info()
    assert (job.state, job.limit_key, [a.number for a in job.attempts]) == (
        "failed",
        "declared",
        [1, 2],
    )
    assert len(log.beside("hook").events()) == 1


def test_children_are_replaced_after_max_jobs(runtime):
    group = runtime.tasks.map(jobs.pid, range(9))
    runtime.worker(processes=1, max_jobs=3).run(burst=True)
    pids = group.results()
    assert [pids.count(pid) for pid in set(pids)] == [3, 3, 3]


def test_a_child_is_replaced_past_max_memory(runtime):
    group = runtime.tasks.map(jobs.grow, [1, 300, 1], max_attempts=1)
    runtime.worker(processes=1, max_memory="250 MB").run(burst=True)
    small, large, after = group.results()
    assert small == large != after


class BrokenInChildren(Middleware):
    def on_start(self):
        with open(os.environ["STARTS"], "a") as file:
            file.write("x")
        raise RuntimeError("no licence file")


def test_a_child_that_cannot_start_gives_one_clear_error(db, tmp_path, monkeypatch):
    monkeypatch.setenv("STARTS", str(tmp_path / "starts"))
    runtime = Taskferry.local(db, middleware=[f"{__name__}:BrokenInChildren"])
    handle = runtime.tasks.submit(jobs.add, 1)
    with pytest.raises(WorkerError, match="no licence file"):
        runtime.worker(processes=1).run()
    assert (tmp_path / "starts").read_text() == "x"
    assert (handle.status(), runtime.workers.list()) == (State.QUEUED, [])


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    (tmp_path / "script.py").write_text(
        "import taskferry\ntaskferry.Taskferry.local().worker(processes=1).run()"
    )
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "WorkerError: A child process cannot start" in run.stderr
    assert "guard" in run.stderr.splitlines()[-1]


def test_children_inherit_no_lock(runtime):
    handle = runtime.tasks.submit(jobs.needs_lock)
    with jobs.LOCK:
        runtime.worker(processes=1).run(burst=True)
    assert handle.result() == "got it"


WITHOUT_UNIX = """
import os, signal, sys
import multiprocessing.popen_spawn_posix, multiprocessing.resource_tracker, subprocess, asyncio
for name in ("fork", "register_at_fork", "setsid", "killpg", "waitid", "sched_getaffinity"):
    delattr(os, name)
sys.modules["fcntl"] = sys.modules["resource"] = None
from taskferry import Taskferry, task

@task
def double(n):
    return "x" * n * 2

if __name__ == "__main__":
    runtime = Taskferry.local()
    group = runtime.tasks.map(double, [1, 2, 500_000])
    runtime.worker(processes=1).run(burst=True)
    print([len(text) for text in group.results()])
"""


def test_a_worker_runs_without_unix_calls(tmp_path):
    (tmp_path / "script.py").write_text(WITHOUT_UNIX)
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output == "[2, 4, 1000000]\n"


def test_workers_describe_themselves(runtime, start_worker, log):
    handle = runtime.tasks.submit(tasks.hold, log.path, queue="mail")
    process = start_worker("--processes 2 --threads 3 --queue mail --lease 2")
    until(log.events)
    (worker,) = until(lambda: [each for each in runtime.workers.list() if each.memory])
    assert (worker.pid, worker.queues, worker.slots) == (process.pid, ("mail",), 6)
    assert (worker.running, worker.heartbeat_at >= worker.started_at) == ((handle.id,), True)


def test_logs_follow_the_application_and_hold_no_arguments(runtime, caplog, log):
    runtime.tasks.submit(tasks.fail, log.beside("hunter2").path, max_attempts=1)
    with caplog.at_level(logging.DEBUG):
        runtime.worker().run(burst=True)
    assert "ConnectionResetError: out of order" in caplog.text
    assert "hunter2" not in caplog.text
    assert logging.getLogger("taskferry").handlers == []


def test_keep_prunes_while_work_goes_on(db, log):
    runtime = Taskferry.local(db, allowed_modules=ALLOWED, keep={"Succeeded": 0})
    runtime.tasks.map(jobs.add, range(3000))
    failed = runtime.tasks.submit(tasks.fail, log.path, max_attempts=1)
    worker = runtime.worker()
    thread = threading.Thread(target=worker.run)
    thread.start()
    until(lambda: runtime.jobs.stats().total == 1)
    worker.stop()
    thread.join()
    assert failed.status() is State.FAILED


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"threads": 0}, "threads=0"),
        ({"processes": "2"}, "whole number"),
        ({"max_jobs": 5}, "processes=1 or more"),
        ({"processes": 1, "max_memory": 500}, "at least 1 MB"),
    ],
)
def test_bad_worker_options(runtime, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        runtime.worker(**options)
