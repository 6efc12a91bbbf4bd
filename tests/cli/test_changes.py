"""Commands that change jobs, queues and schedules."""

import pytest

from tests.cli import jobs
from tests.cli.rig import JOBS
from tests.support.waiting import until


def test_cancel_and_requeue_by_id(cli, runtime, drain):
    done = runtime.tasks.submit(jobs.echo)
    drain()
    waiting = runtime.tasks.submit(jobs.echo)
    assert "already finished" in cli("cancel", done.id, waiting.id, code=1).stderr
    assert (done.status(), waiting.status()) == ("succeeded", "cancelled")
    assert cli.json("requeue", done.id, waiting.id, code=1) == {"requeued": 1}
    assert (done.status(), waiting.status()) == ("succeeded", "queued")
    cli("cancel", waiting.id, "0" * 16, code=3)
    assert waiting.status() == "queued"


def test_more_ids_than_one_step_takes(runtime):
    *chosen, other = runtime.tasks.map(jobs.echo, range(2501))
    assert runtime.jobs.cancel([]) == 0
    assert runtime.jobs.cancel(chosen, chosen[0], dry_run=True) == 2500
    assert (runtime.jobs.cancel(chosen), runtime.jobs.clear(chosen)) == (2500, 2500)
    assert [job.id for job in runtime.jobs.list()] == [other.id]


def test_cancel_a_running_job(cli, runtime, serve, gate):
    serve()
    held = runtime.tasks.submit(jobs.hold, str(gate))
    until(lambda: held.status() == "running")
    assert "told to stop" in cli("cancel", held.id).stderr


@pytest.mark.parametrize(
    ("words", "question", "outcome"),
    [
        ("cancel --queue later", "cancel 3 jobs", {"cancelled": 3}),
        ("requeue --queue default", "requeue 2 jobs", {"requeued": 2}),
        ("clear", "delete 2 jobs", {"deleted": 2}),
    ],
)
def test_bulk_changes_in_a_pipe_need_yes(cli, runtime, drain, words, question, outcome):
    runtime.tasks.map(jobs.fail, ["a", "b"], max_attempts=1)
    drain()
    runtime.tasks.map(jobs.echo, range(3), queue="later")
    before = runtime.jobs.stats()
    assert question in cli(*words.split(), input="y\n", code=2).stderr
    assert runtime.jobs.stats() == before
    assert cli.json(*words.split(), "--yes") == outcome


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cancel", "Say which jobs"),
        ("requeue", "Say which jobs"),
        ("clear --state queued", "Cannot clear queued jobs"),
        ("clear --before 7", "as in 7d or 7s"),
    ],
)
def test_a_doubtful_choice_is_refused(cli, runtime, words, message):
    assert message in cli(*words.split(), "--yes", code=2).stderr


def test_clear_by_age(cli, runtime):
    runtime.tasks.submit(jobs.echo).cancel()
    assert cli.json("clear", "--older-than", "7d", "-y") == {"deleted": 0}
    assert cli.json("clear", "--older-than", "0", "-y") == {"deleted": 1}


def test_pause_and_resume(cli, runtime, drain):
    handle = runtime.tasks.submit(jobs.echo, queue="mail")
    assert cli.json("pause", "mail") == {"queue": "mail", "paused": True, "changed": True}
    drain()
    assert handle.status() == "queued"
    assert "paused" in cli("stats").stdout
    assert "Did you mean 'mail'?" in cli("resume", "mial").stderr
    assert cli.json("resume", "mail")["changed"]
    drain()
    assert handle.status() == "succeeded"


def test_a_schedules_life(cli, runtime, drain):
    rule = "--cron", "0 9 * * *", "--timezone", "Asia/Tokyo"
    shown = cli("schedule", "set", "daily", f"{JOBS}:double", "21", *rule, "-q", "mail").stdout
    assert shown.count("09:00:00+09:00") == 3
    assert "09:00:00+09:00" in cli("schedule", "list").stdout
    assert cli.json("schedule", "pause", "daily")["paused"]
    assert len(cli.json("schedule", "resume", "daily")["upcoming"]) == 3
    assert cli.json("schedule", "show", "daily")["queue"] == "mail"
    handle = runtime.get(cli.json("schedule", "run", "daily")["id"])
    drain()
    assert handle.result(0) == 42
    assert cli.json("schedule", "delete", "daily") == {"deleted": "daily"}
    assert cli.json("schedule", "list") == []
    cli("schedule", "pause", "daily", code=3)


@pytest.mark.parametrize(
    "words", [[], ["--cron", "0 0 30 2 *"], ["--every", "1h", "--timezone", "Mars"]], ids=str
)
def test_a_bad_schedule_is_not_set(cli, runtime, words):
    cli("schedule", "set", "bad", f"{JOBS}:echo", *words, code=2)
    assert runtime.schedules.list() == []


def test_a_repeated_filter_is_refused(cli, runtime):
    runtime.tasks.submit(jobs.echo, queue="b")
    assert "one value" in cli("cancel", "-q", "a", "-q", "b", "--yes", code=2).stderr
    assert runtime.jobs.count(state="queued") == 1


@pytest.mark.parametrize("command", ["list", "failures", "cancel", "requeue", "clear"])
def test_a_mistyped_queue_is_pointed_out(cli, runtime, command):
    runtime.tasks.submit(jobs.echo)
    assert "Did you mean 'default'?" in cli(command, "--queue", "defualt").stderr


def test_a_trailing_comma_is_passed_over_but_a_blank_state_is_not(cli, runtime):
    assert cli.json("clear", "--state", "Failed, ") == {"deleted": 0}
    cli("clear", "--state", ",", code=2)
