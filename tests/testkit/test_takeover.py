import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from taskferry import (
    Backend,
    Capability,
    Dispatcher,
    FunctionRegistry,
    InvalidOption,
    Middleware,
    Retry,
    State,
    Taskferry,
    UnsupportedCapability,
    Workflow,
    current_job,
    task,
)
from taskferry.testing import Kit, run_jobs

seen = []


@task
def echo(value=None):
    seen.append((value, current_job().queue))
    return value


@task(max_attempts=2, retry=Retry(delay="1h"))
def fail():
    raise ValueError(f"attempt {current_job().attempt}")


@task
def note(job):
    seen.append(job.state)


def undecorated():
    raise ValueError("again")


class Engine(Backend):
    def __init__(self):
        self.sent = []

    def send(self, parcel):
        self.sent += parcel.ids

    def check_queue(self, queue):
        if queue == "nowhere":
            raise InvalidOption("No worker serves it.")

    def dispatcher(self):
        return Dispatcher("engine", registry=FunctionRegistry([__name__]), default_attempts=5)


class Stamp(Middleware):
    @contextmanager
    def around_submit(self, submission):
        submission.headers["via"] = submission.backend
        yield

    @contextmanager
    def around_run(self, job):
        seen.append(job.headers["via"])
        yield


@pytest.fixture(autouse=True)
def _forget():
    seen.clear()


@pytest.fixture
def mixed(tmp_path):
    engine = Engine()
    mapping = {
        "backends": {
            "db": {"factory": "sqlite", "path": tmp_path / "jobs.db"},
            "broker": {"factory": lambda: engine},
        },
        "defaults": {"task": "db"},
        "routes": [{"queue": "[mn]*", "backend": "broker"}],
    }
    with Taskferry.from_mapping(mapping) as runtime:
        yield runtime, engine


def test_keys_and_middleware_stay_and_the_database_is_not_touched(tmp_path):
    runtime = Taskferry.local(tmp_path / "jobs.db", signing_keys=["k" * 32], middleware=[Stamp])
    with Kit(runtime):
        handle = echo.submit(runtime, 1)
        assert handle.result() == 1
        assert runtime.backends.stored[0].sealed(handle.id)[1].startswith(b"1s")
        runtime.close()
        assert runtime.jobs.count() == 1
    assert seen == ["sqlite", (1, "default")]
    assert list(tmp_path.iterdir()) == []


def test_the_runtime_is_given_back_and_each_kit_starts_empty(mixed):
    runtime, engine = mixed
    submit, schedules = runtime.tasks.submit, runtime.schedules
    before = submit(echo), submit(echo, queue="mail")
    for _ in range(2):
        with Kit(runtime) as kit:
            submit(echo), submit(echo, queue="mail")
            schedules.set("tick", echo, every="1h")
            assert kit.drain() == 2
    after = submit(echo), submit(echo, queue="mail")
    assert [job.id for job in runtime.jobs.list()] == [after[0].id, before[0].id]
    assert engine.sent == [before[1].id, after[1].id]
    assert schedules.list() == []


def test_an_engine_keeps_its_refusals(mixed):
    runtime, _ = mixed
    with Kit(runtime) as kit:
        handle = runtime.get(echo.using(queue="mail").submit(runtime).id)
        assert not handle.supports(Capability.STATE)
        for refused in (
            handle.status,
            handle.result,
            lambda: runtime.jobs.list(backend="broker"),
            lambda: echo.using(queue="mail", priority=1).submit(runtime),
            lambda: runtime.schedules.set("tick", echo, every=1, queue="mail"),
        ):
            with pytest.raises(UnsupportedCapability):
                refused()
        with pytest.raises(InvalidOption, match="No worker"):
            echo.using(queue="nowhere").submit(runtime)
        assert runtime.jobs.list() == []
        assert kit.assert_submitted(echo).id == handle.id


def test_an_engines_worker_decides_what_may_run_and_how_often(mixed):
    runtime, _ = mixed
    with Kit(runtime) as kit:
        runtime.tasks.submit(f"{__name__}:undecorated", queue="mail")
        assert kit.advance("1h", tolerate=ValueError) == 5


@pytest.fixture(params=["sqlite", "postgres"])
def stored(request, tmp_path):
    url = f"sqlite:///{tmp_path}/jobs.db"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_url")
    with Taskferry.from_url(url) as runtime:
        runtime.migrate()
        yield runtime


def test_over_the_runtimes_own_store(stored):
    with Kit(stored, in_memory=False, start="2040-01-01T00:00Z") as kit:
        handle = echo.using(delay="1d").submit(stored, 1)
        assert kit.advance("1d") == 1
    assert stored.get(handle.id).info().finished_at.year == 2040
    assert echo.submit(stored).info().created_at.year < 2040


def test_in_memory_leaves_a_connection_alone():
    with Kit() as kit, closing(sqlite3.connect(":memory:")) as connection:
        assert echo.using(connection=connection).submit(kit.runtime, 1).result() == 1
        assert connection.execute("SELECT * FROM sqlite_master").fetchall() == []


def test_run_jobs_runs_only_those_jobs_and_their_hooks(stored):
    other = echo.submit(stored, "other")
    workflow = Workflow("two")
    first = workflow.add_task(echo, 1, delay="1d", queue="slow")
    workflow.add_task(echo, first, delay="1d", hook=note)
    group = workflow.submit_all(stored)
    run_jobs(stored, [handle.id for handle in group])
    assert seen == [(1, "slow"), (1, "default"), State.SUCCEEDED]
    assert group[0].info().queue == "slow"
    assert other.status() is State.QUEUED


def test_run_jobs_raises_the_last_exception_after_the_hook(stored):
    handle = fail.using(hook=note).submit(stored)
    with pytest.raises(ValueError, match="attempt 2"):
        run_jobs(stored, [handle.id])
    assert seen == [State.FAILED]


PROJECT = """
import sys, pytest

def test_unrelated():
    assert "taskferry" not in sys.modules

class TestApp:
    @pytest.fixture
    def taskferry_runtime(self):
        from taskferry import Taskferry
        return Taskferry.local(allowed_modules=["math"])

    def test_taken_over(self, taskferry_kit, taskferry_runtime):
        assert taskferry_runtime.tasks.submit("math:sqrt", 4).result() == 2

def test_its_own(taskferry_kit):
    assert taskferry_kit.drain() == 0
"""


def test_the_pytest_plugin_is_installed_and_imports_nothing_unasked(tmp_path):
    (tmp_path / "test_project.py").write_text(PROJECT)
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout
    assert not (tmp_path / "taskferry.db").exists()
