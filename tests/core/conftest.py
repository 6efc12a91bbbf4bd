import pytest
from taskferry import Taskferry
from taskferry.testing.conformance import TASKS

from tests.support.processes import starter, worker_command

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
    with starter() as start:
        yield lambda options="--processes 1", **popen: start(
            worker_command(db, ALLOWED, options), **popen
        )
