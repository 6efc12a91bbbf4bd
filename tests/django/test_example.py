"""The example project, under settings of many kinds."""

import sqlite3
from contextlib import closing

import pytest

from tests.django.running import postgres_settings
from tests.support.docs import blocks

ORDER_AND_LOOK = """
    import time
    from django.contrib.auth.models import User
    from django.test import Client
    from shop.models import Order
    from taskferry_django import fetch

    client = Client(SERVER_NAME="localhost")
    client.post("/", {"item": "tea", "quantity": 2})
    task = fetch("Ship 2 x tea", wait=90_000)
    while Order.objects.get().status != "shipped":
        time.sleep(0.02)
    client.force_login(User.objects.create(is_staff=True, is_superuser=True))
    assert b"Ship 2 x tea" in client.get("/admin/taskferry_django/success/").content
    page = client.get(f"/admin/taskferry_django/success/{task.id}/change/")
    assert b"Shipped 2 x tea" in page.content
"""
SECOND_DATABASE = """
DATABASES["jobs"] = {}
TASKFERRY = {{"database": "jobs", "worker": {{"processes": 1}}}}
class OnlyDefault:
    db_for_read = db_for_write = lambda *args, **hints: "default"
    allow_migrate = lambda self, db, *args, **hints: db == "default"
DATABASE_ROUTERS = [OnlyDefault()]
"""


@pytest.mark.parametrize(
    ("server", "url"),
    [
        ("redis_server", "{0.url}"),
        ("moto_server", "{0.broker_url}"),
        ("mongo_server", "{0.url}/shop"),
    ],
)
def test_a_broker_is_a_change_of_settings(example, request, capfd, server, url):
    url = url.format(request.getfixturevalue(server))
    backend = {"factory": "dramatiq", "broker": url, "queue_name": "django-example"}
    example.configure(f"TASKFERRY = {{'backends': {{'broker': {backend}}}}}")
    with example.started("qcluster", "--processes=1", "--threads=2"):
        example.shell(ORDER_AND_LOOK)
    assert "[dramatiq.WorkerProcess" in capfd.readouterr().err


def test_jobs_may_have_a_database_of_their_own(example, postgres_url):
    example.configure(SECOND_DATABASE.format(postgres_settings(postgres_url)))
    assert "migrate --database jobs" in example.manage("qcluster", code=1)
    example.manage("migrate", "--database=jobs")
    with example.started("qcluster"):
        example.shell(ORDER_AND_LOOK)


def test_its_own_tests_pass_and_leave_its_database_alone(example):
    before = (example.folder / "db.sqlite3").read_bytes()
    assert "Ran 2 tests" in example.manage("test")
    assert (example.folder / "db.sqlite3").read_bytes() == before


def test_its_own_tests_pass_on_postgres(example, postgres_url):
    example.configure(f"DATABASES = {{'default': {postgres_settings(postgres_url)}}}")
    assert "Ran 2 tests" in example.manage("test")


def test_migrations_and_dumps(example):
    example.configure("""DATABASES["default"]["NAME"] = f"file:{BASE_DIR}/db.sqlite3?mode=rw" """)
    example.shell("""
        import io
        from django.core.management import call_command
        from django.db import connection
        from taskferry_django import async_task
        from taskferry_django.models import Queued, Schedule

        call_command("makemigrations", check=True)
        async_task("shop.tasks.count_orders")
        assert Queued.objects.count() == 1
        call_command("dumpdata", "taskferry_django", stdout=(dump := io.StringIO()))
        assert dump.getvalue().strip() == "[]"
        call_command("migrate", "taskferry_django", "zero")
        assert not [t for t in connection.introspection.table_names() if "taskferry" in t]
        call_command("migrate")
        assert Schedule.objects.get().name == "Count orders"
    """)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_project_without_time_zones_gets_naive_times(example, request, database):
    example.configure("USE_TZ = False")
    if database == "postgres":
        settings = postgres_settings(request.getfixturevalue("postgres_url"))
        example.configure(f"DATABASES = {{'default': {settings}}}")
    example.shell("""
        from datetime import datetime, timedelta
        from django.core.management import call_command
        from taskferry_django import async_task, fetch, schedule
        from taskferry_django.models import Task

        call_command("migrate", "shop")
        before, second = datetime.now(), timedelta(seconds=1)
        task = fetch(async_task("shop.tasks.count_orders", sync=True))
        assert before - second < task.stopped < datetime.now() + second
        assert Task.objects.get(stopped__gt=before - second, stopped__lte=task.stopped) == task
        noon = datetime(2040, 7, 1, 12)
        assert schedule("shop.tasks.count_orders", next_run=noon).next_run == noon
    """)


def test_the_manual_s_script_copies_django_q2_s_schedules(example):
    (script,) = (text for language, text in blocks("from-django-q2.md") if language == "python")
    old = {
        "name": None,
        "func": "shop.tasks.ship",
        "hook": None,
        "args": "(4,)",
        "kwargs": "{}",
        "schedule_type": "W",
        "minutes": None,
        "cron": None,
        "repeats": -12,
        "cluster": None,
        "intended_date_kwarg": None,
    }
    with closing(sqlite3.connect(example.folder / "db.sqlite3")) as db, db:
        db.execute(f"CREATE TABLE django_q_schedule (next_run datetime, {', '.join(old)})")
        row = ["2040-01-01 06:00:00", *old.values()]
        db.execute(f"INSERT INTO django_q_schedule VALUES ({', '.join('?' * len(row))})", row)
    show = "s = Schedule.objects.get(schedule_type='W'); print(s.args, s.next_run, s.repeats)"
    assert example.shell(script + show) == "(4,) 2040-01-01 06:00:00+00:00 -1\n"


def test_checks_name_the_remedy(example):
    output = example.shell("""
        from unittest.mock import patch
        from django.core.checks import run_checks
        from django.db import connections
        from django.test import override_settings

        assert not run_checks()
        with patch.multiple(connections["default"], vendor="mysql", display_name="MySQL"):
            print(*run_checks())
        for wrong in ({"workers": 4}, {"database": "jobs"}, {"options": {"timeout": "soon"}}):
            with override_settings(TASKFERRY=wrong, Q_CLUSTER={}):
                print(*run_checks())
        for wrong in ({"processes": "four"}, {"max_memory": 500}, {"queues": 3}):
            with override_settings(TASKFERRY={"worker": wrong}):
                print(*run_checks())
    """)
    for expected in (
        "processes='four' must be a whole number",
        "max_memory=500 must be at least 1 MB",
        "must be a list of names",
        "is MySQL. Add one of those to DATABASES",
        "'workers' is not a key of TASKFERRY",
        "no alias 'jobs'",
        "soon",
        "does not read Q_CLUSTER",
    ):
        assert expected in output
