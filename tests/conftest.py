"""Fixtures and settings for every test."""

import os
import signal

import hypothesis
import pytest
from taskferry.testing.conformance.harness import Log

from tests.support import servers
from tests.support.ironmq import IronServer

hypothesis.settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")

# A shell ignores Ctrl-C in its background jobs, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test, and no process it starts, may find real AWS credentials or go looking for them.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID=servers.MotoServer.access_key,
    AWS_SECRET_ACCESS_KEY=servers.MotoServer.secret_key,
    AWS_DEFAULT_REGION=servers.MotoServer.region,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """A missing server skips the test, except in CI, where it stays an error."""
    try:
        return (yield)
    except servers.MissingBinary as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))


pytest_runtest_call = pytest_runtest_setup


def _session_server(server_class):
    @pytest.fixture(scope="session")
    def fixture():
        with server_class() as server:
            yield server

    return fixture


redis_server = _session_server(servers.RedisServer)
rabbit_server = _session_server(servers.RabbitServer)
postgres_server = _session_server(servers.PostgresServer)
mongo_server = _session_server(servers.MongoServer)
moto_server = _session_server(servers.MotoServer)
iron_server = _session_server(IronServer)


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of an empty database."""
    url = postgres_server.create_database()
    yield url
    postgres_server.drop_database(url)


@pytest.fixture
def log(tmp_path):
    """Where the conformance tasks note their runs."""
    log = Log(str(tmp_path / "log"))
    yield log
    log.release()
