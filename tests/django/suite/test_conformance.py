import pytest
from django.db import connection
from taskferry.testing.conformance import Conformance, Deployment
from taskferry_django import runtime

from tests.django.running import start


class TestDjangoDatabase(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls):
        def connect():
            return connection.Database.connect(**connection.get_connection_params())

        command = "-m", "django", "qcluster", "--processes=1", "--threads=4", "--lease=3s"
        return Deployment(runtime=runtime, start_worker=lambda: start(*command), connect=connect)

    @pytest.fixture
    def empty_tables(self):
        """These tests share their jobs."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def empty_afterwards(cls):
        yield
        runtime.jobs.cancel(state=["queued", "scheduled", "waiting"])
        runtime.jobs.clear()
