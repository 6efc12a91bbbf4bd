"""What ticks do, on a virtual clock."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from taskferry import Limit, Retry, State, Taskferry, TaskferryError
from taskferry.store import chores
from taskferry.testing import Kit

from tests.schedules.tasks import echo, second_time_lucky, tick
from tests.support.stores import ALLOWED, START, store_of

PARIS = ZoneInfo("Europe/Paris")


def ticks(kit, name=None):
    return [job.result for job in kit.jobs(tick) if name in (None, job.schedule)]


def minutes(kit, name=None):
    return [(each - START) / timedelta(minutes=1) for each in ticks(kit, name)]


def edit(runtime, name, change):
    sql = f"UPDATE taskferry_schedules SET {change} WHERE name = ?"
    store_of(runtime).write(lambda db: db.run(sql, name))


def test_a_daily_schedule_keeps_its_local_time_all_year(runtime, kit):
    runtime.schedules.set("cron", tick, cron="15 7 * * *", timezone="Europe/Paris")
    first = datetime(2030, 1, 1, 7, 15, tzinfo=PARIS)
    runtime.schedules.set("every", tick, every="1d", start=first)
    kit.advance("365d")
    expected = [first + timedelta(days=day) for day in range(365)]
    assert ticks(kit, "cron") == ticks(kit, "every") == expected
    assert all(job.started_at == job.result for job in kit.jobs())


def test_month_ends(runtime, kit):
    with pytest.raises(TaskferryError, match="can never run"):
        runtime.schedules.set("never", tick, cron="0 0 30 2 *")
    runtime.schedules.set("leap", tick, cron="0 0 29 2 *")
    runtime.schedules.set("monthly", tick, every="1mo", start="2030-01-31T00:00Z", repeats=3)
    runtime.schedules.set("day 31", tick, cron="0 0 31 * *", repeats=3)
    runtime.schedules.set("yearly", tick, every="1y", start="2030-06-01T00:00Z")
    kit.advance(datetime(2032, 3, 1, tzinfo=UTC))

    def days(name):
        return [f"{each:%F}" for each in ticks(kit, name)]

    assert days("leap") == ["2032-02-29"]
    assert days("monthly") == ["2030-01-31", "2030-02-28", "2030-03-31"]
    assert days("day 31") == ["2030-01-31", "2030-03-31", "2030-05-31"]
    assert days("yearly") == ["2030-06-01", "2031-06-01"]


def test_catching_up_after_five_missed_periods(runtime, kit):
    runtime.schedules.set("default", tick, every="10m")
    runtime.schedules.set("all", tick, every="10m", catch_up="all")
    runtime.schedules.set("skip", tick, every="10m", catch_up=" Skip ")
    kit.jump("55m")
    kit.drain()
    assert minutes(kit, "default") == [50]
    assert minutes(kit, "all") == [10, 20, 30, 40, 50]
    assert minutes(kit, "skip") == []
    assert {each.next_run for each in runtime.schedules.list()} == {START + timedelta(hours=1)}
    assert runtime.schedules.get("skip").skip_reason == "No worker was there in time."
    assert kit.advance("5m") == 3


def test_a_long_catch_up_is_complete_in_order_and_within_repeats(runtime, kit):
    runtime.schedules.set("all", tick, cron="* * * * *", catch_up="all", repeats=60)
    kit.jump("2h")
    kit.drain()
    assert minutes(kit) == list(range(1, 61))
    assert {job.limit_key for job in kit.jobs()} == {"schedule:all"}
    record = runtime.schedules.get("all")
    assert (record.runs, record.remaining, record.next_run) == (60, 0, None)


def test_decades_of_downtime_leave_the_grid_alone(runtime, kit):
    runtime.schedules.set("odd", tick, every=7, start=START + timedelta(seconds=1))
    kit.jump(7 * 10**8)
    kit.advance(8)
    assert [(each - START).total_seconds() - 7 * 10**8 for each in ticks(kit)] == [-6, 1, 8]


def test_a_one_off_runs_once_however_late_or_often_it_is_set(runtime, kit):
    when = START + timedelta(minutes=5)
    for _ in range(3):
        runtime.schedules.set("once", tick, at=when)
        kit.jump("1d")
        kit.drain()
    assert ticks(kit) == [when]
    assert runtime.schedules.upcoming("once") == []


def test_a_tick_is_skipped_while_the_last_job_is_unfinished(runtime, kit):
    runtime.schedules.set("single", second_time_lucky, every="1m", repeats=2)
    runtime.schedules.set("overlapping", second_time_lucky, every="1m", overlap=True)
    kit.advance("4m", tolerate=ConnectionError)
    single, overlapping = map(runtime.schedules.get, ["single", "overlapping"])
    assert (single.runs, single.skipped, overlapping.runs, overlapping.skipped) == (2, 2, 4, 0)
    assert single.last_skipped == START + timedelta(minutes=3)
    assert single.skip_reason == "The previous job had not finished."
    assert runtime.get(single.last_job).info().created_at == single.last_run == kit.now


def test_a_tick_that_meets_its_dedup_key_adds_no_job(runtime, kit):
    waiting = runtime.tasks.submit(tick, dedup_key="report", delay="90s")
    runtime.schedules.set("report", tick, every="1m", dedup_key="report", overlap=True)
    runtime.schedules.set("own", echo, every="1m", dedup_key="own", overlap=True, delay="1h")
    kit.advance("1m")
    assert [job.id for job in kit.jobs(tick)] == [waiting.id]
    assert "dedup_key" in runtime.schedules.get("report").skip_reason
    kit.advance("2m")
    assert (len(kit.jobs(tick)), len(kit.jobs(echo))) == (3, 1)


def test_ticks_that_share_a_dedup_key_and_a_moment_make_one_job(runtime, kit):
    for name in "ab":
        runtime.schedules.set(name, tick, every="1m", dedup_key="k", catch_up="all", overlap=True)
    kit.jump("3m")
    assert kit.drain() == 1
    assert sum(each.skipped for each in runtime.schedules.list()) == 5


def test_jobs_get_the_arguments_and_every_option(runtime, kit):
    args = (Decimal("1.5"), {1: date(2030, 1, 1)}, "0001-01-01T00:00:00.000000+00:00")
    kwargs = {"cron": 1, "queue": 2, "name": 3, "timeout": 4, "kwargs": 5}
    options = {"queue": "mail", "priority": 3, "max_attempts": 7, "timeout": 30, "label": "Post"}
    runtime.schedules.set(
        "all options",
        echo,
        *args,
        kwargs=kwargs,
        cron="@daily",
        delay="1m",
        expires="1h",
        retry=Retry(delay=5),
        limit=Limit("mail", concurrency=2),
        group="nightly",
        hook=tick,
        **options,
    )
    assert kit.advance("25h") == 2
    (job,) = kit.jobs(echo)
    assert job.result == (args, kwargs)
    assert {name: getattr(job, name) for name in options} == options
    assert (job.schedule, job.group, job.limit_key) == ("all options", "nightly", "mail")
    assert job.started_at == START + timedelta(days=1, minutes=1)
    assert job.expires_at == START + timedelta(days=1, hours=1)


DAMAGE = {
    "cron = '61 * * * *'": "can never run",
    "every = '5s'": "exactly one of",
    "timezone = 'Mars/Olympus'": "not a time zone",
    "catch_up = 'most'": "catch_up",
    "options = '[oops'": "cannot be read",
    "policy = 'oops'": "",
    "payload = substr(payload, 1, 9)": "damaged",
}
SQLITE_DAMAGE = {
    "runs = 'many'": "cannot be read",
    "priority = 'high'": "cannot be read",
    "start_at = 'soon'": "cannot be read",
    "payload = CAST(x'ff00fe' AS TEXT)": "",
}


def test_a_row_that_goes_bad_is_paused_and_blocks_no_other(url, runtime, kit):
    damage = DAMAGE | (SQLITE_DAMAGE if url.startswith("sqlite") else {})
    for change in damage:
        runtime.schedules.set(change, tick, cron="* * * * *")
        edit(runtime, change, change)
    runtime.schedules.set("healthy", tick, cron="* * * * *")
    kit.advance("2m")
    assert minutes(kit) == minutes(kit, "healthy") == [1, 2]
    assert len(runtime.schedules.list()) == len(damage) + 1
    for name, reason in damage.items():
        record = runtime.schedules.get(name)
        assert record.paused and record.paused_reason and reason in record.paused_reason
        with pytest.raises(TaskferryError):
            runtime.schedules.resume(name)
        assert not runtime.schedules.set(name, tick, cron="* * * * *").paused
    kit.advance("1m")
    assert all(minutes(kit, name)[-1] == 3 for name in damage)


def test_a_signed_schedule_that_is_edited_is_paused(url, runtime):
    keys = {"allowed_modules": ALLOWED, "signing_keys": ["k" * 32], "compress": True}
    with (
        Taskferry.from_url(url, **keys) as signed,
        Kit(signed, start=START, in_memory=False) as kit,
    ):
        for name in ("edited", "intact"):
            signed.schedules.set(name, tick, "long " * 5000, every="1m")
        edit(signed, "edited", "task = 'tests.schedules.tasks:echo'")
        assert kit.advance("1m") == 1
        assert minutes(kit, "intact") == [1]
        assert "signature" in signed.schedules.get("edited").paused_reason


def test_ten_thousand_schedules(runtime, kit):
    runtime.schedules.set("0", tick, cron="@hourly")
    store = store_of(runtime)
    columns = """task, queue, priority, cron, timezone, catch_up, overlap, next_run_at, created_at,
        policy, options, payload"""
    copies = f"""INSERT INTO taskferry_schedules (id, name, {columns})
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9999)
        SELECT n, CAST(n AS text), {columns} FROM numbers, taskferry_schedules"""
    store.write(lambda db: db.run(copies))
    kit.jump("1h")
    timed = chores.timed_chores(runtime.backends.stored[0].sealer)
    while chores.do_due(store, timed) <= store.now():
        pass
    assert runtime.jobs.count(state=State.QUEUED) == runtime.schedules.count() == 10_000
    last = runtime.schedules.get("9999")
    assert runtime.get(last.last_job).info().schedule == last.name
    after = {(each.runs, each.next_run) for each in runtime.schedules.list()}
    assert after == {(1, START + timedelta(hours=2))}
