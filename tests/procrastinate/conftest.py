import contextlib

import psycopg
import pytest
from procrastinate.schema import SchemaManager

from tests.support.projects import Project

APP = """
import procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo={url!r}, min_size=1))
"""
COMMAND = "procrastinate --app {module}.app worker --concurrency 8 -p 0.2"


def apply_schema(url):
    with psycopg.connect(url) as connection:
        connection.execute(SchemaManager.get_schema())


@contextlib.contextmanager
def project_on(server, folder, *, source=APP, store=None, **options):
    """With `store=True`, the store shares Procrastinate's database."""
    url = server.create_database()
    apply_schema(url)
    options = {"max_retries": 3, "lease": 2, "store": url if store is True else store, **options}
    with Project(folder, "procrastinate", source.format(url=url), COMMAND, **options) as project:
        project.url = url
        yield project
    server.drop_database(url)


@pytest.fixture
def project(postgres_server, tmp_path):
    with project_on(postgres_server, tmp_path) as project:
        yield project
