"""Dependencies, failures and requeues, one job at a time."""

import asyncio
import sqlite3
from contextlib import closing

import psycopg
import pytest
from taskferry import (
    BackendError,
    EncodeError,
    InvalidOption,
    JobSkipped,
    State,
    Taskferry,
    TaskferryError,
    UnsupportedCapability,
    Workflow,
)

from tests.support.stores import store_of
from tests.workflows.tasks import Box, describe, double, echo, gather, unless_exists


@pytest.fixture
def fault(tmp_path):
    """`unless_exists` fails until this is unlinked."""
    (path := tmp_path / "fault").touch()
    return path


def states(group):
    return " ".join(handle.status() for handle in group)


def test_parent_results_come_in_depends_on_order(runtime, kit):
    flow = Workflow("fan")
    a, b, c = (flow.add_task(echo, value) for value in ("a", None, (1, 2)))
    last = flow.add_task(gather, depends_on=[c, a, b, a])
    by_name = flow.add_task("tests.workflows.tasks:gather", depends_on=b)
    group = flow.submit_all(runtime)
    assert states(group) == "queued queued queued waiting waiting"
    expected = [(group[c].id, (1, 2)), (group[a].id, "a"), (group[b].id, None)]
    assert list(group[last].result().items()) == expected
    assert group[by_name].result() == {group[b].id: None}


def test_steps_among_arguments_become_their_results(runtime, kit):
    flow = Workflow("arguments")
    a, b, gate = flow.add_task(double, 1), flow.add_task(double, 2), flow.add_task(echo)
    flow.add_task(echo, kwargs={"value": {"all": [a, (b, a)]}}, depends_on=gate)
    for _ in range(2):
        assert flow.submit_all(runtime).results() == [2, 4, None, {"all": [2, (4, 2)]}]


def test_a_chain_feeds_each_result_to_the_next(runtime, kit):
    chain = Workflow.chain(double, double.__module__ + ":double", double, args=[1])
    assert asyncio.run(chain.asubmit_all(runtime)).results() == [2, 4, 8]


def test_a_chain_stops_at_a_failure_whose_hook_fires_once(runtime, kit, fault):
    middle = unless_exists.using(hook=describe)
    group = Workflow.chain(echo, middle, echo, args=[str(fault)]).submit_all(runtime)
    kit.drain(tolerate=OSError)
    assert states(group) == "succeeded failed skipped"
    assert [len(handle.info().attempts) for handle in group] == [1, 2, 0]
    hooks = [job.result for job in kit.jobs(describe)]
    assert hooks == [(group[1].id, "failed", None, "out of order")]
    with pytest.raises(JobSkipped):
        group[2].result()


def test_a_hook_sees_every_kind_of_end(runtime, kit):
    flow = Workflow("ends")
    flow.add_task(echo, 7, hook=describe)
    flow.add_task(echo, expires=1, hook=describe)
    cancelled = flow.add_task(echo, hook=describe)
    flow.add_task(echo, cancelled, hook=describe)
    group = flow.submit_all(runtime)
    group[cancelled].cancel()
    kit.jump(2)
    kit.drain()
    seen = [job.result[1:3] for job in sorted(kit.jobs(describe), key=lambda job: job.result)]
    assert seen == [("succeeded", 7), ("expired", None), ("cancelled", None), ("skipped", None)]


def test_a_requeue_withdraws_the_hooks_that_have_not_started(runtime, kit):
    hooked = unless_exists.using(hook=describe)
    group = Workflow.chain(hooked, hooked, args=["missing", "missing"]).submit_all(runtime)
    group[0].cancel()
    runtime.jobs.requeue(group[0])
    kit.drain()
    ran = [job.result[:2] for job in kit.jobs(describe, state="succeeded")]
    assert ran == [(handle.id, "succeeded") for handle in group]


@pytest.mark.parametrize("end", ["failed", "cancelled", "expired"])
def test_requeueing_a_parent_resumes_only_its_branch(runtime, kit, fault, end):
    flow = Workflow("branches")
    left = flow.add_task(unless_exists, str(fault), 1, expires=10)
    right = flow.add_task(unless_exists, str(fault), 2, delay=1)
    healthy = flow.add_task(echo, 3, priority=1)
    below = [flow.add_task(double, parent) for parent in (left, right, healthy)]
    join = flow.add_task(echo, below)
    group = flow.submit_all(runtime)
    if end == "cancelled":
        group[left].cancel()
    kit.jump(11 if end == "expired" else 1)
    kit.drain(tolerate=OSError)
    assert states(group) == f"{end} failed succeeded skipped skipped succeeded skipped"
    fault.unlink()
    assert runtime.jobs.requeue(group[left]) == 1
    assert states(group) == "queued failed succeeded waiting skipped succeeded skipped"
    assert kit.drain() == 2
    runtime.jobs.requeue(group[right])
    assert kit.drain() == 3
    assert group[join].result() == [2, 4, 6]


def test_clearing_a_cancelled_parent_does_not_release_its_child(runtime, kit):
    flow = Workflow("cleared")
    parent, slow = flow.add_task(echo), flow.add_task(echo, delay="1h")
    child = flow.add_task(gather, depends_on=[parent, slow])
    group = flow.submit_all(runtime)
    group[parent].cancel()
    assert runtime.jobs.clear() == 0
    assert kit.advance("1h") == 1
    assert runtime.jobs.clear(state="cancelled") == 1
    assert (kit.advance("1d"), group[child].status()) == (0, State.SKIPPED)
    assert runtime.jobs.clear() == 2
    for table in ("edges", "workflows"):
        assert not store_of(runtime).read(
            lambda db, t=table: db.rows(f"SELECT 1 FROM taskferry_{t}")
        )


def test_results_that_a_requeue_would_need_are_not_cleared(runtime, kit, fault):
    group = Workflow.chain(echo, unless_exists, args=[str(fault)]).submit_all(runtime)
    kit.drain(tolerate=OSError)
    assert runtime.jobs.clear(state="succeeded") == 0
    fault.unlink()
    runtime.jobs.requeue(group=group.id)
    assert group.results() == [str(fault), None]


def test_a_steps_delay_and_deadline_count_from_the_submit(runtime, kit):
    flow = Workflow("times")
    parent = flow.add_task(echo, delay="10m")
    flow.add_task(echo, parent, delay="1h")
    flow.add_task(echo, parent, expires="5m")
    group = flow.submit_all(runtime)
    kit.advance("59m")
    assert states(group) == "succeeded scheduled expired"
    assert kit.advance("1m") == 1


def test_a_write_that_fails_halfway_leaves_nothing(runtime):
    store_of(runtime).write(lambda db: db.run("DROP TABLE taskferry_edges"))
    with pytest.raises(BackendError):
        Workflow.chain(echo, echo).submit_all(runtime)
    assert runtime.jobs.count() == 0


def test_a_workflow_joins_the_callers_transaction(url, runtime):
    on_sqlite = url.startswith("sqlite")
    own = sqlite3.connect(url.removeprefix("sqlite:///")) if on_sqlite else psycopg.connect(url)
    with closing(own):
        for end in (own.rollback, own.commit):
            Workflow.chain(echo, echo).submit_all(runtime, connection=own)
            end()
    assert runtime.jobs.count() == 2


def test_steps_inside_other_values(runtime, kit):
    flow = Workflow("nested")
    step = flow.add_task(double, 2)
    flow.add_task(echo, [Box(step), {step}, {step: 1}])
    assert flow.submit_all(runtime)[1].result() == [Box(4), {4}, {4: 1}]


FOREIGN = Workflow("other").add_task(echo)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ([1], {"depends_on": FOREIGN}, "same workflow"),
        ([[FOREIGN]], {}, "same workflow"),
        ([1], {"depends_on": ["3321f14c03475e13"]}, "add_task"),
        ([object()], {}, "number"),
        ([], {}, "number"),
        ([1], {"dedup_key": "k"}, "dedup_key"),
        ([1], {"connection": object()}, "submit_all"),
    ],
)
def test_one_bad_step_refuses_the_whole_workflow(taskferry_kit, args, options, message):
    flow = Workflow("bad")
    flow.add_task(echo)
    with pytest.raises(TaskferryError, match=message):
        flow.add_task(double, *args, **options)
        flow.submit_all(taskferry_kit.runtime)
    assert taskferry_kit.jobs() == []


def test_a_step_means_nothing_outside_its_workflow(taskferry_kit):
    with pytest.raises(EncodeError, match="later step"):
        taskferry_kit.runtime.tasks.submit(echo, FOREIGN)
    with pytest.raises(InvalidOption, match="not a step of"):
        Workflow.chain(echo).submit_all(taskferry_kit.runtime)[FOREIGN]
    with pytest.raises(InvalidOption, match="no steps"):
        Workflow("empty").submit_all(taskferry_kit.runtime)


@pytest.mark.parametrize(
    ("backend", "error"), [("now", UnsupportedCapability), ("b", InvalidOption)]
)
def test_steps_share_one_backend_that_has_workflows(tmp_path, backend, error):
    backends = {name: {"factory": "sqlite", "path": tmp_path / name} for name in "ab"}
    mapping = {"backends": backends | {"now": {"factory": "inline"}}, "defaults": {"task": "a"}}
    flow = Workflow("split")
    flow.add_task(echo, flow.add_task(echo), backend=backend)
    with Taskferry.from_mapping(mapping) as runtime:
        with pytest.raises(error, match="workflow"):
            flow.submit_all(runtime)
        assert runtime.jobs.count() == 0


def test_mermaid_before_and_after_the_run(runtime, kit, fault):
    flow = Workflow("drawn")
    first = flow.add_task(unless_exists, str(fault), label='say "hi"]\n<b>')
    flow.add_task(echo, first)
    title = "say #34;hi#34;#93;#10;#60;b#62;"
    assert flow.mermaid().splitlines() == [
        "flowchart LR",
        f'    step1["{title}"]',
        '    step2["tests.workflows.tasks:echo"]',
        "    step1 --> step2",
    ]
    flow.submit_all(runtime)
    kit.drain(tolerate=OSError)
    assert runtime.group("drawn").mermaid().splitlines()[1:5] == [
        f'    step1["{title}<br>failed"]:::failed',
        '    step2["tests.workflows.tasks:echo<br>skipped"]:::skipped',
        "    step1 --> step2",
        "    classDef failed fill:#fecaca,color:#111",
    ]
