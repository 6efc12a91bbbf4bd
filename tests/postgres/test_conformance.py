import contextlib

import psycopg
import pytest
from taskferry.testing.conformance import Conformance, Deployment

from tests.postgres.conftest import ALLOWED, open_runtime
from tests.support.processes import starter, worker_command
from tests.support.servers import PgBouncer


class TestDirect(Conformance):
    pooled = False

    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls, postgres_server):
        with contextlib.ExitStack() as stack:
            url = postgres_server.create_database()
            stack.callback(postgres_server.drop_database, url)
            if cls.pooled:
                url = stack.enter_context(PgBouncer(url)).url
            runtime = stack.enter_context(open_runtime(url))
            runtime.migrate()
            start = stack.enter_context(starter())
            command = worker_command(url, ALLOWED, "--processes 2 --threads 2 --lease 3")
            yield Deployment(
                runtime=runtime,
                start_worker=lambda: start(command),
                connect=lambda: psycopg.connect(url),
            )


class TestBehindPgBouncer(TestDirect):
    pooled = True
