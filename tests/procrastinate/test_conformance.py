import psycopg
import pytest
from taskferry.testing.conformance import Conformance

from tests.procrastinate.conftest import project_on


class TestProcrastinate(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls, postgres_server, tmp_path_factory):
        with project_on(postgres_server, tmp_path_factory.mktemp("project")) as project:
            yield project.deployment(lambda: psycopg.connect(project.url))
