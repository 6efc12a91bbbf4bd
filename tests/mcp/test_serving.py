"""The command: what it allows, its use of stdio, and backends that have no store."""

import subprocess

from taskferry import Taskferry

from tests.mcp.agent import COMMAND, connect


def test_it_is_read_only_by_default_and_creates_no_database(tmp_path):
    with connect(tmp_path, "--db", "jobs.db", mode="legacy") as agent:
        assert all(tool.annotations.read_only_hint for tool in agent.tools().values())
        assert "There is no database" in agent.refusal("get_stats")
        assert not (tmp_path / "jobs.db").exists()
        with Taskferry.local(tmp_path / "jobs.db") as runtime:
            id = runtime.tasks.submit("shop:ship", 1).id
        assert "--allow-writes" in agent.refusal("cancel_jobs", ids=[id])
        assert "--allow-writes" in agent.refusal("submit_job", task="shop:ship")
        assert agent("get_job", id=id)["state"] == "queued"
        assert "--app" in agent("list_tasks")["note"]


def test_a_bad_app_is_a_clear_error(tmp_path):
    command = [COMMAND, "--app", "postgresql://shop:hunter2@db/shop"]
    done = subprocess.run(command, input="", cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--db" in done.stderr
    assert "hunter2" not in done.stderr


def test_inline_jobs_run_and_print_inside_the_server(tmp_path):
    with connect(tmp_path, "--app", "tests.mcp.app:inline", "--allow-writes") as agent:
        id = agent("submit_job", task="add", args=[1])["id"]
        assert agent("get_result", id=id)["result"] == "2"
        assert agent("get_job", id=id)["state"] == "succeeded"
        assert "has no store" in agent.refusal("list_jobs")
    assert "adding" in (tmp_path / "stderr").read_text()


def test_a_backend_without_state_says_so_and_prints_stay_off_the_protocol(tmp_path):
    with connect(tmp_path, "--app", "tests.mcp.noisy:runtime", "--allow-writes") as agent:
        assert agent("get_capabilities")["backends"] == {"dq": ["submit", "delay", "retry"]}
        reply = agent("submit_job", task="add", args=[1])
        assert "lacks the STATE capability" in reply["note"]
        one, many = {"id": reply["id"]}, {"ids": [reply["id"]]}
        for tool, arguments in {
            "get_stats": {},
            "list_jobs": {},
            "list_failures": {},
            "list_workers": {},
            "list_schedules": {},
            "get_group": {"name": "any"},
            "get_job": one,
            "get_result": one,
            "explain_job": one,
            "cancel_jobs": many,
            "requeue_jobs": many,
        }.items():
            assert "lacks the STATE capability" in agent.refusal(tool, **arguments)
        steps = [{"id": "a", "task": "add", "args": [1]}]
        assert "WORKFLOW" in agent.refusal("submit_workflow", name="w", steps=steps)
    printed = (tmp_path / "stderr").read_text().splitlines()
    assert printed == ["loading", "loading, below Python", "leaving"]
