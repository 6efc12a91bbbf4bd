"""Commands that only look."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from taskferry import Limit, Retry, Workflow

from tests.cli import jobs
from tests.support.waiting import until


def test_status_and_result(cli, runtime, drain):
    good = runtime.tasks.submit(jobs.echo, {date(2030, 1, 31): (1.5, float("inf"))}).id
    bad = runtime.tasks.submit(jobs.fail, max_attempts=2, retry=Retry(delay=0)).id
    assert "has not finished" in cli("result", good, code=4).stderr
    cli("result", good, "--timeout", "10ms", code=4)
    drain()
    assert cli.json("result", good) == {"2030-01-31": [1.5, "inf"]}
    assert "ValueError: out of order" in cli("result", bad, code=1).stderr
    assert "Traceback" in cli("status", bad).stdout
    assert [each["outcome"] for each in cli.json("status", bad)["attempts"]] == ["failed"] * 2
    assert "2030-01-31" in cli.json("status", good)["arguments"]


def test_a_groups_results_come_in_order(cli, runtime, drain):
    group = runtime.tasks.map(jobs.echo, ["a,b\r\nc", 2])
    drain()
    assert cli("result", "--group", group.id).stdout_bytes == b"a,b\r\nc\n2\n"


@pytest.mark.parametrize("command", ["status", "result", "explain", "replay", "cancel", "requeue"])
def test_ids_may_be_cut_short(cli, runtime, command):
    first, second = runtime.tasks.map(jobs.echo, [1, 2])
    if command == "requeue":
        first.cancel()
    assert "Several jobs start with" in cli(command, first.id[:2], code=2).stderr
    assert "There is no job 'f00'" in cli(command, "f00", code=3).stderr
    assert not second.id.startswith(first.id[:14])
    cli(command, f" {first.id[:14].upper()} ", code=4 if command == "result" else 0)


def test_list_filters_and_pages(cli, runtime, drain):
    done = runtime.tasks.submit(jobs.echo).id
    drain()
    later = [each.id for each in runtime.tasks.map(jobs.echo, range(3), queue="mail")][::-1]

    def listed(*words):
        return cli("list", "--ids", *words).stdout.split()

    assert listed() == [*later, done]
    assert listed("--status", "Completed") == [done]
    assert listed("--status", "pending") == listed("-q", "mail") == later
    assert listed("-n", "2", "--after", later[1]) == [later[2], done]
    assert f"--after {later[1]}" in cli("list", "-n", "2").stderr
    assert cli.json("list", "--state", "failed,running") == []
    assert "Did you mean 'failed'?" in cli("list", "--state", "faild", code=2).stderr


def test_overviews(cli, runtime, serve, gate):
    serve()
    runtime.tasks.submit(jobs.echo).wait(30)
    held = runtime.tasks.submit(jobs.hold, str(gate))
    until(lambda: held.info().progress)
    assert "1 of 4 holding" in cli("list").stdout
    assert cli("stats").stdout.split("\n")[1].split() == ["default", "0", "1", "1", "0", "2"]
    assert cli.json("stats")["queues"]["default"]["running"] == 1
    (worker,) = cli.json("workers")
    assert worker["running"] == [held.id]
    assert worker["id"] in cli("monitor").stdout
    assert worker["id"] in cli("workers").stdout
    assert cli.json("monitor")["workers"][0]["id"] == worker["id"]
    assert cli.json("info")["succeeded_in_24_hours"] == 1
    assert "timeout" in cli.json("capabilities")["sqlite"]


def test_failures_are_grouped_and_requeued_by_cause(cli, runtime, drain):
    runtime.tasks.map(jobs.fail, ["a", "b"], max_attempts=1)
    runtime.tasks.submit(jobs.fail, "c", "KeyError", max_attempts=1)
    drain()
    groups = cli.json("failures")
    assert [(each["type"], each["count"]) for each in groups] == [
        ("ValueError", 2),
        ("KeyError", 1),
    ]
    choice = "--task", groups[0]["task"], "--error", "ValueError"
    assert cli.json("requeue", *choice, "--yes") == {"requeued": 2}
    assert "KeyError: 'c'" in cli("failures").stdout
    assert "ValueError" not in cli("failures").stdout


class TestExplain:
    @pytest.fixture
    def why(self, cli):
        return lambda handle: cli("explain", handle.id).stdout

    def test_no_worker_on_a_paused_queue(self, cli, runtime, serve):
        serve(queues=["other"])
        _, second = runtime.tasks.map(jobs.echo, [1, 2], queue="mail")
        cli("pause", "mail")
        assert cli.json("explain", second.id)["reasons"] == [
            "It is ready, with 1 job ahead of it on queue 'mail'.",
            "Queue 'mail' is paused. Resume it to let its jobs run.",
            "No worker is serving queue 'mail'. Start one.",
        ]

    def test_parents(self, why, runtime, drain):
        flow = Workflow("flow")
        root = flow.add_task(jobs.fail, max_attempts=1)
        flow.add_task(jobs.echo, flow.add_task(jobs.echo, root))
        first, second, third = flow.submit_all(runtime)
        assert f"waiting for its parents: {first.id}" in why(second)
        drain()
        assert "failed after 1 attempt, with ValueError" in why(first)
        assert f"skipped, because step {first.id}" in why(third)

    def test_delay_and_backoff(self, why, runtime, serve):
        serve()
        assert "delayed until" in why(runtime.tasks.submit(jobs.echo, delay="1h"))
        retried = runtime.tasks.submit(jobs.fail, retry=Retry(delay="1h"))
        until(lambda: retried.info().error)
        assert "backing off before a retry" in why(retried)
        assert "ValueError: out of order" in why(retried)

    def test_a_limit_and_busy_workers(self, why, runtime, serve, gate):
        serve()
        limit = Limit("api", concurrency=1)
        first, second = runtime.tasks.map(jobs.hold, [str(gate)] * 2, limit=limit)
        until(lambda: first.status() == "running")
        assert "is running on worker" in why(first)
        assert "the limit 'api' (1 at once), which has 1 job running" in why(second)
        assert "Every slot" in why(runtime.tasks.submit(jobs.echo))

    def test_a_rate(self, why, runtime, serve):
        serve()
        _, second = runtime.tasks.map(jobs.echo, [1, 2], limit=Limit("api", rate="1/h"))
        until(lambda: "(a rate of 1/h), which will allow another in " in why(second))

    def test_a_lost_worker(self, why, runtime):
        handle = runtime.tasks.submit(jobs.echo)
        with closing(sqlite3.connect("taskferry.db")) as db, db:
            db.execute("UPDATE taskferry_jobs SET state = 'running', attempt = 1, started_at = 1")
        handle.cancel()
        assert "lease has run out" in why(handle)
        assert "asked to stop" in why(handle)

    def test_endings(self, why, runtime, drain):
        done, cancelled = runtime.tasks.map(jobs.echo, [1, 2])
        late = runtime.tasks.submit(jobs.echo, expires="2020-01-01T00:00Z")
        cancelled.cancel()
        assert "so it will expire" in why(late)
        drain()
        assert "It succeeded" in why(done)
        assert "It was cancelled" in why(cancelled)
        assert "did not start before" in why(late)


def test_replay_leaves_the_record_alone(cli, runtime, drain, gate):
    handle = runtime.tasks.submit(jobs.needs, str(gate), max_attempts=1)
    drain()
    before = handle.info()
    assert "FileNotFoundError" in cli("replay", handle.id, code=1).stderr
    gate.write_text("here")
    assert cli.json("replay", handle.id) == ["here", 1]
    assert handle.info() == before


def test_replay_of_a_step_gets_its_parents_results(cli, runtime, drain):
    flow = Workflow("flow")
    flow.add_task(jobs.double, flow.add_task(jobs.echo, 21))
    _, step = flow.submit_all(runtime)
    assert "until all its parents" in cli("replay", step.id, code=2).stderr
    drain()
    assert json.loads(cli("replay", step.id).stdout) == 42


def test_passwords_in_a_jobs_text_are_masked(cli, runtime, drain):
    id = runtime.tasks.submit(jobs.fail, "no redis://:hunter2@cache", max_attempts=1).id
    drain()
    reports = [cli("list"), cli("failures"), cli("status", id), cli("explain", id)]
    for report in [*reports, cli("result", id, code=1)]:
        assert "redis://:***@cache" in report.output
        assert "hunter2" not in report.output
    assert "hunter2" in cli.json("status", id)["arguments"]


def test_a_page_of_json_says_that_there_are_more(cli, runtime):
    *_, newest = runtime.tasks.map(jobs.echo, [1, 2])
    page = cli("list", "--ids", "--json", "--limit", "1")
    assert json.loads(page.stdout) == [newest.id]
    assert "There are more" in page.stderr


@pytest.mark.parametrize("command", ["status", "explain", "result"])
def test_a_groups_id_is_told_from_a_missing_job(cli, runtime, command):
    group = runtime.tasks.map(jobs.echo, [1, 2])
    assert "list --group" in cli(command, group.id, code=3).stderr


def test_a_replays_traceback_starts_in_the_task(cli, runtime):
    error = cli("replay", runtime.tasks.submit(jobs.fail).id, code=1).stderr
    assert error.count('File "') == 1


def test_another_queues_word_for_a_command_leads_to_ours(cli):
    assert "taskferry requeue" in cli("retry", code=2).stderr
