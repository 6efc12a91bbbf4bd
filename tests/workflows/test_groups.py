"""Maps and named groups."""

import pytest
from taskferry import JobCancelled, JobFailed, JobNotFound, State, Workflow

from tests.workflows.tasks import double, echo, in_reverse


def test_results_come_in_submission_order_and_a_failure_raises(runtime, log):
    group = runtime.tasks.map(in_reverse, range(4), {"log": log.path, "last": 3})
    mixed = runtime.tasks.map(double, [1, None, 3], max_attempts=1)
    runtime.worker(threads=4).run(burst=True)
    ends = [log.beside(number).events()[0]["at"] for number in range(4)]
    assert ends == sorted(ends, reverse=True)
    assert group.results(0) == [0, 1, 2, 3]
    with pytest.raises(JobFailed, match="TypeError"):
        mixed.results(0)
    assert mixed.wait(0) == {State.SUCCEEDED: 2, State.FAILED: 1}


def test_finding_a_group_by_id_or_name(runtime, kit):
    mapped = runtime.tasks.map(double, [1, 2])
    runtime.tasks.submit(echo, "first", group="batch")
    runtime.tasks.map(echo, ["second", "third"], group="batch")
    old, new = (Workflow.chain(echo, double, args=[n], name="etl") for n in (1, 5))
    old_id = old.submit_all(runtime).id
    new.submit_all(runtime)
    assert runtime.group("etl").counts() == {State.QUEUED: 1, State.WAITING: 1}
    found = {name: runtime.group(name).results() for name in (mapped.id, "batch", "etl", old_id)}
    assert list(found.values()) == [[2, 4], ["first", "second", "third"], [5, 10], [1, 2]]
    assert runtime.tasks.map(echo, []).results() == []
    with pytest.raises(JobNotFound, match="no group"):
        runtime.group("missing")


def test_cancelling_a_group_cancels_what_is_left_and_it_can_be_requeued(runtime, kit):
    flow = Workflow("half")
    slow = flow.add_task(double, flow.add_task(echo, 1), delay="1h")
    flow.add_task(double, flow.add_task(double, slow))
    group = flow.submit_all(runtime)
    kit.drain()
    assert group.cancel() == 3
    assert (kit.advance("1d"), group.counts()) == (0, {State.SUCCEEDED: 1, State.CANCELLED: 3})
    with pytest.raises(JobCancelled):
        group.results()
    assert runtime.jobs.requeue(group) == 3
    assert group.results() == [1, 2, 4, 8]
