"""Every tool, on SQLite. One server is shared, so each test starts by emptying the store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from taskferry import State, Taskferry

from tests.mcp.agent import connect
from tests.support.waiting import until

APP = "tests.mcp.app"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mcp")


@pytest.fixture(scope="module")
def agent(folder):
    with connect(folder, "--app", f"{APP}:runtime", "--allow-writes") as agent:
        yield agent


@pytest.fixture(autouse=True)
def runtime(folder):
    with Taskferry.local(folder / "jobs.db", allowed_modules=[APP]) as runtime:
        runtime.jobs.cancel(state=[state for state in State if not state.finished])
        runtime.jobs.clear()
        yield runtime


def drain(runtime):
    runtime.worker().run(burst=True)


def test_tasks_are_listed_with_their_signatures(agent):
    assert agent("list_tasks", search=" TWO numbers")["tasks"] == [
        {
            "name": f"{APP}:add",
            "signature": "(a: int, b: int = 1) -> int",
            "description": "Add two numbers.",
            "defaults": {"queue": "'sums'"},
        }
    ]
    names = [task["name"] for page in agent.pages("list_tasks", limit=3) for task in page["tasks"]]
    assert names == [f"{APP}:{name}" for name in ("add", "echo", "fail", "notify", "owe")]


def test_submit_follow_and_read(agent, runtime):
    id = agent("submit_job", task="add", args=[2], kwargs={"b": 3})["id"]
    assert agent("get_result", id=id, wait=0.01) == {"id": id, "state": "queued"}
    assert "sums" in agent("explain_job", id=id[:12])["explanation"]
    drain(runtime)
    assert agent("get_result", id=id, wait=30)["result"] == "5"
    job = agent("get_job", id=f" {id[:12].upper()} ")
    assert (job["queue"], job["arguments"], job["result"]) == ("sums", "2, b=3", "5")
    assert [attempt["outcome"] for attempt in job["attempts"]] == ["succeeded"]
    stats = agent("get_stats")
    assert stats["jobs"] == stats["states"]["succeeded"] == 1
    assert stats["queues"] == [{"name": "sums", "paused": False, "states": {"succeeded": 1}}]


def test_arguments_take_the_declared_types(agent, runtime):
    call = {"task": "owe", "args": [19.99, "2030-01-31"], "kwargs": {"days": [1]}}
    id = agent("submit_job", **call)["id"]
    step = agent("submit_workflow", name="w", steps=[{"id": "a", **call}])["jobs"]["a"]
    drain(runtime)
    wanted = Decimal("19.99"), date(2030, 1, 31), (1,)
    assert runtime.get(id).result() == runtime.get(step).result() == wanted


def test_options_reach_the_job_and_not_the_task(agent, runtime):
    options = {
        "queue": "mail",
        "priority": 3,
        "max_attempts": 7,
        "timeout": "2m",
        "retry": {"delay": "1s", "unless": ["KeyError"]},
        "limit": {"key": "api", "rate": "100/m"},
        "label": "<b>hi</b>",
        "hook": "notify",
    }
    id = agent("submit_job", task=f"{APP}.echo", args=["x"], options=options)["id"]
    drain(runtime)
    job = runtime.get(id).info()
    assert (job.queue, job.priority, job.max_attempts, job.timeout) == ("mail", 3, 7, 120)
    assert (job.limit_key, job.label, job.result) == ("api", "<b>hi</b>", "x")
    assert runtime.jobs.list(task=f"{APP}:notify")[0].result == "succeeded"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"task": f"{APP}:undeclared"}, "@task"),
        ({"task": "math:sqrt", "args": [4]}, "@task"),
        ({"task": "ad"}, "@task"),
        ({"task": "add", "args": [1], "options": {"hook": f"{APP}:undeclared"}}, "@task"),
        ({"task": "owe", "args": [1, "soon"]}, "argument 2: 'soon' is not a date"),
        ({"task": "add"}, "missing a required argument"),
        ({"task": "add", "args": [1], "option": {}}, "Did you mean 'options'"),
        ({"task": "add", "args": [1], "options": {"connection": 1}}, "connection"),
        ({"task": "add", "args": [1], "options": {"delay": "soon"}}, "not a duration"),
    ],
)
def test_bad_submits_are_refused(agent, runtime, arguments, reason):
    assert reason in agent.refusal("submit_job", **arguments)
    assert runtime.jobs.count() == 0


def test_a_workflow_passes_results_on(agent, runtime):
    steps = [
        {"id": "a", "task": "add", "args": [1]},
        {"id": "b", "task": "add", "args": [{"$step": "a"}], "kwargs": {"b": {"$step": "a"}}},
        {"id": "c", "task": "echo", "args": [{"sum": [{"$step": "b"}]}]},
        {"id": "d", "task": "echo", "args": [0], "depends_on": ["c"]},
    ]
    reply = agent("submit_workflow", name="sums", steps=steps)
    assert agent("get_group", name="sums") == {
        "id": reply["group"],
        "finished": False,
        "states": {"queued": 1, "waiting": 3},
    }
    drain(runtime)
    assert agent("get_result", id=reply["jobs"]["c"])["result"] == "{'sum': [4]}"
    assert agent("get_group", name=reply["group"])["finished"]
    assert len(agent("list_jobs", group=reply["group"])["jobs"]) == 4
    assert "no job in a group" in agent.refusal("get_group", name="products")


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"id": "b", "task": f"{APP}:undeclared"}, "@task"),
        ({"id": "b", "task": "add", "options": {"hook": f"{APP}:undeclared"}}, "@task"),
        ({"id": "b", "task": "add", "args": [1], "depends_on": ["b"]}, "earlier step"),
        ({"id": "b", "task": "add", "args": [{"$step": ["a"]}]}, "earlier step"),
        ({"id": "a", "task": "add", "args": [1]}, "Two steps"),
    ],
)
def test_a_bad_step_refuses_the_whole_workflow(agent, runtime, step, reason):
    steps = [{"id": "a", "task": "add", "args": [1]}, step]
    assert reason in agent.refusal("submit_workflow", name="w", steps=steps)
    assert runtime.jobs.count() == 0


def test_failures_are_grouped_and_requeued_once_confirmed(agent, runtime):
    group = runtime.tasks.map(f"{APP}:fail", ["no", "no: redis://:hunter2@cache \x1b[2J"])
    drain(runtime)
    (failure,) = agent("list_failures")["failures"]
    assert (failure["type"], failure["count"]) == ("ValueError", 2)
    job = agent("get_job", id=group[1].id)
    assert "raise ValueError(message)" in job["traceback"]
    replies = [job, failure, agent("list_jobs"), agent("get_result", id=group[1].id)]
    assert all("redis://:***@cache" in str(reply) for reply in replies[2:])
    assert "hunter2" not in str([*replies, agent("explain_job", id=group[1].id)])

    where = {"error": "ValueError"}
    assert agent("requeue_jobs", where=where)["matching"] == 2
    assert group.counts() == {State.FAILED: 2}
    assert agent("requeue_jobs", ids=[group[0].id]) == {"requeued": 1}
    assert agent("requeue_jobs", where=where, confirm=True) == {"requeued": 1}
    assert group.counts() == {State.QUEUED: 2}


def test_cancelling(agent, runtime):
    group = runtime.tasks.map(f"{APP}:add", range(3))
    other = runtime.tasks.submit(f"{APP}:echo", 1)
    for arguments in ({}, {"where": {}}, {"ids": [other.id], "where": {"queue": "sums"}}):
        assert "Say which jobs" in agent.refusal("cancel_jobs", **arguments, confirm=True)
    assert "qeue" in agent.refusal("cancel_jobs", where={"state": "queued", "qeue": "sums"})
    assert "Cannot cancel failed" in agent.refusal("cancel_jobs", where={"state": "failed"})
    assert "no job" in agent.refusal("cancel_jobs", ids=[other.id, "0" * 16])
    assert agent("cancel_jobs", ids=[group[0].id] * 2) == {"cancelled": 1}
    assert agent("cancel_jobs", ids=[group[0].id]) == {"cancelled": 0}
    assert agent("cancel_jobs", where={"queue": "sums"})["matching"] == 2
    assert agent("cancel_jobs", where={"queue": "sums"}, confirm=True) == {"cancelled": 2}
    assert other.status() is State.QUEUED


def test_pages_are_cut_by_size_and_miss_nothing(agent, runtime):
    group = runtime.tasks.map(f"{APP}:fail", ["x" * 50_000] * 60)
    drain(runtime)
    pages = list(agent.pages("list_jobs", state=" Failed", limit=100))
    assert len(pages) > 1
    assert [job["id"] for page in pages for job in page["jobs"]] == [h.id for h in group][::-1]
    assert agent("get_job", id=group[0].id)["arguments"].endswith("…")
    assert "100" in agent.refusal("list_jobs", limit=101)


def test_a_long_result_comes_in_pages(agent, runtime):
    value = list(range(12_000))
    long, huge = runtime.tasks.map(f"{APP}:echo", [value, "y" * 3_000_000])
    drain(runtime)
    assert "".join(page["result"] for page in agent.pages("get_result", id=long.id)) == repr(value)
    assert "Only the first" in agent("get_result", id=huge.id)["note"]


def test_schedules_workers_and_paused_queues(agent, runtime):
    runtime.schedules.set("yearly", f"{APP}:add", 1, cron="0 3 1 1 *")
    runtime.jobs.pause("idle")
    worker = runtime.worker(queues=["sums"])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(worker.run)
        try:
            (listed,) = until(lambda: agent("list_workers")["workers"])
        finally:
            worker.stop()
        running.result()
    assert (listed["queues"], listed["alive"]) == (["sums"], True)
    (schedule,) = agent("list_schedules")["schedules"]
    assert (schedule["name"], schedule["task"]) == ("yearly", f"{APP}:add")
    assert agent("get_stats")["queues"] == [{"name": "idle", "paused": True, "states": {}}]
    runtime.schedules.delete("yearly")
    runtime.jobs.resume("idle")


def test_tools_say_whether_they_write(agent):
    writers = {name for name, tool in agent.tools().items() if not tool.annotations.read_only_hint}
    assert writers == {"submit_job", "submit_workflow", "cancel_jobs", "requeue_jobs"}
