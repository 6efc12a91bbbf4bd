"""Fixtures for tests that hold on SQLite and on PostgreSQL alike."""

import sys
from datetime import UTC, datetime

import pytest
from taskferry import Taskferry
from taskferry.testing import Kit
from taskferry.testing.conformance import TASKS

from tests.support.processes import starter

ALLOWED = [TASKS, "tests.workflows.tasks", "tests.schedules.tasks"]
START = datetime(2030, 1, 1, tzinfo=UTC)

_WORKER = """
import sys
from taskferry import Taskferry

Taskferry.from_url(sys.argv[1], allowed_modules=sys.argv[2:]).worker(threads=2, lease=60).run()
"""


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/jobs.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def runtime(url):
    with Taskferry.from_url(url, allowed_modules=ALLOWED) as runtime:
        runtime.migrate()
        yield runtime


@pytest.fixture
def kit(runtime):
    """The runtime's own database, on a virtual clock."""
    with Kit(runtime, start=START, in_memory=False) as kit:
        yield kit


@pytest.fixture
def start_worker(url, runtime):
    """Starts a worker in a process of its own, and kills it afterwards."""
    with starter() as start:
        yield lambda: start([sys.executable, "-c", _WORKER, url, *ALLOWED])


def store_of(runtime):
    return runtime.backends.stored[0].store
