"""The conformance tests. Each proves a capability if it is listed, and its refusal if not."""

import asyncio
import contextlib
import datetime as dt
import decimal
import itertools
import re
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from taskferry import (
    Capability,
    EncodeError,
    InvalidOption,
    JobCancelled,
    JobFailed,
    JobNotFound,
    JobSkipped,
    Limit,
    Progress,
    Retry,
    State,
    TaskNotAllowed,
    UnsupportedCapability,
    Workflow,
)
from taskferry.testing.conformance import QUEUES, TASKS, tasks
from taskferry.testing.conformance.harness import Deployment, Log, Stage

_AT_ONCE = Retry(delay=0)
# Clocks of servers and processes may differ by this much.
_SLACK = 0.05

_VALUES = [
    {1: "a", (2, 3): None},
    (1, [2, (3,)]),
    {7},
    b"\x00\xff",
    decimal.Decimal("1.10"),
    uuid.UUID(int=5),
    dt.date(2030, 2, 28),
    dt.datetime(2030, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))),
    float("nan"),
    -0.0,
    1e16,
    2**70,
    "\x00 \ud800 é \U0001f6a2",
    State.QUEUED,
]


def _lacks(stage: Stage, capability: Capability, *uses: Callable[[], object]) -> bool:
    """If the capability is not listed, check that each use of it is refused."""
    if stage.has(capability):
        return False
    for use in uses:
        with pytest.raises(UnsupportedCapability, match=r"Use a .*backend"):
            use()
    return True


class Conformance:
    """Subclass this, and add a class-scoped fixture named `deployment`."""

    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls, deployment: Deployment) -> Iterator[Stage]:
        stage = Stage(deployment)
        yield stage
        stage.kill()

    @pytest.fixture
    def log(self, tmp_path: Path) -> Iterator[Log]:
        log = Log(str(tmp_path / "log"))
        yield log
        log.release()

    # First, because it needs a backlog, and no worker has been started yet.
    def test_priority(self, stage: Stage, log: Log) -> None:
        submit = stage.runtime.tasks.submit
        if _lacks(stage, Capability.PRIORITY, lambda: submit(tasks.echo, log.path, priority=1)):
            return
        stage.kill()
        for value, priority in [("low", -1)] * 12 + [("usual", None)] * 12 + [("high", 5)] * 12:
            submit(tasks.echo, log.path, value, 0.02, priority=priority)
        order = [event["value"] for event in stage.until(lambda: log.events(least=36))]
        # Jobs that start together may be noted in any order, so compare sums of positions.
        high, usual, low = (
            sum(at for at, value in enumerate(order) if value == repr(name))
            for name in ("high", "usual", "low")
        )
        assert high < usual < low

    def test_a_job_runs_once_on_its_own_queue(self, stage: Stage, log: Log) -> None:
        assert stage.has(Capability.SUBMIT)
        submit = stage.runtime.tasks.submit
        handles = {queue: submit(f"{TASKS}:echo", log.path, queue=queue) for queue in QUEUES}
        stage.until(lambda: log.events(least=len(QUEUES)))
        stage.flush(log)
        runs = sorted((event["queue"], event["id"], event["attempt"]) for event in log.events())
        assert runs == sorted((queue, handle.id, 1) for queue, handle in handles.items())
        for handle in handles.values():
            assert re.fullmatch(r"[A-Za-z0-9._~-]{1,64}", handle.id)
            assert {c for c in Capability if handle.supports(c)} == stage.runtime.capabilities()

    def test_values_arrive_unchanged(self, stage: Stage, log: Log) -> None:
        stage.runtime.tasks.submit(tasks.echo, log.path, _VALUES)
        assert stage.until(log.events)[0]["value"] == repr(_VALUES)
        with pytest.raises(EncodeError, match="value"):
            stage.runtime.tasks.submit(tasks.echo, log.path, object())

    def test_keywords_named_like_options_reach_the_task(self, stage: Stage, log: Log) -> None:
        names = "timeout queue priority delay name group hook func args kwargs"
        given = dict.fromkeys(names.split(), 3600)
        stage.runtime.tasks.submit(tasks.keywords, log.path, kwargs=given)
        stage.runtime.tasks.map(tasks.keywords, [log.path], kwargs=given)
        for event in stage.until(lambda: log.events(least=2)):
            assert (event["value"], event["queue"]) == (given, "default")
        with pytest.raises(InvalidOption, match="Did you mean 'queue'"):
            stage.runtime.tasks.submit(tasks.echo, log.path, qeueu="other")  # type: ignore[call-overload]

    def test_bulk_and_async(self, stage: Stage, log: Log) -> None:
        api = stage.runtime.tasks

        async def submit() -> list[str]:
            singles = await asyncio.gather(
                *(api.asubmit(tasks.echo_async, log.path) for _ in range(5))
            )
            return [
                each.id for each in (*singles, *await api.amap(tasks.echo_async, [log.path] * 5))
            ]

        ids = asyncio.run(submit()) + [each.id for each in api.map(tasks.echo, [log.path] * 25)]
        assert len(set(ids)) == 35
        events = stage.until(lambda: log.events(least=35))
        assert sorted(event["id"] for event in events) == sorted(ids)
        assert len(api.map(tasks.echo, [])) == 0

    def test_bad_jobs_do_not_stop_the_worker(self, stage: Stage, log: Log) -> None:
        submit, victim = stage.runtime.tasks.submit, Path(log.beside("made").path)
        for name in ("os:mkdir", f"{TASKS}:os.mkdir", f"{TASKS}_evil:f"):
            # Either end may be the one to refuse it.
            with contextlib.suppress(TaskNotAllowed):
                submit(name, str(victim))
        submit(tasks.leave, log.path, max_attempts=1 if stage.has(Capability.RETRY) else None)
        stage.until(log.events)
        stage.flush(log)
        assert not victim.exists()

    def test_a_late_job_expires(self, stage: Stage, log: Log) -> None:
        past = dt.datetime.now(dt.UTC) - dt.timedelta(seconds=5)
        handle = stage.runtime.tasks.submit(tasks.echo, log.path, expires=past)
        if stage.has(Capability.STATE):
            assert stage.finished(handle).status() is State.EXPIRED
        else:
            stage.flush(log)
        assert not log.events()

    def test_delay(self, stage: Stage, log: Log) -> None:
        submit, due = stage.runtime.tasks.submit, time.time() + 1
        uses: tuple[Callable[[], object], ...] = (
            lambda: submit(tasks.echo, log.path, delay=1),
            lambda: submit(tasks.echo, log.path, run_at=dt.datetime.fromtimestamp(due, dt.UTC)),
        )
        if _lacks(stage, Capability.DELAY, *uses):
            return
        for use in uses:
            use()
        events = stage.until(lambda: log.events(least=2))
        assert min(event["at"] for event in events) >= due - _SLACK

    def test_retry(self, stage: Stage, log: Log) -> None:
        submit = stage.runtime.tasks.submit
        if _lacks(stage, Capability.RETRY, lambda: submit(tasks.fail, log.path, max_attempts=2)):
            return
        backoff = Retry(delay=0.2, factor=3, jitter=False)
        cases: dict[str, tuple[int, Any, dict[str, Any]]] = {
            "once": (1, tasks.fail, {"max_attempts": 1, "retry": _AT_ONCE}),
            "backoff": (3, tasks.fail, {"max_attempts": 3, "retry": backoff}),
            "unless": (1, tasks.fail, {"retry": Retry(delay=0, unless=[OSError])}),
            "on": (1, tasks.fail, {"retry": Retry(delay=0, on=[ValueError])}),
            "recovers": (2, tasks.fail, {"kwargs": {"times": 1}, "retry": _AT_ONCE}),
            "declared": (2, f"{TASKS}:fail_twice", {}),
        }
        for name, (_, task, options) in cases.items():
            submit(task, log.beside(name).path, **options)
        stage.until(lambda: all(log.beside(n).events(least=case[0]) for n, case in cases.items()))
        stage.flush(log)
        for name, (runs, _, _) in cases.items():
            assert [e["attempt"] for e in log.beside(name).events()] == [*range(1, runs + 1)], name
        first, second, third = (event["at"] for event in log.beside("backoff").events())
        assert second - first >= 0.2 - _SLACK
        assert third - second >= 0.6 - _SLACK

    def test_state(self, stage: Stage, log: Log) -> None:
        runtime = stage.runtime
        good = runtime.tasks.submit(tasks.echo, log.beside("good").path, queue="other")
        if _lacks(stage, Capability.STATE, good.status, good.info, good.wait):
            return
        bad = runtime.tasks.submit(tasks.fail, log.beside("bad").path, max_attempts=1)
        assert stage.finished(runtime.get(good.id)).wait() is State.SUCCEEDED
        assert stage.finished(bad).status() is State.FAILED
        job = good.info()
        assert (job.id, job.task, job.queue) == (good.id, f"{TASKS}:echo", "other")
        with pytest.raises(JobNotFound):
            runtime.get("0123456789abcdef").status()
        if stage.deployment.start_worker:
            held = runtime.tasks.submit(tasks.hold, log.path)
            stage.until(log.events)
            assert asyncio.run(held.astatus()) is State.RUNNING

    def test_result(self, stage: Stage, log: Log) -> None:
        api = stage.runtime.tasks
        good, group = (
            api.submit(tasks.echo, log.path, _VALUES),
            api.map(tasks.fail, [log.path], {"times": 0}),
        )
        if _lacks(stage, Capability.RESULT, good.result, group.results):
            return
        stage.start()
        bad = api.submit(tasks.fail, log.path, max_attempts=2, retry=_AT_ONCE)
        assert repr(stage.runtime.get(good.id).result(stage.patience)) == repr(_VALUES)
        assert asyncio.run(api.submit(tasks.echo_async, log.path, 3).aresult(stage.patience)) == 3
        with pytest.raises(JobFailed) as caught:
            bad.result(stage.patience)
        assert (caught.value.type, caught.value.message) == ("ConnectionResetError", "out of order")
        assert "in fail" in caught.value.traceback
        assert [attempt.outcome for attempt in bad.info().attempts] == ["failed", "failed"]
        slowest_first = [((log.path, value, 0.15 - value / 20), None) for value in range(3)]
        assert api.submit_many(tasks.echo, slowest_first).results(stage.patience) == [0, 1, 2]

    def test_cancel(self, stage: Stage, log: Log) -> None:
        submit, never = stage.runtime.tasks.submit, log.beside("never")
        if _lacks(stage, Capability.CANCEL, lambda: submit(tasks.echo, never.path).cancel()):
            return
        waiting = submit(tasks.echo, never.path, delay=600)
        assert waiting.status() is State.SCHEDULED
        assert waiting.cancel() is waiting.status() is State.CANCELLED
        running = submit(tasks.hold, log.path)
        stage.until(log.events)
        assert running.cancel() is State.RUNNING
        assert stage.finished(running).status() is State.CANCELLED
        assert (
            stage.finished(submit(tasks.echo, log.beside("done").path)).cancel() is State.SUCCEEDED
        )
        assert (len(log.events()), never.events()) == (1, [])
        if stage.has(Capability.RESULT):
            with pytest.raises(JobCancelled):
                waiting.result()

    def test_deduplication(self, stage: Stage, log: Log) -> None:
        def submit(task: Any, **options: Any) -> Any:
            return stage.runtime.tasks.submit(task, log.path, dedup_key=f"a\n{log.path}", **options)

        if _lacks(stage, Capability.DEDUPLICATION, lambda: submit(tasks.echo)):
            return
        first = submit(tasks.echo, delay=600)
        assert submit(tasks.echo).id == first.id
        # Another task has its own keys, and a claim frees the key.
        running = submit(tasks.hold)
        assert [event["id"] for event in stage.until(log.events)] == [running.id]
        assert submit(tasks.hold, delay=600).id not in (first.id, running.id)

    def test_progress(self, stage: Stage, log: Log) -> None:
        handle = stage.runtime.tasks.submit(tasks.report, log.path)
        if stage.has(Capability.PROGRESS):
            assert stage.until(lambda: handle.info().progress) == Progress(1, 4, "started")
        else:
            assert stage.until(lambda: log.events(None))[0]["event"] == "refused"

    def test_limit(self, stage: Stage, log: Log) -> None:
        def submit(limit: Limit, path: str, pause: float) -> None:
            stage.runtime.tasks.map(tasks.echo, [path] * 4, {"pause": pause}, limit=limit)

        one, rated = Limit(log.path, concurrency=1), log.beside("rated")
        if _lacks(stage, Capability.LIMIT, lambda: submit(one, log.path, 0)):
            return
        submit(one, log.path, 0.05)
        began = time.time()
        submit(Limit(rated.path, rate="2/s"), rated.path, 0)
        events = stage.until(lambda: log.events(None, 8))
        assert [event["event"] for event in events] == ["start", "end"] * 4
        assert stage.until(lambda: rated.events(least=4))[2]["at"] >= began + 1 - _SLACK

    def test_workflow(self, stage: Stage, log: Log) -> None:
        runtime, flow = stage.runtime, Workflow("conformance")
        parts = [flow.add_task(tasks.echo, log.beside("part").path, value) for value in (1, 2, 3)]
        joined = flow.add_task(tasks.total, log.path, depends_on=parts[::-1], hook=tasks.on_finish)
        last = flow.add_task(tasks.echo, log.beside("last").path, [joined])
        broken = flow.add_task(tasks.fail, log.beside("broken").path, max_attempts=1)
        skipped = flow.add_task(tasks.echo, log.beside("skipped").path, broken)
        uses = (
            lambda: flow.submit_all(runtime),
            lambda: runtime.tasks.submit(tasks.echo, log.path, hook=tasks.on_finish),
            lambda: runtime.tasks.submit(tasks.echo, log.path, group="named"),
        )
        if _lacks(stage, Capability.WORKFLOW, *uses):
            stage.flush(log, 0)
            assert not log.beside("part").events()
            return
        group = flow.submit_all(runtime)
        assert stage.finished(group[last]).result() == [6]
        expected = [(group[part].id, part.index + 1) for part in parts[::-1]]
        assert list(log.events()[0]["value"].items()) == expected
        with pytest.raises(JobSkipped):
            stage.finished(group[skipped]).result()
        (hook,) = stage.until(log.beside("hook").events)
        assert hook["subject"] == group[joined].id
        assert (hook["state"], hook["result"]) == ("succeeded", 6)

    def test_schedule(self, stage: Stage, log: Log) -> None:
        def schedule() -> object:
            return stage.runtime.schedules.set(
                "conformance",
                tasks.scheduled,
                log.path,
                every=0.2,
                repeats=3,
                catch_up="all",
                overlap=True,
            )

        if _lacks(stage, Capability.SCHEDULE, schedule):
            return
        schedule()
        events = stage.until(lambda: log.events(least=3))
        ticks = sorted(event["due"] for event in events)
        assert [b - a for a, b in itertools.pairwise(ticks)] == pytest.approx([0.2, 0.2], abs=1e-3)
        assert all(event["at"] >= event["due"] - _SLACK for event in events)

    def test_transaction(self, stage: Stage, log: Log) -> None:
        def submit(value: str, connection: object) -> Any:
            return stage.runtime.tasks.submit(tasks.echo, log.path, value, connection=connection)

        if _lacks(stage, Capability.TRANSACTION, lambda: submit("refused", object())):
            return
        assert stage.deployment.connect, "A backend with TRANSACTION needs Deployment(connect=...)."
        stage.flush(log, 0)
        with contextlib.closing(stage.deployment.connect()) as connection:
            dropped = submit("rolled back", connection)
            connection.rollback()
            kept = submit("committed", connection)
            connection.cursor().execute("SAVEPOINT inner_part")
            submit("rolled back to a savepoint", connection)
            connection.cursor().execute("ROLLBACK TO SAVEPOINT inner_part")
            with pytest.raises(JobNotFound):
                kept.status()
            committed_at = time.time()
            connection.commit()
        assert stage.until(log.events)[0]["at"] >= committed_at
        stage.flush(log, 0)
        assert [event["id"] for event in log.events()] == [kept.id]
        with pytest.raises(JobNotFound):
            dropped.status()

    def test_timeout(self, stage: Stage, log: Log) -> None:
        def submit() -> Any:
            return stage.runtime.tasks.submit(
                tasks.tick, log.path, timeout=0.3, max_attempts=2, retry=_AT_ONCE
            )

        if _lacks(stage, Capability.TIMEOUT, submit):
            return
        job = stage.finished(submit()).info()
        assert (job.state, [each.outcome for each in job.attempts]) == ("failed", ["timed_out"] * 2)
        ticks = [event["attempt"] for event in log.events("tick")]
        stage.flush(log)
        assert ticks == sorted(ticks) == [event["attempt"] for event in log.events("tick")]

    # Last, because it leaves the deployment recovering.
    def test_a_killed_workers_job_runs_again(self, stage: Stage, log: Log) -> None:
        if stage.deployment.start_worker is None:
            pytest.skip("This backend has no worker.")
        handle = stage.runtime.tasks.submit(tasks.hold, log.path)
        stage.until(log.events)
        stage.kill()
        log.release()
        stage.until(lambda: log.events("end"))
        assert [event["id"] for event in log.events()] == [handle.id] * 2
        if stage.has(Capability.STATE):
            assert stage.finished(handle).status() is State.SUCCEEDED
