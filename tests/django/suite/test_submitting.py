"""django-q2's functions, with jobs run by the test kit."""

import ast
import datetime as dt
from decimal import Decimal

import pytest
from django.db import transaction
from django.db.models import Count, Max
from django.test import override_settings
from django.utils import translation
from django.utils.functional import SimpleLazyObject
from django.utils.html import format_html
from django.utils.translation import gettext_lazy
from taskferry import (
    EncodeError,
    InvalidArguments,
    InvalidOption,
    TaskferryError,
    TaskNotAllowed,
    TaskNotFound,
)
from taskferry.testing import run_jobs
from taskferry_django import (
    AsyncTask,
    Chain,
    Iter,
    async_chain,
    async_iter,
    async_task,
    count_group,
    delete_group,
    fetch,
    fetch_group,
    queue_size,
    references,
    result,
    result_group,
    runtime,
    signals,
)
from taskferry_django.models import Failure, Queued, Success, Task

from tests.django.suite.shop import tasks
from tests.django.suite.shop.models import Note

TASKS = tasks.__name__


def notes():
    return list(Note.objects.order_by("id").values_list("text", flat=True))


@pytest.mark.parametrize("func", [tasks.echo, f"{TASKS}.echo", f" {TASKS}:echo "])
def test_a_call_by_path_or_callable(kit, func):
    id = async_task(func, (1, 2), price=Decimal("1.10"), func="mine", name="also mine")
    assert (queue_size(), result(id), fetch(id)) == (1, None, None)
    kit.drain()
    kwargs = {"price": Decimal("1.10"), "func": "mine", "name": "also mine"}
    assert result(id) == (((1, 2),), kwargs)
    task = fetch(id)
    assert (task.id, task.func, task.args, task.kwargs) == (id, f"{TASKS}.echo", ((1, 2),), kwargs)
    assert (task.success, task.attempt_count, task.stopped, queue_size()) == (True, 1, kit.now, 0)


@pytest.mark.parametrize("name", ["report", "0123456789abcdef", "100% 'é'", "Mail to "])
def test_a_task_is_found_by_name(kit, name):
    async_task(tasks.add, 1, 2, task_name=name, cluster="mail", cached=60, timeout=30)
    kit.drain()
    assert result(name) == Task.get_result(name) == 3
    assert (fetch(name).cluster, fetch(name).job.timeout) == ("mail", 30)
    assert fetch("unknown", wait=10) is None


def test_a_hook_reads_what_django_q2_gives_it(kit):
    id = async_task(tasks.add, 1, b=2, hook=f"{TASKS}.describe", group="sums", task_name="sum")
    kit.drain()
    assert ast.literal_eval(*notes()) == {
        "id": id,
        "name": "sum",
        "func": f"{TASKS}.add",
        "hook": f"{TASKS}.describe",
        "args": (1,),
        "kwargs": {"b": 2},
        "result": 3,
        "group": "sums",
        "cluster": "default",
        "success": True,
        "attempt_count": 1,
        "ordered": True,
        "timed": True,
        "group_result": [3],
        "count": 1,
    }
    assert not Failure.objects.exists()


def test_groups(kit):
    for n in range(3):
        async_task(tasks.add, n, group="g")
    async_task(tasks.fail, group="g", ack_failure=True)
    assert result_group("g") is fetch_group("g") is None
    kit.drain(tolerate=ValueError)
    assert result_group("g") == [0, 1, 2]
    assert result_group("g", failures=True)[3].startswith("out of stock : Traceback")
    assert [task.attempt_count for task in fetch_group("g")] == [1] * 4
    assert (count_group("g"), count_group("g", failures=True)) == (4, 1)
    assert (delete_group("g"), count_group("g"), Task.objects.count()) == (4, 0, 4)
    async_task(tasks.add, 1, group="g", sync=True)
    assert (delete_group("g", tasks=True), Task.objects.count()) == (1, 4)


def test_save_false_stores_no_result(kit):
    id = async_task(tasks.add, 1, save=False)
    kit.drain()
    assert (fetch(id).success, result(id)) == (True, None)


def test_sync_runs_the_job_and_its_hook_and_no_other():
    other = async_task(tasks.add, 0)
    with transaction.atomic():
        id = async_task(tasks.add, 1, 2, sync=True, hook=tasks.record, task_name="now")
        assert (result(id), notes()) == (3, ["now True 1"])
    with pytest.raises(ValueError, match="out of stock"):
        async_task(tasks.fail, sync=True)
    with override_settings(TASKFERRY={"sync": True}):
        assert result(async_iter(tasks.add, [1, (2, 3)])) == [1, 5]
        assert result_group(async_chain([(tasks.add, (1,)), (tasks.add, (2,))])) == [1, 2]
    assert [job.id for job in Queued.objects.all()] == [other]


def test_a_keyword_that_could_be_either_is_refused(kit):
    with pytest.raises(InvalidOption, match="'timeout' is both an option and a parameter"):
        async_task(tasks.fetch_page, "/", timeout=9)
    both = async_task(tasks.fetch_page, "/", timeout=9, q_options={"timeout": 30, "priority": 2})
    option = async_task(tasks.fetch_page, "/", q_options={"timeout": 30})
    filled = async_task(tasks.fetch_page, "/", 9, timeout=30)
    kit.drain()
    assert [(result(id)[1], fetch(id).job.timeout) for id in (both, option, filled)] == [
        (9, 30),
        (5, 30),
        (9, 30),
    ]


@pytest.mark.parametrize(
    ("func", "kwargs", "error", "message"),
    [
        ("math.sqrt", {}, TaskNotAllowed, r"TASKFERRY\['allowed_modules'\]"),
        (tasks.add, {"hook": "math.sqrt"}, TaskNotAllowed, "math:sqrt"),
        (f"{TASKS}.ad", {}, TaskNotFound, "add"),
        (lambda n: n, {}, TaskNotFound, "top level"),
        (tasks.add, {"c": 1}, InvalidArguments, "do not fit"),
        (tasks.add, {"q_options": {"timout": 1}}, InvalidOption, "timeout"),
        (tasks.add, {"b": Note(text="unsaved")}, EncodeError, "Save it first"),
    ],
)
def test_a_bad_call_is_refused_at_submit(func, kwargs, error, message):
    with pytest.raises(error, match=message):
        async_task(func, 1, **kwargs)
    assert not Queued.objects.exists()


def test_a_model_is_fetched_fresh(kit):
    note, gone = tasks.write("old"), tasks.write("gone")
    ids = [async_task(tasks.read, each) for each in (note, SimpleLazyObject(lambda: note), gone)]
    Note.objects.update(text="new")
    gone.delete()
    kit.drain(tolerate=TaskferryError)
    assert [result(id) for id in ids[:2]] == ["new", "new"]
    assert "has been deleted" in result(ids[2])
    assert fetch(ids[2]).attempt_count == 1


def test_rendered_and_translated_text_travels():
    html, subject = format_html("<b>{}</b>", "&"), gettext_lazy("Yes")
    with translation.override("fr"):
        (got_html, got_subject), _ = result(async_task(tasks.echo, html, subject, sync=True))
    assert (got_html, type(got_html), got_subject) == (html, type(html), "Oui")


def test_a_row_in_another_database_may_yet_be_committed(kit, monkeypatch):
    monkeypatch.setattr(references, "store_aliases", lambda: {"jobs"})
    id = async_task(tasks.read, note := tasks.write("late"))
    Note.objects.all().delete()
    kit.drain(tolerate=TaskferryError)
    note.save()
    kit.advance("1m")
    assert (result(id), fetch(id).attempt_count) == ("late", 2)


def test_jobs_are_signed_with_the_secret_key_and_its_fallbacks():
    first, second = async_task(tasks.add, 1), async_task(tasks.add, 2)
    with override_settings(SECRET_KEY="new", SECRET_KEY_FALLBACKS=["the suite's key"]):
        run_jobs(runtime, [first])
        assert result(first) == 1
    with override_settings(SECRET_KEY="new"), pytest.raises(TaskferryError, match="signature"):
        run_jobs(runtime, [second])


def test_iter_and_its_builders(kit):
    id = async_iter(tasks.add, [1, (2, 3)], hook=tasks.record, task_name="all")
    empty = async_iter(tasks.add, [])
    sums, chain, single = Iter(tasks.add), Chain(), AsyncTask(tasks.add, 4, group="one")
    assert sums.append(1, 1) == chain.append(tasks.add, 5) == 1
    assert chain.append(tasks.add, 6, b=1) == 2
    for builder in (sums, chain, single):
        assert builder.result() is None
        builder.run()
    kit.drain()
    assert (result(id), result(empty), notes()) == ([1, 5], [], ["all True 1"])
    assert (sums.result(), chain.result(), chain.current()) == ([2], [5, 7], 2)
    assert (single.result(), single.result_group(), single.fetch().group) == (4, [4], "one")
    single.group = "two"
    assert single.result() is None


def test_a_chain_runs_in_order(kit):
    links = [(tasks.write, ("b",), {"q_options": {"priority": 9}}), (tasks.write, ["c"])]
    async_task(tasks.write, "a", chain=links, group="abc")
    kit.drain()
    assert (notes(), count_group("abc")) == (["a", "b", "c"], 3)


def test_signals(kit):
    heard = []

    def enqueued(sender, task, **_):
        task["trace"] = "t-1"
        task["kwargs"]["b"] = 10

    def listen(sender, signal, task, func, **_):
        heard.append((sender, func, task["name"], task["trace"], task.get("result")))

    signals.pre_enqueue.connect(enqueued)
    signals.pre_execute.connect(listen)
    signals.post_execute.connect(listen)
    try:
        async_task(tasks.add, 1, task_name="sum", hook=tasks.record)
        kit.drain()
    finally:
        signals.pre_enqueue.disconnect(enqueued)
        signals.pre_execute.disconnect(listen)
        signals.post_execute.disconnect(listen)
    assert heard == [("django_q", tasks.add, "sum", "t-1", value) for value in (None, 11)]


def test_the_models_take_ordinary_queries(kit):
    good = async_task(tasks.add, 1, group="g")
    kit.advance("1h")
    bad = async_task(tasks.fail, hook=tasks.record)
    later = async_task(tasks.add, 2, q_options={"delay": "1d"})
    kit.drain(tolerate=ValueError)

    def ids(rows):
        return [row.id for row in rows]

    half_past = kit.now - dt.timedelta(minutes=30)
    assert ids(Success.objects.filter(func__endswith=".add")) == [good]
    assert ids(Task.objects.filter(stopped__lt=half_past)) == [good]
    assert ids(Failure.objects.filter(stopped__range=(half_past, kit.now))) == [bad]
    assert ids(Failure.objects.filter(stopped__gte=kit.now).exclude(stopped__gt=kit.now)) == [bad]
    assert ids(Task.objects.filter(stopped=kit.now, success=False)) == [bad]
    assert ids(Failure.objects.filter(hook=f"{TASKS}.record", error__contains="stock")) == [bad]
    assert ids(Queued.objects.filter(due__date=dt.date(2030, 2, 1))) == [later]
    assert ids(Task.objects.filter(id__in=[good, later, "nonsense"]).only("name")) == [good]
    assert Task.objects.aggregate(last=Max("stopped")) == {"last": kit.now}
    counts = Task.objects.order_by("success").values_list("success").annotate(Count("id"))
    assert list(counts) == [(False, 1), (True, 2)]
    with pytest.raises(TaskferryError, match="cannot be saved"):
        fetch(good).save()
    assert Task.objects.filter(stopped__lt=half_past).delete()[0] == 1
    assert Queued.objects.get().delete()[0] == 1


def test_a_job_cannot_wait_for_ever(kit):
    with pytest.raises(InvalidOption, match="holding the slot"):
        async_task(tasks.wait_for_another, -1, sync=True)
    assert result(async_task(tasks.wait_for_another, 5, sync=True)) is None
    assert result(async_task(tasks.wait_for_another, -1, True, sync=True)) == 1


@pytest.mark.parametrize("read", [result, fetch, result_group, fetch_group])
def test_a_transaction_cannot_wait_for_ever(read):
    with transaction.atomic():
        async_task(tasks.add, 1, task_name="sum", group="sum")
        with pytest.raises(InvalidOption, match="only after its commit"):
            read("sum", wait=-1)
        async_task(tasks.add, 1, task_name="sum", group="sum", sync=True)
        assert read("sum", wait=-1)


def test_a_chain_reads_only_its_latest_run(kit):
    async_task(tasks.add, 0, group="nightly", sync=True)
    chain = Chain([(tasks.add, (1,)), (tasks.add, (2,))], group="nightly")
    for _ in range(2):
        chain.run()
        assert (chain.result(), chain.fetch(), chain.current()) == (None, None, 0)
        kit.drain()
        assert (chain.result(), len(chain.fetch()), chain.current()) == ([1, 2], 2, 2)


def test_builders_take_func_as_a_keyword_and_none_for_no_arguments(kit):
    single, chain = AsyncTask(func=tasks.add, a=1), Chain([(tasks.echo, None, None)])
    chain.append(func=tasks.add, a=2)
    chain.append(tasks.echo, func="mine")
    single.run()
    chain.run()
    kit.drain()
    assert (single.result(), chain.result()) == (1, [((), {}), 2, ((), {"func": "mine"})])


def test_loose_spellings_that_django_q2_takes(kit):
    id = async_task(func=tasks.add, a=1, hook="", group="", task_name=5)
    kit.drain()
    assert (fetch("5").id, fetch(id).result, fetch(id).group) == (id, 1, None)
    with override_settings(USE_TZ=False):
        later = async_task(tasks.add, 1, q_options={"run_at": dt.datetime(2031, 1, 1, 9)})
    assert runtime.get(later).info().run_at == dt.datetime(2031, 1, 1, 8, tzinfo=dt.UTC)
    with pytest.raises(InvalidArguments, match="list of links"):
        async_chain("shop.tasks.add")


def test_update_leaves_a_jobs_state_to_the_store(kit):
    id = async_task(tasks.add, 1)
    with pytest.raises(TaskferryError, match="state cannot be updated"):
        Queued.objects.update(state="succeeded")
    assert Queued.objects.update(cluster="mail", priority=3) == 1
    job = runtime.get(id).info()
    assert (job.state, job.queue, job.priority) == ("queued", "mail", 3)


def test_the_hook_of_an_iteration_sees_no_group_unless_given_one(kit):
    async_iter(tasks.add, [1], hook=tasks.describe)
    kit.drain()
    assert ast.literal_eval(Note.objects.get().text)["group"] is None
