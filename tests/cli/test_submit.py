"""`submit`, with arguments from the command line."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli import jobs
from tests.cli.rig import JOBS

LOCAL = {"backends": {"main": {"factory": "sqlite", "path": "taskferry.db"}}}


def submitted(cli, runtime, *words):
    return runtime.get(cli("submit", *words).stdout.strip()).info()


def test_arguments_take_the_declared_types(cli, runtime):
    words = "007", "0.10", "a/b", '{"width": 3}', "none", "-p", "queue=mine", "--queue", "jobs"
    job = submitted(cli, runtime, f"{JOBS}:typed", *words)
    assert job.args == ("007", Decimal("0.10"), Path("a/b"), jobs.Box(3), None)
    assert (job.kwargs, job.queue) == ({"queue": "mine"}, "jobs")
    job = submitted(cli, runtime, f"{JOBS}:order", "--", "-x", "-3", "2", "4 Mar 2030", "Yes")
    assert repr(job.args) == repr(("-x", -3, 2.0, date(2030, 3, 4), True))


@pytest.mark.parametrize(
    ("word", "value"),
    [("7", 7), ("007", "007"), ('"7"', "7"), ("[1, 2]", [1, 2]), ("True", True), ("a b", "a b")],
)
def test_an_undeclared_argument_is_json_or_else_text(cli, runtime, word, value):
    assert repr(submitted(cli, runtime, f"{JOBS}:echo", word).args) == repr((value,))


def test_gigqs_spelling_of_a_submit(cli, runtime):
    words = "--name n --description d --param value=1 --priority 5 --max-attempts 2 --timeout 30"
    job = submitted(cli, runtime, f"{JOBS}.echo", *words.split(), "--retry-delay", "9")
    assert (job.task, job.label, job.kwargs) == (f"{JOBS}:echo", "n: d", {"value": 1})
    assert (job.priority, job.max_attempts, job.timeout) == (5, 2, 30)


def test_options_reach_the_job(cli, runtime):
    words = f"--delay 1h --expires 2h --group g --hook {JOBS}:echo --limit-key k --limit-rate 5/m"
    job = submitted(cli, runtime, f"{JOBS}:echo", *words.split(), "--dedup-key", "once")
    assert (job.state, job.group, job.limit_key) == ("scheduled", "g", "k")
    assert job.hook == f"{JOBS}:echo"
    assert (job.expires_at - job.run_at).total_seconds() == pytest.approx(3600)
    assert cli.json("submit", f"{JOBS}:echo", "--dedup-key", "once") == {"id": job.id}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ecko", "Did you mean 'echo'?"),
        ("echo 1 2", "do not fit"),
        ("echo value=1", "put -p before value="),
        ("order --name Al", "--name labels the job"),
        ("echo -p value", "Write NAME=VALUE"),
        ("echo -p value=1 -p value=2", "given twice"),
        ("echo --delay soon", "not a duration"),
        ("echo --run-at 2030-01-31T09:00", "no time zone"),
        ("echo --limit-rate 5/m", "needs --limit-key"),
        ("echo --delimiter ;", "need --from"),
        ("order a many 1 2030-01-31", "argument 2: 'many' is not a number"),
        ("order a 1 1 01/02/2030", "could be 2030-02-01 or 2030-01-02"),
    ],
)
def test_bad_input_submits_nothing(cli, runtime, words, message):
    assert message in cli("submit", *f"{JOBS}:{words}".split(), code=2).stderr
    assert runtime.jobs.count() == 0


def test_wait_prints_the_outcome(cli, serve):
    serve()
    assert cli("submit", f"{JOBS}:double", "21", "--wait").stdout == "42\n"
    failing = "submit", f"{JOBS}:fail", "--max-attempts=1", "--wait"
    assert "ValueError: out of order" in cli(*failing, code=1).stderr
    assert cli.json(*failing, code=1)["error"]["type"] == "ValueError"


def test_wait_for_a_file_reports_failures(cli, serve):
    serve()
    Path("rows.jsonl").write_text("1\nnull\n3\n")
    words = "submit", f"{JOBS}:double", "--from", "rows.jsonl", "--max-attempts=1", "--wait"
    result = cli(*words, code=1)
    assert "2 succeeded, 1 failed" in result.stderr
    assert "\x1b" not in result.output
    assert cli.json("failures", "--group", result.stdout.strip())[0]["type"] == "TypeError"
    assert cli.json(*words, code=1)["states"] == {"succeeded": 2, "failed": 1}


def test_ways_to_name_one_of_the_apps_tasks(shell, runtime):
    shell.app(LOCAL, "@task\ndef greet(): pass")
    for name in ("greet", "app.py:greet", "./app.py:greet"):
        assert not shell.run("submit", name).stderr
    assert runtime.jobs.count(task="app:greet") == 3
    assert "Did you mean 'app:greet'?" in shell.run("submit", "gret", code=2).stderr
    assert "could not run 'ap:greet'. Did you mean" in shell.run("submit", "ap:greet").stderr
