import datetime as dt
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import F
from taskferry import TaskferryError
from taskferry_django import result_group, runtime, schedule, signals
from taskferry_django.models import Schedule, Success

from tests.django.suite.shop import tasks
from tests.django.suite.shop.models import Note

ADD = f"{tasks.__name__}.add"


def paris(*parts):
    return dt.datetime(*parts, tzinfo=ZoneInfo("Europe/Paris"))


START = paris(2030, 1, 31, 7, 15)


@pytest.mark.parametrize(
    ("kind", "second", "third"),
    [
        (Schedule.ONCE, None, None),
        (Schedule.MINUTES, paris(2030, 1, 31, 7, 20), paris(2030, 1, 31, 7, 25)),
        (Schedule.HOURLY, paris(2030, 1, 31, 8, 15), paris(2030, 1, 31, 9, 15)),
        (Schedule.DAILY, paris(2030, 2, 1, 7, 15), paris(2030, 2, 2, 7, 15)),
        (Schedule.WEEKLY, paris(2030, 2, 7, 7, 15), paris(2030, 2, 14, 7, 15)),
        (Schedule.BIWEEKLY, paris(2030, 2, 14, 7, 15), paris(2030, 2, 28, 7, 15)),
        (Schedule.MONTHLY, paris(2030, 2, 28, 7, 15), paris(2030, 3, 31, 7, 15)),
        (Schedule.BIMONTHLY, paris(2030, 3, 31, 7, 15), paris(2030, 5, 31, 7, 15)),
        (Schedule.QUARTERLY, paris(2030, 4, 30, 7, 15), paris(2030, 7, 31, 7, 15)),
        (Schedule.YEARLY, paris(2031, 1, 31, 7, 15), paris(2032, 1, 31, 7, 15)),
        (Schedule.CRON, paris(2030, 3, 31, 7, 15), paris(2030, 5, 31, 7, 15)),
    ],
)
def test_each_type_keeps_local_time(kit, kind, second, third):
    extra = {"I": {"minutes": 5}, "C": {"cron": "15 7 31 * *"}}.get(kind, {})
    made = schedule(tasks.add, 1, b=2, name="sum", schedule_type=kind, next_run=START, **extra)
    for due, following in [(START, second), (second, third)][: 2 if second else 1]:
        assert Schedule.objects.get(schedule_type=kind).next_run == due
        assert kit.advance(due) == 1
        made.refresh_from_db()
        assert made.next_run == following
    assert (made.success(), made.last_run().result, result_group("sum")[-1]) == (True, 3, 3)


def test_create_reads_arguments_as_text_and_counts_repeats(kit):
    made = Schedule.objects.create(
        func=f"{tasks.__name__}.echo",
        hook=f"{tasks.__name__}.record",
        args="1, 'two'",
        kwargs="x=[3], q_options={'task_name': 'tick'}",
        intended_date_kwarg="due",
        schedule_type=Schedule.HOURLY,
        next_run=START,
        repeats=2,
        cluster="slow",
    )
    kit.advance("1d")
    runs = Success.objects.filter(name="tick", cluster="slow").order_by("id")
    assert [run.result for run in runs] == [
        ((1, "two"), {"x": [3], "due": f"2030-01-31T0{hour}:15:00+01:00"}) for hour in (7, 8)
    ]
    assert Note.objects.count() == 2
    made.refresh_from_db()
    assert (made.repeats, made.args, made.kwargs) == (0, "(1, 'two')", "{'x': [3]}")
    made.repeats = 1
    made.save()
    assert kit.advance("1d") == 2


def test_saving_an_old_instance_repeats_no_run(kit):
    made = schedule(ADD, 1, name="sum", schedule_type="D", next_run=START, repeats=5)
    kit.advance(START)
    made.args, made.name = "7", "renamed"
    made.save()
    assert (made.repeats, kit.drain(), Schedule.objects.get().pk) == (4, 0, made.pk)
    kit.advance("1d")
    assert result_group("renamed") == [7]


def test_the_usual_orm_calls(kit):
    for value in (1, 2):
        defaults = {"func": ADD, "args": str(value), "schedule_type": "H", "next_run": START}
        _, created = Schedule.objects.update_or_create(name="sum", defaults=defaults)
        assert created == (value == 1)
    assert not Schedule.objects.get_or_create(func=ADD, schedule_type="H")[1]
    assert Schedule.objects.filter(name="sum").update(schedule_type="I", minutes=10) == 1
    kit.advance("26m")
    assert result_group("sum") == [2, 2]
    with pytest.raises(IntegrityError, match="already exists"):
        schedule(ADD, 1, name="sum")
    assert Schedule.objects.get().delete()[0] == 1
    assert runtime.schedules.list() == []


def test_save_false_survives_an_edit(kit):
    made = schedule(ADD, 1, name="sum", next_run=START, q_options={"save": False})
    made.args = "2"
    made.save()
    kit.advance(START)
    assert result_group("sum") == [None]


def test_a_schedule_joins_the_transaction():
    with transaction.atomic():
        schedule(ADD, 1)
        transaction.set_rollback(True)
    assert not Schedule.objects.exists()


def test_a_native_schedule_survives_an_edit(kit):
    runtime.schedules.set("native", tasks.add, 1, every="90s", catch_up="skip", max_attempts=7)
    before, found = runtime.schedules.get("native"), Schedule.objects.get()
    found.cluster = "other"
    found.save()
    after = runtime.schedules.get("native")
    assert after.queue == "other"
    for name in ("every", "catch_up", "options", "next_run", "args"):
        assert getattr(after, name) == getattr(before, name)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"schedule_type": "C", "cron": "0 0 30 2 *"}, "30 2"),
        ({"schedule_type": "C"}, "needs cron"),
        ({"schedule_type": "I", "minutes": 0}, "1 or more"),
        ({"schedule_type": "X"}, "unknown"),
        ({"func": "math.sqrt"}, "not allowed"),
        ({"args": "print(1)"}, "literals"),
        ({"args": "1, 2, 3"}, "do not fit"),
        ({"kwargs": "b"}, "literal"),
        ({"kwargs": {"chain": [(ADD, (1,))]}}, "Only async_task"),
    ],
)
def test_a_bad_schedule_is_refused(fields, message):
    bad = Schedule(**{"func": ADD, "args": "1"} | fields)
    with pytest.raises(ValidationError, match=message):
        bad.full_clean()
    with pytest.raises(TaskferryError, match=message):
        bad.save()
    assert not Schedule.objects.exists()


@pytest.mark.parametrize("rule", [{"minutes": 5}, {"cron": "0 9 * * *"}])
def test_a_rule_without_its_type_is_not_taken_for_a_one_off(kit, rule):
    with pytest.raises(TaskferryError, match="Add schedule_type"):
        schedule(ADD, 1, 2, **rule)
    assert not Schedule.objects.exists()


def test_func_may_be_a_keyword(kit):
    schedule(func=ADD, a=1, name="sum", next_run=START)
    kit.advance(START)
    assert result_group("sum") == [1]


def test_the_first_run_is_now_on_the_kits_clock(kit):
    schedule(ADD, 1, name="sum", schedule_type=Schedule.DAILY)
    assert (kit.drain(), kit.advance("23h 59m"), kit.advance("1m")) == (1, 0, 1)


def test_every_60_minutes_is_found_and_can_be_changed(kit):
    for first in (True, False):
        made, created = Schedule.objects.get_or_create(
            func=ADD, schedule_type="I", minutes=60, defaults={"args": "1"}
        )
        assert created == first
    made.minutes = 30
    made.save()
    assert (made.schedule_type, made.minutes) == ("I", 30)


def test_a_schedule_is_found_by_its_arguments(kit):
    schedule(tasks.read, note := tasks.write("soon gone"))
    note.delete()
    for args, first in (("1", True), ("2", True), ("(1,)", False), ((2,), False)):
        _, created = Schedule.objects.get_or_create(func=ADD, args=args, kwargs="b=3, timeout=9")
        assert created == first
    assert not Schedule.objects.filter(kwargs="b=4").exists()
    assert Schedule.objects.filter(args="2", intended_date_kwarg=None).delete()[0] == 1


def test_a_copy_keeps_the_arguments(kit):
    made = schedule(tasks.echo, 1, x=2, name="first", timeout=9)
    assert Schedule.objects.only("id").get().args == "(1,)"
    made.pk, made.name = None, "second"
    made.save()
    assert runtime.schedules.get("second").options["timeout"] == 9
    made.delete()
    made.save()
    kit.drain()
    assert result_group("first") == result_group("second") == [((1,), {"x": 2})]


def test_fields_take_what_any_model_would(kit):
    fields = {"name": 7, "minutes": "5", "repeats": "2", "next_run": "2030-01-31 07:15"}
    made = schedule(ADD, 1, schedule_type="I", **fields)
    assert [getattr(made, name) for name in fields] == ["7", 5, 2, START]
    hour = dt.timedelta(hours=1)
    Schedule.objects.update(repeats=F("repeats") + 1, next_run=F("next_run") + hour)
    made.minutes = 10
    Schedule.objects.bulk_update([made], ["minutes"])
    made.refresh_from_db()
    assert [getattr(made, name) for name in fields] == ["7", 10, 3, START + hour]


def test_update_fields_saves_no_others(kit):
    made = schedule(ADD, 1, schedule_type="D", next_run=START)
    made.repeats, made.args, made.kwargs, made.cluster = 4, "2", "b=3", "other"
    made.save(update_fields=["repeats", "args"])
    found = Schedule.objects.get()
    assert (found.repeats, found.args, found.kwargs, found.cluster) == (4, "(2,)", None, "default")


def test_signals_name_a_scheduled_task_and_its_group(kit):
    heard = []

    def listen(task, **_):
        heard.append((task["name"], task["group"]))

    made = schedule(ADD, 1, name="old", task_name="tick")
    made.name = "new"
    made.save()
    signals.post_execute.connect(listen)
    try:
        kit.drain()
    finally:
        signals.post_execute.disconnect(listen)
    assert heard == [("tick", "new")]


def test_a_stale_instance_keeps_what_others_changed(kit):
    stale = schedule(ADD, 1, name="first", schedule_type="D")
    Schedule.objects.update(name="second", func=f"{tasks.__name__}.echo", cluster="mail")
    stale.repeats = 5
    stale.save()
    (found,) = Schedule.objects.values_list("name", "func", "cluster", "repeats")
    assert found == ("second", f"{tasks.__name__}.echo", "mail", 5)


def test_a_schedule_whose_argument_is_gone_can_be_paused(kit):
    note = Note.objects.create(text="soon gone")
    schedule(tasks.read, note, name="reader", schedule_type="D")
    note.delete()
    found = Schedule.objects.get()
    found.paused = True
    found.save()
    assert runtime.schedules.get("reader").paused


def test_hourly_stays_hourly_however_often_it_is_set_with_stray_minutes(kit):
    for _ in range(3):
        fields = {"func": ADD, "args": "1", "schedule_type": "H", "minutes": 5}
        Schedule.objects.update_or_create(name="hourly", defaults=fields)
        assert runtime.schedules.get("hourly").every == "3600s"


def test_an_edit_that_was_saved_alone_is_not_saved_again(kit):
    first = schedule(ADD, 1, name="sum", schedule_type="D")
    first.args = "2"
    first.save(update_fields=["args"])
    Schedule.objects.update(args="3")
    first.cluster = "mail"
    first.save()
    assert runtime.schedules.get("sum").args == (3,)
