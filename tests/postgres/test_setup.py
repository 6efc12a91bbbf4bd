"""URLs, migrations, and the errors of a first day."""

import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from taskferry import BackendError, ConfigError, SchemaError, State, Taskferry

from tests.postgres.conftest import open_runtime
from tests.store.hands import TASK, store_of
from tests.support.servers import PostgresServer, free_port

PASSWORD = PostgresServer.password


def refusal(url, kind):
    with pytest.raises(kind) as caught, open_runtime(url) as runtime:
        runtime.tasks.submit(TASK)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    "rest",
    [
        f"me:{PASSWORD}@127.0.0.1:port/jobs",
        f"me:{PASSWORD}@127.0.0.1:1/jobs?colour=red",
        f"me:{PASSWORD}%zz@127.0.0.1:1/jobs",
        f"me:a@{PASSWORD}@127.0.0.1:1/jobs",
        f"me:1/{PASSWORD}@127.0.0.1:1/jobs",
        f"me:{PASSWORD}@[::1/jobs",
    ],
)
def test_a_malformed_url(rest):
    assert "%40" in refusal(f"postgresql://{rest}", ConfigError)


def test_a_server_that_is_down():
    where = f"127.0.0.1:{free_port()}/jobs"
    message = refusal(f"postgresql://me:{PASSWORD}@{where}", BackendError)
    assert where in message and "server is running" in message


def test_a_server_that_never_answers_is_tried_once():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"postgresql://me:{PASSWORD}@127.0.0.1:{mute.getsockname()[1]}/?connect_timeout=2"
        assert "timeout" in refusal(url, BackendError)
        mute.setblocking(False)
        mute.accept()[0].close()
        with pytest.raises(BlockingIOError):
            mute.accept()


def test_a_wrong_password_or_database(postgres_server):
    url = postgres_server.url
    assert "authentication failed" in refusal(url.replace(PASSWORD, "s3cret"), BackendError)
    assert "does not exist" in refusal(f"{url}_typo", BackendError)


def test_a_missing_or_newer_schema(postgres_url, sql):
    assert "taskferry migrate" in refusal(postgres_url, SchemaError)
    with open_runtime(postgres_url) as runtime:
        runtime.migrate()
        sql("UPDATE taskferry_meta SET version = version + 1")
        assert "Upgrade Taskferry" in refusal(postgres_url, SchemaError)
        with pytest.raises(SchemaError):
            runtime.migrate()
        sql("DROP TABLE taskferry_jobs")
        with pytest.raises(SchemaError, match="taskferry_jobs"):
            runtime.tasks.submit(TASK)


def test_a_worker_says_to_migrate(postgres_url, start_worker):
    worker = start_worker(postgres_url, stderr=subprocess.PIPE, text=True)
    _, errors = worker.communicate(timeout=60)
    assert worker.returncode and "taskferry migrate" in errors
    assert PASSWORD not in errors and "Traceback" not in errors


def test_migrations_race_and_repeat(postgres_url):
    def migrate(_):
        with open_runtime(postgres_url) as runtime:
            return runtime.migrate(), runtime.tasks.submit(TASK).id

    with ThreadPoolExecutor(6) as pool:
        changed, jobs = zip(*pool.map(migrate, range(12)), strict=True)
    assert changed.count(True) == 1
    with open_runtime(postgres_url) as runtime:
        assert {job.id for job in runtime.jobs.list()} == set(jobs)


def test_ordinary_spellings(runtime, postgres_url, postgres_server):
    rest = postgres_url.partition("://")[2]
    words = f"host=127.0.0.1 port={postgres_server.port} dbname={rest.partition('/')[2]}"
    words += f" user={postgres_server.user} password={PASSWORD}"
    for url in (f"postgres://{rest}", f" PostgreSQL+psycopg://{rest}\n", words):
        with Taskferry.from_mapping({"backends": {"a": {"factory": "postgres", "url": url}}}) as it:
            assert store_of(it).identity == store_of(runtime).identity


def test_text_stays_text(runtime):
    text = "'; DROP TABLE x; -- {ids} $1 ? %s \\ \"é😀"
    options = dict.fromkeys(("label", "group", "dedup_key"), text)
    job = runtime.tasks.submit(TASK, text, **options).info()
    assert (job.label, job.group, list(job.args)) == (text, text, [text])
    assert runtime.jobs.count(group=text) == 1


def test_routes_and_ids_from_another_process(runtime, postgres_url, tmp_path):
    mapping = {
        "backends": {
            "file": {"factory": "sqlite", "path": str(tmp_path / "jobs.db")},
            "fleet": {"factory": "postgres", "url": postgres_url},
        },
        "defaults": {"task": "file"},
        "routes": [{"queue": "big-*", "backend": "fleet"}],
        "allowed_modules": ["taskferry.testing.conformance.tasks"],
    }
    echo, log = "taskferry.testing.conformance.tasks:echo", str(tmp_path / "log")
    with Taskferry.from_mapping(mapping) as both:
        small = both.tasks.submit(echo, log, "small")
        big = both.tasks.submit(echo, log, "big", queue="big-reports")
        assert [job.id for job in runtime.jobs.list()] == [big.id]
        both.worker(backend="fleet").run(burst=True)
        assert small.status() is State.QUEUED
        both.worker().run(burst=True)
    script = f"""
import sys, taskferry
runtime = taskferry.Taskferry.from_mapping({mapping!r})
print(*(runtime.get(id).result(0) for id in sys.argv[1:]))
"""
    output = subprocess.check_output([sys.executable, "-c", script, small.id, big.id], text=True)
    assert output == "small big\n"
