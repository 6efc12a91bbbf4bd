import contextlib

import psycopg
import pytest
from taskferry import Taskferry
from taskferry.testing.conformance import TASKS

from tests.support.processes import starter, worker_command

ALLOWED = [TASKS, "tests.postgres.jobs", "tests.store.hands"]


def open_runtime(url, **keys):
    return Taskferry.from_url(url, allowed_modules=ALLOWED, **keys)


@pytest.fixture
def runtime(postgres_url):
    with open_runtime(postgres_url) as runtime:
        runtime.migrate()
        yield runtime


@pytest.fixture
def sql(postgres_url):
    """Runs a statement in a session of its own."""
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection.execute


@pytest.fixture
def connection(postgres_url):
    """The application's own."""
    with contextlib.closing(psycopg.connect(postgres_url)) as connection:
        yield connection


@pytest.fixture
def start_worker():
    """Starts the real worker command, and kills what is left of it afterwards."""
    with starter() as start:
        yield lambda url, options="--processes 1", **popen: start(
            worker_command(url, ALLOWED, options), **popen
        )
