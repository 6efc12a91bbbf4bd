import re

import pytest
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext
from django.utils.html import escape
from taskferry import Taskferry
from taskferry_django import async_task, fetch, runtime, schedule
from taskferry_django.admin import jobs, listing
from taskferry_django.models import Failure, Queued, Schedule, Success

from tests.django.suite.shop import tasks

ADMIN = "/admin/taskferry_django"
HTML = "<img src=x onerror=alert(1)>"
LISTS = ("queued", "running", "success", "failure", "schedule", "worker")


def login(*permissions):
    user = User.objects.create(
        username=f"user{User.objects.count()}", is_staff=True, is_superuser=not permissions
    )
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client = Client()
    client.force_login(user)
    return client


def page(client, path, **query):
    response = client.get(f"{ADMIN}/{path}/", query, follow=True)
    assert response.status_code == 200
    return response.content.decode()


def act(client, model, action, id, **more):
    data = {"action": action, "_selected_action": id, **more}
    return client.post(f"{ADMIN}/{model}/", data, follow=True).content.decode()


def test_html_stays_text_on_every_page(kit):
    text = {"task_name": HTML, "group": HTML}
    good, bad = async_task(tasks.echo, HTML, **text), async_task(tasks.fail, HTML, **text)
    made = schedule(tasks.echo, HTML, name=HTML, schedule_type="D")
    made.run_now()
    kit.drain(tolerate=ValueError)
    queued, client = async_task(tasks.echo, HTML, **text), login()
    details = [f"success/{good}", f"failure/{bad}", f"queued/{queued}", f"schedule/{made.pk}"]
    for path in ["queued", "success", "failure", "schedule", *(f"{d}/change" for d in details)]:
        shown = page(client, path)
        assert escape(HTML) in shown
        assert HTML not in shown
    assert HTML not in act(client, "schedule", "run_now", made.pk)
    assert page(client, f"queued/{bad}/change").count("Traceback (most recent") == 3


@pytest.mark.parametrize(("few", "reach"), [(listing._FEW, {}), (1, {"reach": "all"})])
def test_search_and_filters(kit, monkeypatch, few, reach):
    monkeypatch.setattr(listing, "_FEW", few)
    id = async_task(tasks.add, 1, task_name="first-job", cluster="mail")
    kit.advance("2d")
    async_task(tasks.echo, task_name="second-job", group="reports")
    kit.drain()
    client = login()
    for query, expected in [
        ({}, ["first", "second"]),
        ({"o": "5"}, ["first", "second"]),
        ({"q": f" {id.upper()} "}, ["first"]),
        ({"q": "tasks.echo"}, ["second"]),
        ({"q": "REPORTS"}, ["second"]),
        ({"q": "%"}, []),
        ({"queue": "mail"}, ["first"]),
        ({"stopped__gte": "2030-02-01 00:00:00+01:00"}, ["second"]),
    ]:
        shown = page(client, "success", **query, **reach)
        assert [name for name in ("first", "second") if f"{name}-job" in shown] == expected


def test_a_long_list_sorts_and_searches_its_newest_jobs_and_says_so(monkeypatch):
    monkeypatch.setattr(listing, "_FEW", 2)
    oldest = async_task(tasks.echo, task_name="job-d", group="old")
    *_, newest = (async_task(tasks.add, 1, task_name=f"job-{name}") for name in "acb")
    client = login()
    for query, expected, warns in [
        ({}, "bcad", False),
        ({"o": "-1"}, "cb", True),
        ({"o": "-1", "reach": "all"}, "dcba", False),
        ({"q": "job-"}, "bc", True),
        ({"q": "job-", "reach": "all"}, "bcad", False),
        ({"q": "job-d"}, "d", True),
        ({"q": "old"}, "d", True),
        ({"q": f"{tasks.__name__}.echo"}, "d", True),
        ({"q": oldest}, "d", False),
        ({"q": "a\0b"}, "bc", True),
        ({"q": "no: such thing" * 50}, "", True),
    ]:
        shown = page(client, "queued", **query)
        assert "".join(re.findall(r">job-(\w)</a>", shown)) == expected
        assert ("the newest 2 jobs" in shown) is warns

    everything = {"action": "cancel", "select_across": "1", "_selected_action": newest}
    client.post(f"{ADMIN}/queued/?q=job-", everything)
    assert [job.name for job in Queued.objects.all()] == ["job-a", "job-d"]

    runtime.jobs.requeue(state="cancelled")
    client.post(f"{ADMIN}/queued/?q=job-", {"action": "cancel", "_selected_action": oldest})
    assert [job.name for job in Queued.objects.all()] == ["job-b", "job-c", "job-a"]


def test_another_stores_jobs_do_not_crowd_a_list(monkeypatch, tmp_path):
    monkeypatch.setattr(listing, "_FEW", 2)
    other = {"factory": "sqlite", "path": tmp_path / "other.db"}
    backends = {"other": other, "django": {"factory": "django"}}
    with override_settings(TASKFERRY={"backends": backends, "defaults": {"task": "django"}}):
        for name in "abc":
            async_task(tasks.add, 1, task_name=f"job-{name}")
        with Taskferry.local(other["path"]) as elsewhere:
            elsewhere.tasks.map(tasks.add, range(3))
        assert re.findall(r">job-(\w)</a>", page(login(), "queued", q="job")) == ["c", "b"]


@pytest.mark.parametrize("few", [listing._FEW, 1])
def test_every_job_is_on_just_one_page(monkeypatch, few):
    monkeypatch.setattr(listing, "_FEW", few)
    monkeypatch.setattr(jobs.JobAdmin, "list_per_page", 2)
    for number in range(7):
        async_task(tasks.add, 1, task_name=f"job-{number}")
    client = login()
    for query in ({}, {"o": "2", "reach": "all"}):
        pages = [page(client, "queued", p=number, **query) for number in (1, 2, 3, 4)]
        assert "".join(re.findall(r">job-(\d)</a>", "".join(pages))) == "6543210"


def test_a_name_is_a_label_or_else_an_id():
    plain, named = async_task(tasks.add, 1), async_task(tasks.add, 1, task_name="100%")
    alias = async_task(tasks.add, 1, task_name=plain)
    for name, expected in [(plain, [alias, plain]), (named, []), ("100%", [named])]:
        assert [job.id for job in Queued.objects.filter(name=name)] == expected
    assert [job.id for job in Queued.objects.exclude(name="100%")] == [alias, plain]


def test_pages_keep_the_chosen_order(kit, monkeypatch):
    monkeypatch.setattr(jobs.JobAdmin, "list_per_page", 2)
    for hours in (3, 1, 2):
        async_task(tasks.add, 1, task_name=f"in-{hours}h", q_options={"delay": f"{hours}h"})
    client = login()
    for query, expected in [({}, "21"), ({"o": "6"}, "12"), ({"o": "-6", "p": "2"}, "1")]:
        assert re.findall(r">in-(\d)h<", page(client, "queued", **query)) == list(expected)


def test_actions_need_their_permissions(kit):
    failed = async_task(tasks.fail)
    kit.drain(tolerate=ValueError)
    queued, made = async_task(tasks.add, 1), schedule(tasks.add, 1, schedule_type="D")

    def try_all(client):
        act(client, "queued", "cancel", queued)
        act(client, "failure", "retry", failed)
        act(client, "schedule", "run_now", made.pk)
        return [runtime.get(id).status() for id in (failed, queued)], runtime.jobs.count()

    views = [f"view_{name}" for name in LISTS]
    assert try_all(login(*views)) == (["failed", "queued"], 2)
    operator = login(*views, "retry_failure", "cancel_queued", "run_schedule")
    assert try_all(operator) == (["queued", "cancelled"], 3)
    assert login("view_success").get(f"{ADMIN}/failure/{queued}/change/").status_code == 403
    act(operator, "failure", "delete_selected", queued, post="yes")
    assert Failure.objects.count() == 1
    act(login(), "failure", "delete_selected", queued, post="yes")
    assert Failure.objects.count() == 0


def test_a_schedule_is_checked_added_and_paused():
    client = login()
    form = {"name": "sum", "func": f"{tasks.__name__}.add", "args": "1", "repeats": "-1"}
    form |= {"schedule_type": "C", "cron": "0 0 30 2 *"}
    assert b"errorlist" in client.post(f"{ADMIN}/schedule/add/", form).content
    assert not Schedule.objects.exists()
    assert client.post(f"{ADMIN}/schedule/add/", form | {"cron": "15 7 * * *"}).status_code == 302
    made = Schedule.objects.get()
    assert page(client, f"schedule/{made.pk}/change").count("07:15:00</div>") == 5
    assert "07:15:00" in page(login("view_schedule"), f"schedule/{made.pk}/change")
    act(client, "schedule", "pause", made.pk)
    assert runtime.schedules.get("sum").paused
    act(client, "schedule", "delete_selected", made.pk, post="yes")
    assert not Schedule.objects.exists()


def test_a_list_costs_the_same_for_any_number_of_rows_and_loads_no_payload(kit, monkeypatch):
    def add_rows(count):
        for _ in range(count):
            async_task(tasks.add, 1)
            async_task(tasks.fail, ack_failure=True)
            async_task(tasks.add, 1, q_options={"delay": "1d"})
            schedule(tasks.add, 1, schedule_type="Y").run_now()
        kit.drain(tolerate=ValueError)

    def cost():
        dialect, reads = runtime.backends.named(None).store.dialect, []
        real = dialect.read
        with monkeypatch.context() as patch, CaptureQueriesContext(connection) as queries:
            patch.setattr(dialect, "read", lambda *args: reads.append(1) or real(*args))
            assert all(len(page(client, name)) < 200_000 for name in LISTS)
        assert not [q for q in queries if "payload" in q["sql"] or "result" in q["sql"]]
        return len(queries), len(reads)

    client, large = login(), async_task(tasks.large)
    add_rows(1)
    before = cost()
    add_rows(4)
    assert cost() == before
    assert (Success.objects.count(), Queued.objects.count()) == (11, 5)
    assert len(page(client, f"success/{large}/change")) < 50_000
    assert len(fetch(large).result) == 5_000_000
