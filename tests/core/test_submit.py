"""Options, configuration and routes."""

import contextlib
import datetime as dt
import functools
import subprocess
import sys
from zoneinfo import ZoneInfo

import pytest
from taskferry import (
    Capability,
    ConfigError,
    InvalidArguments,
    InvalidOption,
    JobNotFound,
    Limit,
    Middleware,
    PayloadTooLarge,
    Retry,
    State,
    Taskferry,
    TaskNotFound,
    WaitTimeout,
    task,
)
from taskferry.model.failure import Failure
from taskferry.testing.conformance import tasks

from tests.core import jobs

NAMES = "timeout queue priority delay name group hook func args kwargs".split()  # noqa: SIM905


def test_parameters_named_like_options_reach_the_task(runtime):
    given = dict(zip(NAMES, range(100, 110), strict=True))
    target, rest = jobs.options_as_parameters, dict(list(given.items())[1:])
    handles = [
        target.submit(runtime, **given),
        runtime.tasks.submit(target, kwargs=given),
        runtime.tasks.submit(target, kwargs=given, delay=0),
        runtime.tasks.map(target, [100], kwargs=rest)[0],
    ]
    runtime.worker().run(burst=True)
    for handle in handles:
        job = handle.info()
        assert (job.result, job.queue, job.priority, job.timeout) == (
            [*range(100, 110)],
            "default",
            0,
            None,
        )


@pytest.mark.parametrize(("option", "field"), [("run_at", "run_at"), ("expires", "expires_at")])
def test_the_hour_that_clocks_repeat_is_two_different_moments(runtime, option, field):
    moments = [dt.datetime(2099, 10, 25, hour, 30, tzinfo=dt.UTC) for hour in (0, 1, 0)]
    for moment in moments:
        local = moment.astimezone(ZoneInfo("Europe/Paris"))
        assert (local.hour, local.minute) == (2, 30)
        job = runtime.tasks.submit(tasks.echo, "log", **{option: local}).info()
        assert getattr(job, field) == moment


def test_an_option_that_could_be_a_parameter_is_refused(runtime):
    with pytest.raises(InvalidOption, match="both a job option and a parameter"):
        runtime.tasks.submit(jobs.options_as_parameters, timeout=5)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"priorty": 1}, r"Did you mean 'priority'\?.*kwargs="),
        ({"delay": -1}, "not a duration"),
        ({"delay": "soon"}, "not a duration"),
        ({"delay": float("nan")}, "not a duration"),
        ({"run_at": dt.datetime(2030, 1, 1)}, "no time zone"),
        ({"delay": 1, "run_at": "2030-01-01T00:00Z"}, "not both"),
        ({"delay": "1h", "expires": "5m"}, "expire before it is due"),
        ({"max_attempts": 0}, "whole number"),
        ({"priority": 2**40}, "whole number"),
        ({"priority": "high"}, "whole number"),
        ({"timeout": 0}, "Leave it out"),
        ({"retry": 3}, r"Retry\(delay=5\)"),
        ({"queue": " "}, "not blank"),
        ({"label": "x" * 1000}, "limit is 255"),
        ({"dedup_key": "a\0b"}, "NUL"),
    ],
)
def test_bad_options_are_refused(runtime, options, complaint):
    with pytest.raises(InvalidOption, match=complaint):
        runtime.tasks.submit(jobs.add, 1, **options)
    assert runtime.jobs.count() == 0


@pytest.mark.parametrize(
    "delay", [5400, "5400", "90m", " 1H 30 min ", "1.5 hours", dt.timedelta(minutes=90)]
)
def test_spellings_of_a_duration(runtime, delay):
    job = runtime.tasks.submit(jobs.add, 1, delay=delay).info()
    assert (job.run_at - job.created_at).total_seconds() == pytest.approx(5400)


def test_bad_calls_are_refused_and_a_map_is_all_or_nothing(runtime):
    with pytest.raises(InvalidArguments, match="missing a required argument: 'a'"):
        runtime.tasks.submit("tests.core.jobs:add")
    with pytest.raises(PayloadTooLarge):
        runtime.tasks.map(jobs.add, [1, "x" * (17 << 20)])
    with pytest.raises(InvalidArguments, match="collection of items"):
        runtime.tasks.map(jobs.add, "abc")
    with pytest.raises(InvalidOption, match="single job"):
        runtime.tasks.map(jobs.add, [1, 2], dedup_key="k")
    with pytest.raises(InvalidOption, match="takes the runtime first"):
        jobs.typed_echo.submit("log")
    for unfindable in (lambda: 1, functools.partial(jobs.add, 1), "add"):
        with pytest.raises(TaskNotFound):
            runtime.tasks.submit(unfindable)
    assert runtime.jobs.count() == 0


def test_arguments_that_only_the_worker_can_check_are_not_retried(db, runtime):
    handle = Taskferry.local(db).tasks.submit("tests.core.jobs.add", 1, 2, 3)
    runtime.worker().run(burst=True)
    assert [attempt.error.type for attempt in handle.info().attempts] == ["InvalidArguments"]


def test_the_submit_overrides_using_which_overrides_the_task(runtime):
    @task(queue="declared", priority=1, label="declared", delay=60)
    def layered():
        return "called"

    job = runtime.tasks.submit(
        layered.using(priority=2, label="using"), label="submit", run_at="2020-01-01 00:00z"
    ).info()
    assert (job.queue, job.priority, job.label, job.state) == (
        "declared",
        2,
        "submit",
        State.QUEUED,
    )
    assert runtime.tasks.submit(layered.name).info().queue == "declared"
    assert layered() == "called"


def test_waiting_times_out_and_unknown_ids_are_not_found(runtime):
    with pytest.raises(TimeoutError, match="Is a worker running") as caught:
        runtime.tasks.submit(jobs.add, 1).result(timeout="10ms")
    assert caught.type is WaitTimeout
    for id in ("nope", "0" * 16, "' OR 1=1 --", None):
        with pytest.raises(JobNotFound):
            runtime.get(id).result()


def test_backoff_grows_to_its_cap_and_jitter_only_lengthens_it():
    exact = Retry(delay=2, factor=3, max_delay=50, jitter=False)
    assert [exact.backoff(n) for n in (1, 2, 3, 4, 10_000)] == [2, 6, 18, 50, 50]
    waits = [Retry(delay=8).backoff(1) for _ in range(200)]
    assert 8 <= min(waits) < max(waits) <= 10
    assert Retry(delay="1h", jitter=False).backoff(1) == 3600


@pytest.mark.parametrize(
    "kind", [OSError, "OSError", "builtins.ConnectionError", [KeyError, OSError]]
)
def test_retry_matches_subclasses_by_class_or_name(kind):
    failure = Failure.of(ConnectionResetError())
    assert (Retry(on=kind).covers(failure), Retry(unless=kind).covers(failure)) == (True, False)


def test_spellings_of_a_rate():
    assert {
        Limit("k", rate=rate).window
        for rate in ("100/m", " 100 / MIN", "100 per minute", "100/60s")
    } == {(100, 60)}
    for bad in ({}, {"rate": "fast"}, {"rate": "0/s"}, {"concurrency": 0}):
        with pytest.raises(InvalidOption):
            Limit("k", **bad)


SQLITE = {"main": {"factory": "sqlite"}}


@pytest.mark.parametrize(
    ("mapping", "complaint"),
    [
        ({"backend": SQLITE}, "Did you mean 'backends'"),
        ({}, "no backends"),
        ({"backends": {"main": {"factory": "sqlite", "pth": "x"}}}, "Did you mean 'path'"),
        ({"backends": {"main": {"factory": "sqllite"}}}, "Did you mean 'sqlite'"),
        ({"backends": {"main": {}}}, "no 'factory'"),
        (
            {"backends": {"main": {"factory": "sqlite", "durability": "none"}}},
            "'full' or 'process'",
        ),
        ({"backends": {"main": {"factory": "sqlite", "store": "sqlite:///x"}}}, "takes no 'store'"),
        ({"backends": SQLITE | {"b": {"factory": "inline"}}}, "which one takes jobs"),
        ({"backends": SQLITE, "defaults": {"task": "mian"}}, "Did you mean 'main'"),
        (
            {"backends": SQLITE, "routes": [{"tasks": "*", "backend": "main"}]},
            "Did you mean 'task'",
        ),
        ({"backends": SQLITE, "keep": {"queued": "1d"}}, "finished jobs"),
        ({"backends": SQLITE, "keep": {"succeded": "1d"}}, "Did you mean 'succeeded'"),
        ({"backends": SQLITE, "allowed_modules": ["myapp.*"]}, "not a module name"),
        ({"backends": SQLITE, "serializer": "pickle"}, "signing_keys"),
        ({"backends": SQLITE, "middleware": [print]}, "subclass taskferry.Middleware"),
        ({"backends": SQLITE, "middleware": ["nowhere:Thing"]}, "Cannot import"),
    ],
)
def test_bad_configuration(mapping, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Taskferry.from_mapping(mapping)


def test_a_missing_adapter_names_its_package(monkeypatch):
    from importlib import metadata

    monkeypatch.setattr(metadata, "entry_points", lambda group: metadata.EntryPoints())
    with pytest.raises(ConfigError, match="taskferry-dramatiq package"):
        Taskferry.from_mapping({"backends": {"dq": {"factory": " Dramatiq "}}})


def test_a_wrong_url_shows_no_password():
    with pytest.raises(ConfigError, match=r"mysql://me:\*\*\*@host") as caught:
        Taskferry.from_url("mysql://me:hunter2@host/db")
    assert "hunter2" not in str(caught.value)


def test_routes_and_finding_a_job_from_another_runtime(tmp_path, log):
    mapping = {
        "backends": {
            **{name: {"factory": "sqlite", "path": tmp_path / f"{name}.db"} for name in "ab"},
            "now": {"factory": "inline"},
        },
        "defaults": {"task": "a"},
        "routes": [
            {"task": "*.jobs:add", "queue": "bulk-*", "backend": "b"},
            {"queue": "bulk-*", "backend": "now"},
        ],
        "allowed_modules": [tasks.__name__, jobs.__name__],
    }
    runtime, other = Taskferry.from_mapping(mapping), Taskferry.from_mapping(mapping)
    usual, routed = (
        runtime.tasks.submit(jobs.add, 1),
        runtime.tasks.submit(jobs.add, 2, queue="bulk-1"),
    )
    forced = runtime.tasks.submit(jobs.add, 3, queue="bulk-1", backend="a")
    inline = runtime.tasks.submit(tasks.echo, log.path, 4, queue="bulk-1")
    other.worker(backend="b").run(burst=True)
    assert [other.get(h.id).status() for h in (usual, routed, forced)] == [
        "queued",
        "succeeded",
        "queued",
    ]
    assert (runtime.get(inline.id).result(), inline.supports(Capability.CANCEL)) == (4, False)
    assert [job.id for job in other.jobs.list()] == [forced.id, routed.id, usual.id]
    with pytest.raises(JobNotFound):
        other.get("0" * 16).status()


class Recorder(Middleware):
    def __init__(self, name, seen):
        self.name, self.seen = name, seen

    @contextlib.contextmanager
    def around_submit(self, submission):
        submission.headers[self.name] = "was here"
        with contextlib.suppress(PayloadTooLarge):
            yield
            self.seen.append((self.name, "submitted", list(submission.ids)))

    @contextlib.contextmanager
    def around_run(self, job):
        self.seen.append((self.name, "enter", job.headers[self.name]))
        yield
        self.seen.append((self.name, "leave", job.result))


@pytest.mark.parametrize("target", [tasks.echo, tasks.echo_async])
def test_middleware_wraps_submits_and_runs_in_order(db, log, target):
    seen = []
    runtime = Taskferry.local(
        db, allowed_modules=[tasks.__name__], middleware=[Recorder(n, seen) for n in "ab"]
    )
    handle = runtime.tasks.submit(target, log.path, 7)
    runtime.worker().run(burst=True)
    assert seen == [
        ("b", "submitted", [handle.id]),
        ("a", "submitted", [handle.id]),
        ("a", "enter", "was here"),
        ("b", "enter", "was here"),
        ("b", "leave", 7),
        ("a", "leave", 7),
    ]
    with pytest.raises(PayloadTooLarge):
        runtime.tasks.submit(target, "x" * (17 << 20))


def test_importing_taskferry_loads_no_cli_library_or_engine():
    code = "import sys, taskferry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"click", "rich", "asyncio", "dramatiq", "psycopg", "celery"} & set(loaded)


@pytest.mark.parametrize("call", [("ab", None), (1, 2), ((1,),), "ab"])
def test_submit_many_refuses_what_is_not_a_pair_of_args_and_kwargs(runtime, call):
    with pytest.raises(InvalidArguments, match="Call 1 must be a pair"):
        runtime.tasks.submit_many(tasks.echo, [(("log",), None), call])
    assert runtime.jobs.count() == 0


@pytest.mark.parametrize(
    "text", ["2030-01-31 09:00 UTC", " 2030-01-31t09:00z", "2030-01-31 10:00 +01:00"]
)
def test_spellings_of_a_moment(runtime, text):
    job = runtime.tasks.submit(jobs.add, 1, run_at=text).info()
    assert job.run_at == dt.datetime(2030, 1, 31, 9, tzinfo=dt.UTC)
