import contextlib
import subprocess
import sys

import psycopg
import pytest
from taskferry import Taskferry, system
from taskferry.testing.conformance import TASKS

from tests.support.docs import ROOT

ALLOWED = [TASKS, "tests.postgres.jobs", "tests.store.hands"]


def open_runtime(url, **keys):
    return Taskferry.from_url(url, allowed_modules=ALLOWED, **keys)


def worker_on(url, options="--processes 2 --threads 2", **popen):
    allow = [f"--allow={module}" for module in ALLOWED]
    command = [sys.executable, "-m", "taskferry", f"--db={url}", *allow, "worker", *options.split()]
    return subprocess.Popen(command, cwd=ROOT, start_new_session=True, **popen)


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
    started = []

    def start(url, options="--processes 1", **popen):
        started.append(worker_on(url, options, **popen))
        return started[-1]

    yield start
    for worker in started:
        system.kill_process_group(worker.pid)
        worker.wait()
