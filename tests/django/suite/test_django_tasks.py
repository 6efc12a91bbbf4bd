"""The backend of `django.tasks`."""

from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.tasks import TaskResultStatus, default_task_backend, signals
from django.tasks.exceptions import TaskResultDoesNotExist
from taskferry_django import async_task, queue_size, runtime

from tests.django.suite.shop import django_tasks as tasks
from tests.django.suite.shop.models import Note
from tests.django.suite.shop.tasks import echo


def test_results_on_a_real_worker(qcluster):
    added = tasks.add.using(priority=5).enqueue(1, b=2)
    counted = async_to_sync(tasks.count_notes.aenqueue)()
    own, failed = tasks.own_id.enqueue(), tasks.fail.using(queue_name="other").enqueue()
    assert added.status == TaskResultStatus.READY
    with qcluster("--run-once", "--processes=1") as worker:
        assert worker.wait() == 0
    for each in (added, counted, own, failed):
        each.refresh()
    assert (added.return_value, added.attempts, own.return_value) == (3, 1, [own.id, 1])
    assert counted.status == TaskResultStatus.SUCCESSFUL
    assert added.enqueued_at <= added.started_at <= added.finished_at
    assert (failed.status, failed.attempts) == (TaskResultStatus.FAILED, 1)
    assert "no such note" in failed.errors[0].traceback
    assert tasks.add.get_result(added.id).kwargs == {"b": 2}


def test_priority_and_defer(kit):
    due = (kit.now + timedelta(hours=1)).replace(microsecond=0)
    later = tasks.add.using(run_after=due, priority=100).enqueue(3)
    assert tasks.add.get_result(later.id).task.run_after == due
    tasks.add.using(priority=-5).enqueue(2)
    tasks.add.using(priority=5).enqueue(1)
    assert (kit.drain(), kit.advance("1h")) == (2, 1)
    assert [note.text for note in Note.objects.order_by("id")] == ["1+0", "2+0", "3+0"]


def test_signals(kit):
    heard = []

    def listen(task_result, **_):
        heard.append(task_result.status)

    for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
        signal.connect(listen)
    tasks.add.enqueue(1)
    kit.drain()
    assert heard == ["READY", "RUNNING", "SUCCESSFUL"]


def test_rollback_cancellation_and_unknown_ids():
    with transaction.atomic():
        dropped = tasks.add.enqueue(1)
        transaction.set_rollback(True)
    assert queue_size() == 0
    for id in (dropped.id, "", "no such id", async_task(echo)):
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(id)
    cancelled = tasks.add.enqueue(1)
    runtime.get(cancelled.id).cancel()
    cancelled.refresh()
    assert cancelled.errors[0].exception_class.__name__ == "JobCancelled"
