import secrets
import sqlite3
import sys
from contextlib import closing
from importlib.metadata import version

import pytest
import redis
from taskferry import State, Taskferry

from tests.support.docs import ROOT
from tests.support.pages import run


@pytest.mark.parametrize("engine", ["sqlite", "dramatiq"])
def test_the_example_runs_unchanged(engine, request, tmp_path):
    broker, namespace = "", secrets.token_hex(4)
    if engine == "dramatiq":
        server = request.getfixturevalue("redis_server")
        broker = f"{server.url}?namespace={namespace}"
    output = run([sys.executable, ROOT / "examples/pipeline.py"], tmp_path, BROKER_URL=broker)

    with closing(sqlite3.connect(tmp_path / "catalogue.db")) as db:
        versions = dict(db.execute("SELECT * FROM packages"))
        needs = db.execute("SELECT requires FROM requirements WHERE package = 'taskferry'")
        assert {name for (name,) in needs} >= {"cronsim", "msgspec", "typing-extensions"}
    assert versions["pytest"] == version("pytest")
    assert f"loaded {len(versions)} packages" in output
    with Taskferry.local(tmp_path / "pipeline-jobs.db") as runtime:
        assert runtime.group("catalogue").counts() == {State.SUCCEEDED: 2 * len(versions) + 2}
    if broker:
        with redis.Redis.from_url(server.url) as client:
            assert client.keys(f"{namespace}:*")
