import contextlib

import psycopg
import pytest
from taskferry.testing.conformance import Conformance, Deployment

from tests.postgres.conftest import open_runtime, worker_on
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
            yield Deployment(
                runtime=runtime,
                start_worker=lambda: worker_on(url, "--processes 2 --threads 2 --lease 3"),
                connect=lambda: psycopg.connect(url),
            )


class TestBehindPgBouncer(TestDirect):
    pooled = True
