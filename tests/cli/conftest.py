import json
import os
import sys
import threading

import pytest
from click.testing import CliRunner
from taskferry import Taskferry
from taskferry.cli.root import root

from tests.cli.rig import JOBS, Shell
from tests.support.waiting import until


class Cli:
    """The command, in this process, on the folder's taskferry.db."""

    def __call__(self, *words, code=0, input=None):
        result = CliRunner().invoke(root, ["--allow", JOBS, *words], input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *words, code=0):
        return json.loads(self(*words, "--json", code=code).stdout)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in [name for name in os.environ if name.startswith("TASKFERRY_")]:
        monkeypatch.delenv(name)
    return Cli()


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    with shell.cleanup:
        yield shell


@pytest.fixture
def runtime(tmp_path):
    with Taskferry.local(tmp_path / "taskferry.db", allowed_modules=[JOBS]) as runtime:
        runtime.migrate()
        yield runtime


@pytest.fixture
def drain(runtime):
    return lambda: runtime.worker().run(burst=True)


@pytest.fixture
def gate(tmp_path):
    """The file that `jobs.hold` waits for."""
    return tmp_path / "gate"


@pytest.fixture
def serve(runtime, gate):
    """Starts a worker in a thread."""
    started = []

    def serve(**options):
        worker = runtime.worker(**options)
        started.append((worker, threading.Thread(target=worker.run)))
        started[-1][1].start()
        until(lambda: len(runtime.workers.list()) == len(started))

    yield serve
    gate.touch()
    for worker, thread in started:
        worker.stop()
        thread.join()
