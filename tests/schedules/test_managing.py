"""Setting, reading and changing schedules."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import psycopg
import pytest
from taskferry import (
    InvalidOption,
    Limit,
    ScheduleNotFound,
    Taskferry,
    TaskferryError,
    UnsupportedCapability,
)

from tests.schedules.tasks import echo, greet, tick
from tests.support.stores import START


def after(*minutes):
    return [START + timedelta(minutes=each) for each in minutes]


def test_setting_again_changes_only_what_differs(runtime, kit):
    schedules = runtime.schedules
    schedules.set("greet", greet, "Ann", every="10m", repeats=5)
    kit.advance("15m")
    before = schedules.get("greet")
    assert schedules.set("greet", greet, "Ann", every=600, repeats=5) == before
    kit.jump("6m")
    changed = schedules.set(" greet ", greet, "Bob", every="10m", repeats=5, queue="mail")
    assert (changed.args, changed.remaining, [changed.next_run]) == (("Bob",), 4, after(20))
    kit.drain()
    assert [job.result for job in kit.jobs()] == ["Hello, Ann", "Hello, Bob"]
    changed = schedules.set("greet", greet, "Bob", cron="@hourly", repeats=2)
    assert (changed.runs, schedules.upcoming("greet")) == (2, after(60, 120))
    assert schedules.count() == 1


def test_racing_to_set_one_name_leaves_one_schedule(runtime):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: runtime.schedules.set(f"s{n // 4}", tick, every=60), range(40)))
    assert runtime.schedules.count() == 10


def test_pause_resume_run_now_and_delete(runtime, kit):
    schedules = runtime.schedules
    schedules.set("s", tick, every="10m", repeats=3)
    assert schedules.pause("s").next_run is None
    assert schedules.set("s", tick, every="10m", repeats=3).paused
    assert (kit.advance("35m"), schedules.upcoming("s")) == (0, [])
    assert schedules.run_now("s").result() == kit.now
    schedules.resume("s")
    assert schedules.upcoming("s") == after(40, 50, 60)
    schedules.reschedule("s", *after(37))
    kit.advance("5m")
    assert [job.result for job in kit.jobs()] == after(35, 37, 40)
    schedules.delete("s")
    assert (kit.advance("1h"), schedules.list(), len(kit.jobs())) == (0, [], 3)
    for name in ("get", "pause", "resume", "run_now", "upcoming", "delete"):
        with pytest.raises(ScheduleNotFound, match="no schedule 's'"):
            getattr(schedules, name)("s")


def test_listing(runtime, kit):
    names = ["'; DROP TABLE taskferry_jobs; --", "Z", "a {ids} ?", "é"]
    for name in reversed(names):
        runtime.schedules.set(name, echo, 1, kwargs={"to": 2}, cron="0 9 * * mon", timezone="japan")
    first = runtime.schedules.list(limit=3)
    rest = runtime.schedules.list(after=first[-1].name)
    assert [each.name for each in first + rest] == names
    assert (rest[0].args, rest[0].kwargs) == ((1,), {"to": 2})
    assert json.loads(json.dumps(rest[0].as_dict()))["description"] == "At 09:00 on Monday (Japan)"
    upcoming = runtime.schedules.upcoming("Z", 2, after="2031-01-01T00:00Z")
    assert [f"{each:%F %H}" for each in upcoming] == ["2031-01-06 00", "2031-01-13 00"]


def test_a_schedule_joins_the_callers_transaction(url, runtime):
    on_sqlite = url.startswith("sqlite")
    own = sqlite3.connect(url.removeprefix("sqlite:///")) if on_sqlite else psycopg.connect(url)
    with closing(own):
        runtime.schedules.set("undone", tick, every=60, connection=own)
        own.rollback()
        runtime.schedules.set("kept", tick, every=60, connection=own)
        own.commit()
    assert [each.name for each in runtime.schedules.list()] == ["kept"]


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        (["Ann"], {}, "exactly one of"),
        (["Ann"], {"cron": "every day"}, "five fields"),
        (["Ann"], {"cron": "@dayly"}, "@daily"),
        (["Ann"], {"every": 0}, "millisecond"),
        (["Ann"], {"at": datetime(2030, 1, 1)}, "zone"),
        (["Ann"], {"every": 60, "timezone": "Paris"}, "Europe/Paris"),
        (["Ann"], {"every": 60, "repeats": 0}, "repeats=0"),
        (["Ann"], {"every": 60, "catch_up": "al"}, "'all'"),
        (["Ann"], {"every": 60, "overlap": "no"}, "True or False"),
        (["Ann"], {"every": 60, "time_zone": "UTC"}, "'timezone'"),
        (["Ann"], {"evry": 60}, "'every'"),
        (["Ann"], {"every": 60, "run_at": START}, "use at="),
        (["Ann"], {"every": 60, "catch_up": "all", "limit": Limit("x", rate="1/s")}, "overlap"),
        (["Ann"], {"every": 60, "headers": "x"}, "mapping"),
        ([], {"every": 60}, "name"),
        ([object()], {"every": 60}, "name"),
    ],
)
def test_a_bad_schedule_is_refused_and_the_old_one_stays(taskferry_kit, args, keywords, message):
    schedules = taskferry_kit.runtime.schedules
    old = schedules.set("greet", greet, "Bob", cron="@daily")
    with pytest.raises(TaskferryError, match=message):
        schedules.set("greet", greet, *args, **keywords)
    assert schedules.list() == [old]


def test_a_blank_name_is_refused(taskferry_kit):
    with pytest.raises(InvalidOption, match="name"):
        taskferry_kit.runtime.schedules.set("  ", tick, every=60)


def test_a_backend_without_a_store_refuses_schedules():
    runtime = Taskferry.from_mapping({"backends": {"now": {"factory": "inline"}}})
    with pytest.raises(UnsupportedCapability, match="schedule"):
        runtime.schedules.set("s", tick, every=60)


def test_a_schedule_that_moves_to_another_store_leaves_the_first(tmp_path):
    backends = {name: {"factory": "sqlite", "path": tmp_path / name} for name in "ab"}
    with Taskferry.from_mapping({"backends": backends, "defaults": {"task": "a"}}) as runtime:
        runtime.schedules.set("s", tick, every=60)
        runtime.schedules.set("s", tick, every=30, backend="b")
        assert [each.every for each in runtime.schedules.list()] == ["30s"]
