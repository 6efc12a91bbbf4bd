import pytest
from starlette.testclient import TestClient
from taskferry import Taskferry
from taskferry_web import create_app

TOKEN = "dummy-token-0123456789"


def client_of(runtime, peer="127.0.0.1", **options):
    """Requests go straight to the app, so `peer` is only what the app is told."""
    return TestClient(
        create_app(runtime, **options),
        base_url="http://127.0.0.1:8765",
        client=(peer, 50_000),
        headers={"Origin": "http://127.0.0.1:8765"},
    )


@pytest.fixture
def runtime(tmp_path):
    with Taskferry.local(tmp_path / "jobs.db") as runtime:
        yield runtime


@pytest.fixture(params=["sqlite", "postgres"])
def any_runtime(request, runtime):
    if request.param == "sqlite":
        yield runtime
        return
    with Taskferry.from_url(request.getfixturevalue("postgres_url")) as runtime:
        runtime.migrate()
        yield runtime
