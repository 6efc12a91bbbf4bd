"""Starting the SDKs, and what happens when one is missing or broken."""

import importlib
import logging
import sys
from contextlib import contextmanager

import pytest
from taskferry import ConfigError, JobFailed, State, Taskferry, task
from taskferry.integrations.reporter import Reporter

from tests.integrations.sink import Sink

SCRIPT = """
import os
from taskferry import Taskferry, task
from taskferry.integrations.rollbar import RollbarMiddleware
from taskferry.integrations.sentry import SentryMiddleware

@task(max_attempts=1)
def charge(card):
    raise ValueError("declined")

@task
def fine():
    return 1

if __name__ == "__main__":
    middleware = [
        SentryMiddleware(
            include_locals=True,
            environment="staging",
            auto_enabling_integrations=False,
            shutdown_timeout=30,
        ),
        RollbarMiddleware(
            include_locals=True, environment="staging", endpoint=os.environ["SINK"] + "/rollbar/"
        ),
    ]
    runtime = Taskferry.local(middleware=middleware)
    handles = charge.submit(runtime, "4111" + "2222"), fine.submit(runtime)
    runtime.worker(processes=int(os.environ["PROCESSES"])).run(burst=True)
    print(handles[0].info().error, handles[1].result())
"""


def run_script(sink, processes=0, **env):
    (sink.folder / "script.py").write_text(SCRIPT)
    code = "import runpy; runpy.run_path('script.py', run_name='__main__')"
    done = sink.python(code, PROCESSES=str(processes), **env)
    assert done.stdout == "ValueError: declined 1\n"
    return done.stderr


def test_a_child_starts_the_sdks_from_the_middlewares_options(tmp_path):
    with Sink(tmp_path) as sink:
        run_script(sink, processes=1)
    (event,), (item,) = sink.sentry_events, sink.rollbar_items
    assert event["environment"] == item["environment"] == "staging"
    frame = event["exception"]["values"][0]["stacktrace"]["frames"][-1]
    assert "41112222" in frame["vars"]["card"]
    assert item["body"]["trace"]["frames"][-1]["locals"]["card"] == "41112222"


def test_jobs_go_on_when_the_services_refuse_reports(tmp_path):
    with Sink(tmp_path, status=500) as sink:
        run_script(sink)
    assert sink.sentry_events and sink.rollbar_items


def test_missing_credentials_are_named_once(tmp_path):
    with Sink(tmp_path) as sink:
        log = run_script(sink, SENTRY_DSN="", ROLLBAR_ACCESS_TOKEN="")
    assert log.count("Set SENTRY_DSN") == log.count("Set ROLLBAR_ACCESS_TOKEN") == 1
    assert not sink.bodies


@pytest.mark.parametrize(
    ("extra", "sdk"),
    [("sentry", "sentry_sdk"), ("rollbar", "rollbar"), ("opentelemetry", "opentelemetry")],
)
def test_a_missing_extra_is_named(monkeypatch, extra, sdk):
    module = f"taskferry.integrations.{extra}"
    monkeypatch.setitem(sys.modules, sdk, None)
    monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(ConfigError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(module)


class Broken(Reporter):
    """Fails at one stage. At "swallow", its context tries to hide the task's error."""

    def __init__(self, stage):
        super().__init__()
        self.stage = stage

    def reach(self, stage):
        if stage == self.stage:
            raise RuntimeError(f"broken at {stage}")

    def connect(self):
        self.reach("connect")

    @contextmanager
    def running(self, _):
        self.reach("enter")
        try:
            yield
        except ValueError:
            if self.stage != "swallow":
                raise
        finally:
            self.reach("exit")

    submitting = running

    def report_error(self, error):
        self.reach("error")

    def report_incident(self, incident, failure):
        self.reach("incident")

    def flush(self):
        self.reach("flush")


@task(max_attempts=1)
def parse(text):
    return int(text) or object()


@task(max_attempts=1)
async def aparse(text):
    return parse(text)


@pytest.mark.parametrize("function", [parse, aparse])
@pytest.mark.parametrize(
    "stage", ["connect", "enter", "exit", "error", "incident", "flush", "swallow"]
)
def test_a_broken_reporter_changes_no_outcome(tmp_path, caplog, stage, function):
    with Taskferry.local(tmp_path / "jobs.db", middleware=[Broken(stage)]) as runtime:
        good, bad, unsendable = (function.submit(runtime, text) for text in ("7", "x", "0"))
        runtime.worker().run(burst=True)
        assert good.result() == 7
        assert unsendable.status() is State.FAILED
        with pytest.raises(JobFailed, match="invalid literal"):
            bad.result()
    complaints = [
        record
        for record in caplog.records
        if record.name == "taskferry.integrations" and record.levelno == logging.WARNING
    ]
    assert len(complaints) == (stage != "swallow")


COMMANDS = """
import os, sys
from taskferry import Taskferry, task
from taskferry.cli.root import root
from taskferry.integrations.rollbar import RollbarMiddleware
from taskferry.integrations.sentry import SentryMiddleware

@task(max_attempts=1)
def charge(card):
    raise ValueError("declined")

sentry = SentryMiddleware(
    traces_sample_rate=1, auto_enabling_integrations=False, shutdown_timeout=30
)
runtime = Taskferry.local(
    middleware=[sentry, RollbarMiddleware(endpoint=os.environ["SINK"] + "/rollbar/")]
)
root(["--app", "__main__", *sys.argv[1:]], standalone_mode=False)
runtime.worker().run(burst=True)
"""


def test_arguments_on_the_command_line_are_not_reported(tmp_path):
    with Sink(tmp_path) as sink:
        sink.python(COMMANDS, "submit", "charge", "4111-2222")
    assert sink.sentry_spans
    assert len(sink.sentry_events) == len(sink.rollbar_items) == 1
    assert "4111-2222" not in "".join(sink.bodies)


def test_a_canarys_staged_failure_is_not_reported(tmp_path):
    with Sink(tmp_path) as sink:
        done = sink.python(COMMANDS, "submit", "taskferry.run.canary:canary", "7")
    assert "Canary 7 was delivered and retried" in done.stderr
    assert sink.sentry_events == sink.rollbar_items == []
