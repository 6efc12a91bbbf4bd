import subprocess
import sys

import pytest
from taskferry import Taskferry, system
from taskferry.testing.conformance import TASKS

from tests.support.docs import ROOT

ALLOWED = [TASKS, "tests.core.jobs"]


@pytest.fixture
def db(tmp_path):
    return tmp_path / "jobs.db"


@pytest.fixture
def runtime(db):
    with Taskferry.local(db, allowed_modules=ALLOWED) as runtime:
        yield runtime


@pytest.fixture
def start_worker(db):
    """Starts the real worker command on `db`, and kills what is left of it afterwards."""
    started = []

    def start(options="--processes 1", **popen):
        allow = [f"--allow={module}" for module in ALLOWED]
        command = [sys.executable, "-m", "taskferry", f"--db={db}", *allow, "worker"]
        started.append(
            subprocess.Popen(
                [*command, *options.split()], cwd=ROOT, start_new_session=True, **popen
            )
        )
        return started[-1]

    yield start
    for worker in started:
        system.kill_process_group(worker.pid)
        worker.wait()
