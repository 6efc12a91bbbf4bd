"""Finding the runtime, and checking it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli import jobs
from tests.cli.rig import JOBS
from tests.support.servers import free_port

SECRET = "s3cret-" * 5
LOCAL = {"backends": {"main": {"factory": "sqlite", "path": "jobs.db"}}}
MAIL = "@task(queue='mail')\ndef send(): ...\n"


def verdicts(report):
    return {each["subject"]: each["verdict"] for each in report["findings"]}


def test_looking_creates_no_database(cli, tmp_path):
    assert "There is no database at" in cli("stats", code=2).stderr
    cli("health", code=1)
    assert not list(tmp_path.iterdir())
    assert [cli.json("migrate")["changed"] for _ in range(2)] == [True, False]
    assert cli.json("stats")["total"] == 0


def test_migrate_postgres(cli, postgres_url):
    db = "--db", postgres_url
    assert "migrate" in cli(*db, "stats", code=5).stderr
    assert [cli.json(*db, "migrate")["changed"] for _ in range(2)] == [True, False]
    id = cli.json(*db, "submit", f"{JOBS}:double", "2")["id"]
    assert "0 jobs ahead" in cli(*db, "explain", id[:12]).stdout
    assert cli.json(*db, "replay", id) == 4
    assert cli.json(*db, "failures") == []


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("stat", 2, "Did you mean 'stats'?"),
        ("stats --db x", 2, "Put --db first"),
        ("worker --polling-interval 1", 2, "Leave out --polling-interval"),
        ("--app a --db b stats", 2, "not both"),
        ("--app nowhere:runtime stats", 2, "no module 'nowhere'"),
        (f"--app {JOBS}:echo stats", 2, "is not a Runtime"),
        ("--db notes.txt stats", 5, "not a"),
    ],
)
def test_a_wrong_start(cli, words, code, message):
    Path("notes.txt").write_text("Buy milk.\n" * 100)
    assert message in cli(*words.split(), code=code).stderr


def test_a_flag_outranks_the_environment(cli, monkeypatch):
    monkeypatch.setenv("TASKFERRY_APP", "nowhere:runtime")
    assert cli.json("--db", "other.db", "migrate")["stores"][0].endswith("other.db")


def test_no_password_is_shown(cli):
    url = f"postgresql://me:{SECRET}@127.0.0.1:{free_port()}/jobs"
    for words, code in [
        (["--db", url, "stats"], 5),
        (["--db", url, "health", "--json"], 1),
        (["--db", url.replace("postgresql", "postgrass"), "stats"], 2),
        (["--db", f"host=127.0.0.1 password={SECRET}", "migrate"], 2),
        (["--app", url, "stats"], 2),
        ([url, "stats"], 2),
        (["stats", url], 2),
        (["--db", url.replace("://", ":/"), "stats"], 2),
        (["--db", url.partition("://")[2], "migrate"], 2),
    ]:
        assert SECRET not in cli(*words, code=code).output


@pytest.mark.parametrize("slip", ["Taskfery.local(", "Taskferry.local(,"])
def test_an_app_that_cannot_load_shows_no_key(shell, slip):
    shell.app(LOCAL, f"{slip}signing_keys=[{SECRET!r}])")
    error = shell.run("stats", code=2).stderr
    assert "line 3" in error
    assert SECRET not in error


def test_health(cli, runtime, serve):
    assert cli("health").stdout == "ok\n"
    cli("health", "--local", code=1)
    runtime.tasks.submit(jobs.echo, queue="mail")
    serve(queues=["other"])
    assert verdicts(cli.json("health", code=1)) == {"queue mail": "problem"}
    cli("health", "--local")
    cli("pause", "mail")
    assert cli.json("health", "-q", "other") == {"ok": True, "findings": []}
    cli("health", "-q", "third", code=1)


def test_doctor_live(shell):
    shell.app(LOCAL | {"signing_keys": [SECRET]}, MAIL)
    assert verdicts(shell.json("doctor", code=1))["backend main"] == "problem"
    shell.run("migrate")
    shell.start("worker", "--processes=1", "--queue=mail")
    report = shell.json("doctor", "--live")
    assert verdicts(report)["canary main/mail"] == "ok"
    lost = shell.run("doctor", "--live", "--queue=other", "--timeout=0.1", code=1).stdout
    assert "No worker is serving queue 'other'" in lost
    assert SECRET not in f"{report}{lost}"
    assert shell.json("stats")["total"] == 0


def test_a_backend_without_state_says_so(cli, tmp_path):
    broker = f"redis://:{SECRET}@127.0.0.1:{free_port()}"
    mapping = {"backends": {"dq": {"factory": "dramatiq", "broker": broker}}}
    source = f"import taskferry\nruntime = taskferry.Taskferry.from_mapping({mapping})"
    (tmp_path / "stateless.py").write_text(source)
    commands = ["list", "stats", "failures", "monitor", "workers", "info", "health", "clear"]
    commands += ["pause q", "schedule list", f"submit {JOBS}:echo --wait", "cancel -q q"]
    commands += [f"{name} {'a' * 32}" for name in ("status", "explain", "replay", "requeue")]
    for command in commands:
        error = cli("--app", "stateless", *command.split(), code=6).stderr
        assert "STATE" in error, command
        assert "store" in error, command
    assert SECRET not in cli("--app", "stateless", "submit", f"{JOBS}:echo", code=5).stderr


def test_dramatiqs_worker_carries_a_canary(shell, redis_server):
    broker = f"{redis_server.url}?namespace=cli-canary"
    backend = {"factory": "dramatiq", "broker": broker, "store": "sqlite:///jobs.db"}
    shell.app({"backends": {"dq": backend}}, MAIL)
    assert "has no --burst" in shell.run("worker", "--burst", code=2).stderr
    shell.run("migrate")
    shell.start("worker", "--processes=1")
    assert verdicts(shell.json("doctor", "--live", "--timeout=80"))["canary dq/mail"] == "ok"


@pytest.mark.parametrize(
    "words", ["stats", "submit a:b", "--allow os worker --burst --processes 0"]
)
def test_everyday_commands_import_little(shell, runtime, words):
    command = [sys.executable, "-X", "importtime", "-m", "taskferry", *words.split()]
    done = subprocess.run(command, cwd=shell.folder, env=shell.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"rich.console", "importlib.metadata", "asyncio", "watchfiles", "csv"}
