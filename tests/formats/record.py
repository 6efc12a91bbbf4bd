"""Write samples of the current formats: python -m tests.formats.record. Old ones never change."""

import contextlib
import json
import re
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from taskferry import Backend, Limit, Retry, Taskferry, Workflow
from taskferry.store import schema
from taskferry.wire import envelope

from tests.formats.jobs import KEY, NOISE, VALUE, echo, refuse
from tests.support.servers import PostgresServer

SAMPLES = Path(__file__).with_name("samples")
SETTINGS = {
    "plain": {},
    "signed": {"signing_keys": [KEY], "compress": True},
    "pickled": {"signing_keys": [KEY], "serializer": "pickle"},
}


def fill(url):
    with Taskferry.from_url(url, **SETTINGS["signed"]) as runtime:
        runtime.migrate()
        echo.using(label="done").submit(runtime, VALUE)
        refuse.using(label="failed").submit(runtime)
        runtime.worker().run(burst=True)
        rules = {"retry": Retry(delay=5), "limit": Limit("few", 2, "9/s"), "timeout": 60}
        echo.using(label="queued", dedup_key="once", priority=3, **rules).submit(runtime, VALUE)
        echo.using(label="later", run_at="2100-01-01T00:00Z").submit(runtime, 1)
        echo.using(label="large").submit(runtime, NOISE)
        workflow = Workflow("pair")
        workflow.add_task(echo, workflow.add_task(echo, "first"), label="second")
        workflow.submit_all(runtime)
        runtime.schedules.set("leap", echo, "tick", cron="0 7 29 2 *", timezone="Europe/Paris")
        runtime.schedules.pause("leap")


def record_sqlite(path):
    with tempfile.TemporaryDirectory() as folder:
        fill(f"sqlite:///{folder}/jobs.db")
        with contextlib.closing(sqlite3.connect(f"{folder}/jobs.db")) as db:
            db.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 512")
            db.execute("UPDATE taskferry_jobs SET worker = 'sample' WHERE worker IS NOT NULL")
            db.execute("UPDATE taskferry_attempts SET worker = 'sample', traceback = ''")
            db.commit()
            db.execute("VACUUM INTO ?", [str(path)])


def record_postgres(path):
    with PostgresServer() as server:
        fill(url := server.create_database())
        scrub = """UPDATE taskferry_jobs SET worker = 'sample' WHERE worker IS NOT NULL;
            UPDATE taskferry_attempts SET worker = 'sample', traceback = ''"""
        subprocess.run(["psql", "--quiet", url, "--command", scrub], check=True)
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    path.write_text(re.sub(r"^(--.*|\\.*|)\n", "", dump, flags=re.M))


def record_messages(path):
    messages = {}
    for name, settings in SETTINGS.items():

        class Recorder(Backend):
            def send(self, parcel, name=name):
                (messages[name],) = parcel.bodies

        runtime = Taskferry.from_mapping({"backends": {"out": {"factory": Recorder}}, **settings})
        echo.using(max_attempts=2).submit(runtime, VALUE)
    messages["ticket"] = envelope.wrap_ticket("0123456789abcdef", "mail", 3)
    path.write_text(json.dumps(messages, indent=2) + "\n")


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    for record, name in {
        record_sqlite: f"schema{schema.VERSION}.sqlite",
        record_postgres: f"schema{schema.VERSION}.sql",
        record_messages: f"envelope{envelope.VERSION}.json",
    }.items():
        if not (SAMPLES / name).exists():
            record(SAMPLES / name)
