"""Mistakes that would otherwise hang, run the wrong code or lose jobs."""

import functools
import subprocess
import sys
import threading

import pytest
from taskferry import (
    ConfigError,
    JobFailed,
    Taskferry,
    TaskferryError,
    TaskNotFound,
    task,
)
from taskferry.client import waiting


def plain(n):
    return n


def numbers():
    yield 1


async def stream():
    yield 1


@task
def double(n):
    return 2 * n


@task(max_attempts=1)
def wait_for(path, id, timeout=None):
    with Taskferry.local(path) as runtime:
        return runtime.get(id).result(timeout)


@task(max_attempts=1)
async def await_for(path, id, timeout=None):
    with Taskferry.local(path) as runtime:
        return await runtime.get(id).aresult(timeout)


class Mailer:
    def send(self, to): ...


def passing_to(function):
    def wrapper(*args):
        return function(*args)

    return wrapper


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (numbers, "is a generator"),
        (stream, "is a generator"),
        (Mailer.send, "is a method"),
        (passing_to(plain), "hides the name of .*:plain.*functools.wraps"),
    ],
)
def test_what_a_worker_could_not_run_as_meant_is_no_task(function, why):
    with pytest.raises(TaskNotFound, match=why):
        task(function)


def test_a_generator_in_an_allowed_module_is_refused_at_submit(db):
    with pytest.raises(TaskNotFound, match="is a generator"):
        Taskferry.local(db, allowed_modules=[__name__]).tasks.submit(f"{__name__}:numbers")


def test_a_decorator_above_task_is_not_silently_left_out(runtime):
    with pytest.raises(TaskNotFound, match="Put @task first"):
        runtime.tasks.submit(functools.wraps(double)(passing_to(double)), 1)


@pytest.mark.parametrize("waiter", [wait_for, await_for])
def test_a_job_cannot_wait_for_ever_for_another(db, runtime, waiter):
    done = double.submit(runtime, 2)
    runtime.worker().run(burst=True)
    later = double.using(delay="1h").submit(runtime, 1)
    endless = waiter.submit(runtime, db, later.id)
    bounded = waiter.submit(runtime, db, later.id, 0.01)
    reading = waiter.submit(runtime, db, done.id)
    runtime.worker().run(burst=True)
    with pytest.raises(JobFailed, match="Use a Workflow"):
        endless.result()
    with pytest.raises(JobFailed, match="WaitTimeout"):
        bounded.result()
    assert reading.result() == 4


def test_waiting_with_no_worker_says_so_and_goes_on(runtime, monkeypatch):
    warnings = []
    worker = threading.Thread(target=runtime.worker().run, args=[True])

    def start_worker(message, *args):
        warnings.append(message % args)
        worker.start()

    monkeypatch.setattr(waiting, "_PATIENCE", 0)
    monkeypatch.setattr(waiting.log, "warning", start_worker)
    handle = double.submit(runtime, 2)
    assert handle.result() == 4
    worker.join()
    assert warnings == [f"Job {handle.id} is waiting, and no worker is running. Start one."]


PROGRAM = """
from taskferry import Taskferry, task

@task
def one():
    return 1

if __name__ == "__main__":
    runtime = Taskferry.local("jobs.db")
    one.submit(runtime)
    runtime.worker(processes=1).run(burst=True)
"""


@pytest.mark.parametrize("command", [["-m", "tool"], ["tool"], ["-c", PROGRAM]])
def test_children_that_would_fail_every_job_are_not_started(tmp_path, runtime, command):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "__main__.py").write_text(PROGRAM)
    ran = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert "Move it to another module" in ran.stderr
    assert runtime.jobs.count(state="queued") == 1


def test_six_months_are_not_taken_for_six_minutes(db):
    with pytest.raises(TaskferryError, match="minutes or months"):
        Taskferry.local(db, keep={"succeeded": "6M"})


def test_a_url_is_not_taken_for_a_path_or_repeated():
    with pytest.raises(ConfigError, match="use from_url") as caught:
        Taskferry.local("postgresql://app:hunter2@127.0.0.1/app")
    assert "hunter2" not in str(caught.value)
