"""One Django project, on the database that SUITE_DATABASE names."""

import json
import os
import tempfile
from contextlib import ExitStack
from functools import partial

import django
import pytest
from django.core.management import call_command
from django.db import connection
from taskferry.testing import Kit
from taskferry_django import runtime

from tests.django.running import postgres_settings, started
from tests.support.servers import PostgresServer

_cleanup = ExitStack()
if os.environ["SUITE_DATABASE"] == "postgres":
    SERVER = _cleanup.enter_context(PostgresServer())
    DATABASE = postgres_settings(SERVER.create_database())
else:
    SERVER = None
    _folder = _cleanup.enter_context(tempfile.TemporaryDirectory())
    DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{_folder}/db.sqlite3"}
os.environ["SUITE_SETTINGS"] = json.dumps({"DATABASES": {"default": DATABASE}})
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.django.suite.settings"
django.setup()
call_command("migrate", run_syncdb=True, verbosity=0)

collect_ignore = ["test_django_tasks.py"] * (django.VERSION < (6, 0))


def pytest_unconfigure():
    runtime.close()
    _cleanup.close()


@pytest.fixture
def server():
    return SERVER or pytest.skip("It needs a database server.")


@pytest.fixture(autouse=True)
def empty_tables():
    yield
    with connection.cursor() as cursor:
        for table in ("jobs", "payloads", "attempts", "edges", "workflows", "schedules"):
            cursor.execute(f"DELETE FROM taskferry_{table}")
        cursor.execute("DELETE FROM shop_note")


@pytest.fixture
def kit():
    with Kit(runtime, start="2030-01-31T06:00:00+00:00", in_memory=False) as kit:
        yield kit


@pytest.fixture(scope="session")
def qcluster():
    """A context manager for a real worker. Keywords are settings of its database."""

    def start(*arguments, command=("-m", "django"), **database):
        settings = json.dumps({"DATABASES": {"default": DATABASE | database}})
        return started(*command, "qcluster", *arguments, SUITE_SETTINGS=settings)

    return partial(start, "--verbosity=0")
