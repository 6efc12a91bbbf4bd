"""Data that any release has stored must open in this one."""

import json
import shutil
from datetime import UTC, datetime

import psycopg
import pytest
from taskferry import Dispatcher, State, Taskferry
from taskferry.store import schema
from taskferry.wire import envelope

from tests.formats import jobs
from tests.formats.record import SAMPLES, SETTINGS

SCHEMAS = range(1, schema.VERSION + 1)


def check_store(url):
    with Taskferry.from_url(url, **SETTINGS["signed"]) as runtime:
        runtime.migrate()
        found = {job.label: runtime.get(job.id) for job in runtime.jobs.list()}
        assert found["done"].result() == jobs.VALUE
        assert str(found["failed"].info().error) == "ValueError: no"
        assert jobs.echo.using(dedup_key="once").submit(runtime, 0) == found["queued"]
        (upcoming,) = runtime.schedules.upcoming("leap", 1, after="2030-01-01T00:00Z")
        assert upcoming == datetime(2032, 2, 29, 6, tzinfo=UTC)
        tick = runtime.schedules.run_now("leap")
        runtime.worker().run(burst=True)
        assert found["queued"].result() == jobs.VALUE
        assert found["large"].result() == jobs.NOISE
        assert found["second"].result() == "first"
        assert found["later"].status() is State.SCHEDULED
        assert tick.result() == "tick"


@pytest.mark.parametrize("version", SCHEMAS)
def test_a_sqlite_file_opens_whole(version, tmp_path):
    shutil.copy(SAMPLES / f"schema{version}.sqlite", tmp_path / "jobs.db")
    check_store(f"sqlite:///{tmp_path}/jobs.db")


@pytest.mark.parametrize("version", SCHEMAS)
def test_a_postgres_database_opens_whole(version, postgres_url):
    with psycopg.connect(postgres_url) as db:
        db.execute((SAMPLES / f"schema{version}.sql").read_text())
    check_store(postgres_url)


@pytest.mark.parametrize("version", range(1, envelope.VERSION + 1))
def test_queued_messages_run(version):
    messages = json.loads((SAMPLES / f"envelope{version}.json").read_text())
    for name, settings in SETTINGS.items():
        jobs.seen.clear()
        Dispatcher("sample", runtime=Taskferry.local(**settings)).dispatch(messages[name])
        assert jobs.seen == [jobs.VALUE]
    ticket = envelope.unwrap(messages["ticket"])
    assert (ticket.store, ticket.queue, ticket.number) == ("0123456789abcdef", "mail", 3)
