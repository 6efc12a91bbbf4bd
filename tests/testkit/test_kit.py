import asyncio
import threading
import time
import traceback
from datetime import UTC, datetime, timedelta

import pytest
from taskferry import (
    ConfigError,
    InvalidOption,
    JobFailed,
    Limit,
    Retry,
    State,
    Taskferry,
    WaitTimeout,
    Workflow,
    current_job,
    task,
)
from taskferry.testing import Kit

START = datetime(2030, 1, 1, tzinfo=UTC)
here = {}


@pytest.fixture
def kit():
    with Kit(start=START) as kit:
        here["runtime"] = kit.runtime
        yield kit


@task
def echo(value=None, extra=None):
    return value


@task
def thread():
    current_job().progress(1, 2)
    return threading.get_ident()


@task(max_attempts=4, retry=Retry(delay="1d", max_delay="7d", jitter=False))
def flaky(good_from):
    if current_job().attempt < good_from:
        raise ConnectionError("not yet")
    return "done"


@task
async def later(value):
    await asyncio.sleep(0)
    return 1 / value


@task
def spawn(depth):
    if depth:
        spawn.submit(here["runtime"], depth - 1)


@task
def wait_for_another():
    return echo.submit(here["runtime"], 20).result(timeout=5) + 1


@task(timeout=0.01, max_attempts=1)
def overrun():
    time.sleep(0.05)


@task(timeout=0.01, max_attempts=1)
async def hang():
    await asyncio.Event().wait()


@task
def unstorable():
    return object()


@task
def interrupted():
    raise KeyboardInterrupt


def test_jobs_wait_for_the_drain_and_run_on_this_thread(kit):
    handle = thread.submit(kit.runtime)
    assert handle.status() is State.QUEUED
    assert kit.drain() == 1
    job = handle.info()
    assert (job.result, job.progress.done) == (threading.get_ident(), 1)
    assert job.created_at == job.started_at == job.finished_at == kit.now == START
    assert kit.runtime.workers.list() == []


def test_drain_follows_what_jobs_lead_to(kit):
    spawn.submit(kit.runtime, 3)
    chain = Workflow.chain(echo, later, args=[4]).submit_all(kit.runtime)
    assert kit.drain() == 6
    assert chain.results() == [4, 0.25]


def test_an_exception_surfaces_with_its_traceback_and_is_recorded(kit):
    handle, behind = flaky.submit(kit.runtime, 2), echo.submit(kit.runtime)
    with pytest.raises(ConnectionError, match="not yet") as caught:
        kit.drain()
    assert traceback.extract_tb(caught.tb)[-1].name == "flaky"
    assert (handle.status(), behind.status()) == (State.SCHEDULED, State.QUEUED)
    assert kit.advance("1d") == 2
    assert handle.result() == "done"


def test_a_week_of_retries(kit):
    handle = flaky.submit(kit.runtime, 4)
    assert kit.advance("7d", tolerate=ConnectionError) == 4
    assert [(each.started_at - START).days for each in handle.info().attempts] == [0, 1, 3, 7]
    assert kit.now == START + timedelta(days=7)


def test_only_the_named_exceptions_are_tolerated(kit):
    later.submit(kit.runtime, 0)
    with pytest.raises(ZeroDivisionError):
        kit.drain(tolerate=ConnectionError)
    interrupted.submit(kit.runtime)
    with pytest.raises(KeyboardInterrupt):
        kit.drain(tolerate=Exception)


def test_faults_outside_the_task_surface_too(kit):
    unstorable.submit(kit.runtime)
    with pytest.raises(JobFailed, match="cannot be stored"):
        kit.drain()
    kit.runtime.tasks.submit("os:getcwd")
    with pytest.raises(JobFailed, match="not allowed"):
        kit.drain()


@pytest.mark.parametrize("slow", [overrun, hang])
def test_timeouts_go_by_real_time(kit, slow):
    handle = slow.submit(kit.runtime)
    with pytest.raises(TimeoutError, match=r"0\.01 s"):
        kit.drain()
    assert [each.outcome for each in handle.info().attempts] == ["timed_out"]
    assert handle.status() is State.FAILED


def test_delays_deadlines_and_rates_follow_the_clock(kit):
    delayed = echo.using(delay="1h").submit(kit.runtime)
    kit.runtime.tasks.map(echo, range(3), limit=Limit("api", rate="1/m"), queue="api")
    assert [kit.drain(), kit.advance(59), kit.advance("5m")] == [1, 0, 2]
    late = echo.using(expires="1m").submit(kit.runtime)
    kit.jump("2m")
    assert kit.advance(START + timedelta(hours=2)) == 1
    assert delayed.info().started_at == START + timedelta(hours=1)
    assert late.status() is State.EXPIRED
    with pytest.raises(InvalidOption, match="cannot go back"):
        kit.advance(START)


def test_priority_decides_the_order(kit):
    low, high = (flaky.using(priority=p).submit(kit.runtime, 9) for p in (0, 1))
    with pytest.raises(ConnectionError):
        kit.drain()
    assert (len(low.info().attempts), len(high.info().attempts)) == (0, 1)


def test_reading_a_result_drains_and_never_hangs(kit):
    assert wait_for_another.submit(kit.runtime).result() == 21
    assert asyncio.run(later.submit(kit.runtime, 2).aresult()) == 0.5
    with pytest.raises(WaitTimeout, match=r"still scheduled.*kit\.advance"):
        echo.using(delay=5).submit(kit.runtime).result()


def test_waiting_drains_and_never_hangs(kit):
    assert echo.submit(kit.runtime).wait() is State.SUCCEEDED
    assert kit.runtime.tasks.map(echo, [1, 2]).wait() == {State.SUCCEEDED: 2}
    delayed = kit.runtime.tasks.map(echo, [1], delay=5)
    for waitable in (delayed, delayed[0]):
        with pytest.raises(WaitTimeout, match="still scheduled"):
            waitable.wait()


def test_a_week_of_schedules(kit):
    kit.runtime.schedules.set("mornings", echo, cron="0 9 * * MON-FRI")
    assert kit.advance("7d") == 5
    assert {job.started_at.hour for job in kit.jobs(echo)} == {9}


def test_asserting_on_what_was_submitted(kit):
    with pytest.raises(AssertionError, match="nothing"):
        kit.assert_submitted(echo)
    first = echo.using(queue="mail").submit(kit.runtime, (1, 2), extra=3)
    second = echo.submit(kit.runtime, 5)
    assert kit.assert_submitted(echo, extra=3, value=(1, 2)).queue == "mail"
    with pytest.raises(AssertionError, match=r"(?s)found 0.*echo\(\(1, 2\), extra=3\)"):
        kit.assert_submitted(echo, [1, 2], 3)
    assert [job.id for job in kit.jobs(echo, state="queued")] == [first.id, second.id]
    assert [job.id for job in kit.jobs(queue="mail")] == [first.id]
    echo.submit(kit.runtime, 5)
    with pytest.raises(AssertionError, match="found 2"):
        kit.assert_submitted(echo, 5)


def test_keep_prunes_on_the_virtual_clock():
    with Kit(Taskferry.local("unused.db", keep={"succeeded": "7d"})) as kit:
        echo.submit(kit.runtime)
        failed = later.using(max_attempts=1).submit(kit.runtime, 0)
        kit.advance("6d", tolerate=ZeroDivisionError)
        assert len(kit.jobs()) == 2
        kit.advance("2d")
        assert [job.id for job in kit.jobs()] == [failed.id]


def test_a_kit_must_be_open():
    with pytest.raises(ConfigError, match="with Kit"):
        Kit().drain()
